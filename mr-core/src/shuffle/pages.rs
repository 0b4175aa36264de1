//! A block's bytes in memory, in pages of 2 MiB that can go back to the system one by one.
//!
//! Touching memory for the first time can cost more than a job's own work. What a reducer has passed is given back at
//! once, so that its output lands in pages that are still warm.

use std::ops::{Deref, DerefMut, Range};
use std::sync::RwLock;

use anyhow::Context;
use memmap2::{MmapMut, MmapOptions};

use super::store::Reservation;
use crate::Result;

const PAGE_BYTES: usize = 2 << 20;

enum Page {
    Mapped(MmapMut),
    /// The last, which is shorter.
    Rest(Vec<u8>),
}

impl Page {
    fn new(length: usize) -> Result<Page> {
        if length < PAGE_BYTES {
            return Ok(Page::Rest(vec![0; length]));
        }
        // Huge pages are cheaper to map, but a virtual machine's host has often taken them back, and files do not reuse them.
        let page = MmapOptions::new().len(length).populate().map_anon();
        Ok(Page::Mapped(page.context("cannot get memory; --memory sets a lower budget")?))
    }
}

impl Deref for Page {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Page::Mapped(bytes) => bytes,
            Page::Rest(bytes) => bytes,
        }
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Page::Mapped(bytes) => bytes,
            Page::Rest(bytes) => bytes,
        }
    }
}

pub(super) struct Pages(Vec<RwLock<Option<(Page, Reservation)>>>);

impl Pages {
    /// Copies `pieces`, which are `length` bytes in all. Each page takes its share of `budget`.
    pub fn new(pieces: &[Vec<u8>], length: usize, budget: &mut Reservation) -> Result<Pages> {
        let (mut pieces, mut piece, mut pages) = (pieces.iter(), &[][..], Vec::new());
        for start in (0..length).step_by(PAGE_BYTES) {
            let mut page = Page::new((length - start).min(PAGE_BYTES))?;
            let mut room = &mut page[..];
            while !room.is_empty() {
                if piece.is_empty() {
                    piece = pieces.next().expect("the pieces add up to the length");
                }
                let (now, later) = piece.split_at(piece.len().min(room.len()));
                room[..now.len()].copy_from_slice(now);
                (room, piece) = (&mut room[now.len()..], later);
            }
            let share = budget.split_off(page.len());
            pages.push(RwLock::new(Some((page, share))));
        }
        Ok(Pages(pages))
    }

    /// Appends `range` to `out`.
    pub fn read(&self, mut range: Range<usize>, out: &mut Vec<u8>) -> Result {
        while !range.is_empty() {
            let page = self.0[range.start / PAGE_BYTES].read().expect("no panic while freeing");
            let bytes =
                &page.as_ref().context("shuffle data was read after it was freed")?.0[range.start % PAGE_BYTES..];
            let bytes = &bytes[..bytes.len().min(range.len())];
            out.extend_from_slice(bytes);
            range.start += bytes.len();
        }
        Ok(())
    }

    /// Frees the pages that lie wholly before `end`.
    pub fn free_before(&self, end: usize) {
        self.0[..end / PAGE_BYTES].iter().for_each(|page| *page.write().expect("no panic while reading") = None);
    }
}
