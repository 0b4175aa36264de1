//! A block's bytes in memory.
//!
//! Touching memory for the first time can cost more than a job's own work. What a reducer has passed is given back at
//! once, so that its output lands in pages that are still warm.

use std::ops::Range;
use std::sync::RwLock;

use anyhow::Context;

use super::page::{PAGE_BYTES, Page};
use super::store::Reservation;
use crate::Result;

pub(super) struct Pages {
    /// Each with its share of the budget, until it is freed.
    full: Vec<RwLock<Option<(Page, Reservation)>>>,
    rest: Vec<u8>,
}

impl Pages {
    /// Copies `pieces`, which are `length` bytes in all. `spares` is for [`Page::new`].
    pub fn new(pieces: &[&[u8]], length: usize, budget: &mut Reservation, spares: usize) -> Result<Pages> {
        let (mut pieces, mut piece, mut full) = (pieces.iter(), &[][..], Vec::new());
        for _ in 0..length / PAGE_BYTES {
            let page = Page::new(spares)?;
            let mut room = &mut *page.bytes;
            while !room.is_empty() {
                if piece.is_empty() {
                    piece = pieces.next().expect("the pieces add up to the length");
                }
                let (now, later) = piece.split_at(piece.len().min(room.len()));
                room[..now.len()].copy_from_slice(now);
                (room, piece) = (&mut room[now.len()..], later);
            }
            full.push(RwLock::new(Some((page, budget.split_off(PAGE_BYTES)))));
        }
        let mut rest = Vec::with_capacity(length % PAGE_BYTES);
        std::iter::once(&piece).chain(pieces).for_each(|piece| rest.extend_from_slice(piece));
        Ok(Pages { full, rest })
    }

    /// Appends `range` to `out`.
    pub fn read(&self, mut range: Range<usize>, out: &mut Vec<u8>) -> Result {
        while !range.is_empty() {
            let page = self.full.get(range.start / PAGE_BYTES).map(|page| page.read().expect("no panic while freeing"));
            let bytes = match &page {
                Some(page) => &*page.as_ref().context("shuffle data was read after it was freed")?.0.bytes,
                None => &self.rest,
            };
            let bytes = &bytes[range.start % PAGE_BYTES..];
            let bytes = &bytes[..bytes.len().min(range.len())];
            out.extend_from_slice(bytes);
            range.start += bytes.len();
        }
        Ok(())
    }

    /// Frees the pages that lie wholly before `end`.
    pub fn free_before(&self, end: usize) {
        self.full[..end / PAGE_BYTES].iter().for_each(|page| *page.write().expect("no panic while reading") = None);
    }
}
