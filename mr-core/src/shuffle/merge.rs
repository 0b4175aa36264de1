//! Sorts a bucket that is larger than a task's memory, as runs that are merged into one.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use super::record::{self, Span};
use super::sort::Batch;
use super::{Block, Store};
use crate::Result;

/// Records in key order, in blocks of one bucket that are small enough to hold many at once.
pub(super) type Run = VecDeque<Block>;

pub(super) fn read_chunk(chunk: &Block, out: &mut Vec<u8>) -> Result {
    chunk.read(&chunk.index(0..1)?, out)
}

/// Sorted runs of one bucket, in input order.
pub(super) struct Runs<'s> {
    store: &'s Store,
    chunk_bytes: usize,
    fan_in: usize,
    /// The last is still being written.
    runs: Vec<Run>,
    chunk: Vec<u8>,
    last_key: Vec<u8>,
    pub spilled: u64,
}

impl<'s> Runs<'s> {
    pub fn new(store: &'s Store, memory: usize) -> Runs<'s> {
        let chunk_bytes = (memory / 128).clamp(1 << 10, 256 << 10);
        let fan_in = (memory / chunk_bytes).max(2);
        Runs { store, chunk_bytes, fan_in, runs: vec![Run::new()], chunk: Vec::new(), last_key: Vec::new(), spilled: 0 }
    }

    /// Adds a sorted batch. It extends the last run if it can, so one hot key, or sorted input, needs no merge.
    pub fn add(&mut self, batch: &Batch) -> Result {
        let Some(last) = batch.len().checked_sub(1) else { return Ok(()) };
        if batch.get(0).0 < &self.last_key[..] {
            self.start_run()?;
        }
        batch.get(last).0.clone_into(&mut self.last_key);
        (0..batch.len()).map(|rank| batch.get(rank)).try_for_each(|(key, value)| self.write(key, value))
    }

    /// Merges everything into one run.
    pub fn merge(&mut self, check_cancelled: impl Fn() -> Result) -> Result<Run> {
        self.seal_chunk()?;
        while self.runs.len() > 1 {
            for neighbours in std::mem::take(&mut self.runs).chunks_mut(self.fan_in) {
                self.start_run()?;
                let mut heads = BinaryHeap::new();
                for (turn, run) in neighbours.iter_mut().enumerate() {
                    heads.extend(Head::open(std::mem::take(run), turn)?);
                }
                while let Some(mut head) = heads.peek_mut() {
                    self.write(head.span.key(&head.chunk), head.span.value(&head.chunk))?;
                    if !head.advance()? {
                        PeekMut::pop(head);
                    }
                    check_cancelled()?;
                }
            }
            self.seal_chunk()?;
        }
        Ok(self.runs.remove(0))
    }

    fn start_run(&mut self) -> Result {
        self.seal_chunk()?;
        self.runs.push(Run::new());
        Ok(())
    }

    #[inline]
    fn write(&mut self, key: &[u8], value: &[u8]) -> Result {
        record::append(&mut self.chunk, [], key, |out| {
            out.extend_from_slice(value);
            Ok(())
        })?;
        if self.chunk.len() >= self.chunk_bytes { self.seal_chunk() } else { Ok(()) }
    }

    fn seal_chunk(&mut self) -> Result {
        if let (false, Some(run)) = (self.chunk.is_empty(), self.runs.last_mut()) {
            let chunk = Block::seal(std::slice::from_ref(&self.chunk), self.store)?;
            self.spilled += chunk.spilled();
            run.push_back(chunk);
            self.chunk.clear();
        }
        Ok(())
    }
}

/// The next record of a run. The greatest head is the one to write next.
struct Head {
    rest: Run,
    chunk: Vec<u8>,
    span: Span,
    turn: usize,
}

impl Head {
    fn open(run: Run, turn: usize) -> Result<Option<Head>> {
        let span = Span { key_start: 0, key_length: 0, value_length: 0 };
        let mut head = Head { rest: run, chunk: Vec::new(), span, turn };
        Ok(head.advance()?.then_some(head))
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let mut start = self.span.end();
        if start == self.chunk.len() {
            let Some(next) = self.rest.pop_front() else { return Ok(false) };
            self.chunk.clear();
            read_chunk(&next, &mut self.chunk)?;
            start = 0;
        }
        self.span = Span::at(&self.chunk, start);
        Ok(true)
    }
}

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Head) -> Ordering {
        (other.span.key(&other.chunk), other.turn).cmp(&(self.span.key(&self.chunk), self.turn))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Head) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Head) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
