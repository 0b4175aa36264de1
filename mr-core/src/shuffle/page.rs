//! Memory in pages of 2 MiB, which can go back to the system one by one.
//!
//! Their addresses are mapped once and kept, since `mmap` and `munmap` make every other thread that touches new memory
//! wait. Huge pages are not asked for: a virtual machine's host has often taken them back, and files do not reuse them.

use std::sync::{Mutex, MutexGuard};

use anyhow::Context;
use memmap2::MmapMut;
use rustix::mm::{Advice, madvise};

use crate::Result;

pub(super) const PAGE_BYTES: usize = 2 << 20;
const REGION_BYTES: usize = 32 * PAGE_BYTES;

struct Unused {
    /// Those that still have their memory, for a stage that writes as fast as it frees.
    warm: Vec<&'static mut [u8]>,
    cold: Vec<&'static mut [u8]>,
}

fn unused() -> MutexGuard<'static, Unused> {
    static UNUSED: Mutex<Unused> = Mutex::new(Unused { warm: Vec::new(), cold: Vec::new() });
    UNUSED.lock().expect("no panic under a lock")
}

/// Its bytes start as anything.
pub(super) struct Page {
    pub bytes: &'static mut [u8],
    /// It keeps its memory when it is dropped, if fewer unused pages than this have theirs.
    spares: usize,
}

impl Page {
    pub fn new(spares: usize) -> Result<Page> {
        let mut unused = unused();
        if let Some(bytes) = unused.warm.pop() {
            return Ok(Page { bytes, spares });
        }
        if unused.cold.is_empty() {
            let region = MmapMut::map_anon(REGION_BYTES).context("cannot get memory; --memory sets a lower budget")?;
            unused.cold.extend(Box::leak(Box::new(region)).chunks_mut(PAGE_BYTES));
        }
        let bytes = unused.cold.pop().expect("there are some now");
        drop(unused);
        advise(bytes, Advice::LinuxPopulateWrite);
        Ok(Page { bytes, spares })
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        if let mut unused = unused()
            && unused.warm.len() < self.spares
        {
            return unused.warm.push(bytes);
        }
        advise(bytes, Advice::LinuxDontNeed);
        unused().cold.push(bytes);
    }
}

/// An old kernel may not know the advice, which costs only time.
#[allow(unsafe_code)]
fn advise(page: &mut [u8], advice: Advice) {
    // SAFETY: the page is borrowed exclusively, and is private anonymous memory that is never unmapped. All that either
    // advice can do to it is to set its bytes to zero.
    let _ = unsafe { madvise(page.as_mut_ptr().cast(), page.len(), advice) };
}
