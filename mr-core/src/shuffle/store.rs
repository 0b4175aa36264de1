//! Room for blocks: memory while the budget lasts, then scratch files.

use std::fs::File;
use std::io::{self, IoSlice, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Context;

use super::page::PAGE_BYTES;
use crate::Result;

/// Enough that threads seldom wait for one, and few enough for a low descriptor limit.
const SCRATCH_FILES: usize = 8;

/// Where the blocks of one process are kept. Its scratch files have no names, so they vanish however the process ends.
pub struct Store {
    free: Arc<AtomicUsize>,
    /// How many pages may keep their memory between two blocks.
    pub(super) spare_pages: usize,
    folder: PathBuf,
    files: [Mutex<Option<Arc<File>>>; SCRATCH_FILES],
    next_file: AtomicUsize,
}

impl Store {
    /// A store that holds `memory` bytes, and spills the rest under `folder`.
    pub fn new(memory: usize, folder: PathBuf) -> Store {
        let spare_pages = (memory / 16 / PAGE_BYTES).min(32);
        let free = Arc::new((memory - spare_pages * PAGE_BYTES).into());
        Store { free, spare_pages, folder, files: Default::default(), next_file: 0.into() }
    }

    /// Takes `bytes` of the budget, if it has them.
    pub(super) fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let taken = self.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes));
        taken.ok().map(|_| Reservation { free: self.free.clone(), bytes })
    }

    /// Writes `slices`, one after another, to a scratch file.
    pub(super) fn spill(&self, slices: &mut [IoSlice<'_>]) -> Result<Extent> {
        self.append(slices).with_context(|| {
            format!("cannot spill to a scratch file in {}; TMPDIR can name another folder", self.folder.display())
        })
    }

    fn append(&self, slices: &mut [IoSlice<'_>]) -> io::Result<Extent> {
        let turn = self.next_file.fetch_add(1, Ordering::Relaxed) % SCRATCH_FILES;
        let mut slot = self.files[turn].lock().expect("no panic while appending");
        let file = match &*slot {
            Some(file) => file.clone(),
            None => slot.insert(Arc::new(tempfile::tempfile_in(&self.folder)?)).clone(),
        };
        let length = slices.iter().map(|slice| slice.len() as u64).sum();
        let extent = Extent { start: (&*file).stream_position()?, length, file };
        // The room of a failed write is given back, so nothing may follow it in that file.
        write_all(&extent.file, slices).inspect_err(|_| *slot = None).map(|()| extent)
    }
}

pub(super) fn write_all(mut file: &File, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !slices.is_empty() {
        let written = file.write_vectored(slices)?;
        IoSlice::advance_slices(&mut slices, written);
    }
    Ok(())
}

/// A piece of the memory budget, given back on drop.
pub(super) struct Reservation {
    free: Arc<AtomicUsize>,
    bytes: usize,
}

impl Reservation {
    pub fn split_off(&mut self, bytes: usize) -> Reservation {
        self.bytes -= bytes;
        Reservation { free: self.free.clone(), bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.free.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

/// A stretch of a scratch file, given back on drop.
pub(super) struct Extent {
    file: Arc<File>,
    start: u64,
    length: u64,
}

impl Extent {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result {
        self.file.read_exact_at(into, self.start + offset).context("cannot read a scratch file")
    }

    /// Gives back a part of it. Where holes cannot be punched, the room comes back when the process ends.
    pub fn free(&self, part: Range<u64>) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, self.start + part.start, part.end - part.start);
        }
    }

    #[cfg(test)]
    pub fn damage(&self, offset: u64) {
        self.file.write_all_at(b"?", self.start + offset).unwrap();
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.free(0..self.length);
    }
}
