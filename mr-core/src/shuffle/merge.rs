//! Merges sorted runs with a loser tree. Equal keys come in the order of their runs.

use std::collections::VecDeque;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::block::Slice;
use super::record::Span;
use crate::Result;
use crate::scan::{first_sixteen, prefetch};

/// Records in key order, in slices that are read one at a time.
pub(super) type Run = VecDeque<Slice>;

/// The next record of a run, as a number that orders most pairs of them without a look at their keys. From the top: 13
/// bytes of the key, its length up to `LONG`, and two bytes for the run.
type Entrant = u128;
const LONG: u8 = 14;
const ENDED: Entrant = Entrant::MAX;

pub(super) struct Merge {
    heads: Vec<Head>,
    /// The winner, and then the loser of each match. The runs are the leaves below those.
    tree: Vec<Entrant>,
    /// How many bytes all keys have in common.
    skip: usize,
}

#[derive(Default)]
struct Head {
    rest: Run,
    chunk: Vec<u8>,
    record: Range<usize>,
    key: Range<usize>,
}

impl Merge {
    pub fn new(runs: impl Iterator<Item = Run>, skip: usize) -> Result<Merge> {
        let heads: Vec<Head> = runs.map(|rest| Head { rest, ..Head::default() }).collect();
        let count = heads.len();
        let (mut merge, mut winners) =
            (Merge { heads, tree: vec![ENDED; count.max(1)], skip }, vec![ENDED; 2 * count.max(1)]);
        for run in 0..count {
            winners[count + run] = merge.advance(run)?;
        }
        for node in (1..count).rev() {
            (winners[node], merge.tree[node]) = merge.play(winners[2 * node], winners[2 * node + 1]);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    pub fn is_done(&self) -> bool {
        self.tree[0] == ENDED
    }

    /// Appends records to `out` until it has `bytes`, or none is left.
    pub fn fill(&mut self, out: &mut Vec<u8>, bytes: usize) -> Result {
        while out.len() < bytes && !self.is_done() {
            let run = usize::from(self.tree[0] as u16);
            out.extend_from_slice(&self.heads[run].chunk[self.heads[run].record.clone()]);
            let (mut winner, mut node) = (self.advance(run)?, (self.heads.len() + run) / 2);
            while node > 0 {
                (winner, self.tree[node]) = self.play(winner, self.tree[node]);
                node /= 2;
            }
            self.tree[0] = winner;
        }
        Ok(())
    }

    /// The winner and the loser.
    #[inline(always)]
    fn play(&self, a: Entrant, b: Entrant) -> (Entrant, Entrant) {
        let key = |entrant: Entrant| {
            let head = &self.heads[usize::from(entrant as u16)];
            &head.chunk[head.key.clone()]
        };
        let is_tie = ((a ^ b) >> 16 == 0) & ((a >> 16) as u8 == LONG);
        select_unpredictable(if is_tie { (key(a), a) < (key(b), b) } else { a < b }, (a, b), (b, a))
    }

    #[inline(always)]
    fn advance(&mut self, run: usize) -> Result<Entrant> {
        let head = &mut self.heads[run];
        let mut start = head.record.end;
        if start == head.chunk.len() {
            let Some(next) = head.rest.pop_front() else { return Ok(ENDED) };
            head.chunk.clear();
            next.read(&mut head.chunk)?;
            start = 0;
        }
        let span = Span::at(&head.chunk, start);
        head.record = start..span.end();
        head.key = span.key_start as usize + self.skip..(span.key_start + span.key_length) as usize;
        prefetch(head.chunk.as_ptr().wrapping_add(span.end() + 64));

        let key = &head.chunk[head.key.clone()];
        Ok(first_sixteen(key) & !0xff_ffff | (key.len().min(LONG.into()) << 16 | run) as u128)
    }
}
