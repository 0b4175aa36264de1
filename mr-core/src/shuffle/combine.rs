//! The hash table in which a combiner folds the values of each encoded key.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::num::NonZeroU64;
use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::scan::prefetch;
use crate::types::{Data, Own};
use crate::{Combiner, Result};

/// A key of 1 to 15 bytes, which is hashed and compared without leaving the table. It is four overlapping pieces of
/// the key, so that making it takes no branch on the length. That goes in a byte which another piece repeats.
#[derive(Clone, Copy, PartialEq)]
struct Short(u64, NonZeroU64);

impl Short {
    const LENGTHS: Range<usize> = 1..16;

    #[inline(always)]
    fn starts(length: usize) -> [usize; 4] {
        let step = length / 8 * 4;
        [0, step, length - 4 - step, length - 4]
    }

    #[inline(always)]
    fn new(key: &[u8]) -> Short {
        let (length, is_tiny) = (key.len(), key.len() < 4);
        let tiny = u64::from(key[0]) | u64::from(key[length / 2]) << 8 | u64::from(key[length - 1]) << 16;
        let wide = select_unpredictable(is_tiny, &[0; 4][..], key);
        let [a, b, c, d] = Short::starts(wide.len());
        let piece = |at: usize| u64::from(u32::from_le_bytes(wide[at..at + 4].try_into().expect("four bytes")));
        let high = (piece(c) | piece(d) << 32) & !0xff | (2 * length) as u64;
        Short(select_unpredictable(is_tiny, tiny, piece(a) | piece(b) << 32), NonZeroU64::MIN | high)
    }

    fn bytes(self, key: &mut [u8; 16]) -> &mut [u8] {
        let (low, high) = (self.0.to_le_bytes(), self.1.get().to_le_bytes());
        let length = usize::from(high[0] / 2);
        if length < 4 {
            (key[0], key[length / 2], key[length - 1]) = (low[0], low[1], low[2]);
        } else {
            let [a, b, c, d] = Short::starts(length);
            for (at, piece) in [(c, &high[..4]), (d, &high[4..]), (a, &low[..4]), (b, &low[4..])] {
                key[at..at + 4].copy_from_slice(piece);
            }
        }
        &mut key[..length]
    }

    #[inline(always)]
    fn hash(self) -> usize {
        hash(u128::from(self.1.get()) << 64 | u128::from(self.0)) as usize
    }
}

/// How many values wait, in order, while their slots are fetched from memory.
const WAITING: usize = 32;

pub(crate) struct Table<V> {
    /// Probed linearly, and at most half full. Its length is a power of two.
    short: Vec<Option<(Short, V)>>,
    short_keys: usize,
    waiting: Vec<(usize, Short, V)>,
    long: HashTable<(Range<usize>, V)>,
    long_keys: Vec<u8>,
    /// At least what the values hold on the heap: the encoded size of all that was folded into them.
    heap_bytes: usize,
    memory: usize,
    scratch: Vec<u8>,
}

#[inline(always)]
fn hash(key: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(key)
}

fn empty_slots<T>(count: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(count).collect()
}

/// The slot that has `key`, or is to have it.
#[inline(always)]
fn slot<V>(slots: &mut [Option<(Short, V)>], mut at: usize, key: Short) -> &mut Option<(Short, V)> {
    let mask = slots.len() - 1;
    while slots[at & mask].as_ref().is_some_and(|(known, _)| *known != key) {
        at = at.wrapping_add(1);
    }
    &mut slots[at & mask]
}

impl<V: Own + Data> Table<V> {
    pub fn new(memory: usize) -> Table<V> {
        Table {
            short: empty_slots(4 * WAITING),
            short_keys: 0,
            waiting: Vec::with_capacity(WAITING),
            long: HashTable::new(),
            long_keys: Vec::new(),
            heap_bytes: 0,
            memory,
            scratch: Vec::new(),
        }
    }

    /// Folds in a value. Returns whether the table is now full, and must be drained.
    #[inline(always)]
    pub fn add(&mut self, key: &[u8], value: V::Ref<'_>, combiner: &impl Combiner<V>) -> Result<bool> {
        let on_heap = std::mem::needs_drop::<V>();
        if on_heap {
            self.scratch.clear();
            V::write(&value, true, &mut self.scratch)?;
            self.heap_bytes += self.scratch.len();
        }
        if !Short::LENGTHS.contains(&key.len()) {
            return self.add_long(key, value, combiner);
        }
        let key = Short::new(key);
        let hash = key.hash();
        // Such a value could wait only as a copy.
        if on_heap {
            match slot(&mut self.short, hash, key) {
                Some((_, total)) => return combiner.combine(total, value).map(|()| self.is_full()),
                None => self.waiting.push((hash, key, V::own(value))),
            }
            return self.settle(combiner);
        }
        prefetch(self.short.as_ptr().wrapping_add(hash & (self.short.len() - 1)));
        self.waiting.push((hash, key, V::own(value)));
        if self.waiting.len() == WAITING { self.settle(combiner) } else { Ok(false) }
    }

    #[inline(never)]
    fn settle(&mut self, combiner: &impl Combiner<V>) -> Result<bool> {
        for (hash, key, value) in self.waiting.drain(..) {
            match slot(&mut self.short, hash, key) {
                Some((_, total)) => combiner.combine(total, value.lend())?,
                empty => (*empty, self.short_keys) = (Some((key, value)), self.short_keys + 1),
            }
        }
        let is_full = self.is_full();
        if 2 * self.short_keys > self.short.len() && !is_full {
            let larger = empty_slots(2 * self.short.len());
            for (key, total) in std::mem::replace(&mut self.short, larger).into_iter().flatten() {
                *slot(&mut self.short, key.hash(), key) = Some((key, total));
            }
        }
        Ok(is_full)
    }

    #[inline(never)]
    fn add_long(&mut self, key: &[u8], value: V::Ref<'_>, combiner: &impl Combiner<V>) -> Result<bool> {
        let keys = &mut self.long_keys;
        if let Some((_, total)) = self.long.find_mut(hash(key), |(known, _)| keys[known.clone()] == *key) {
            combiner.combine(total, value)?;
        } else {
            keys.extend_from_slice(key);
            let entry = (keys.len() - key.len()..keys.len(), V::own(value));
            self.long.insert_unique(hash(key), entry, |(key, _)| hash(&keys[key.clone()]));
        }
        Ok(self.is_full())
    }

    fn is_full(&self) -> bool {
        // A table that has just doubled is a quarter full, and was there twice while it did.
        let entries = (self.short_keys + self.long.len()) * size_of::<(Short, V)>();
        6 * entries + 2 * (self.long_keys.len() + self.heap_bytes) > self.memory
    }

    /// Empties the table into `each`.
    pub fn drain(&mut self, combiner: &impl Combiner<V>, mut each: impl FnMut(&mut [u8], V) -> Result) -> Result {
        self.settle(combiner)?;
        for (key, total) in self.short.iter_mut().filter_map(Option::take) {
            each(key.bytes(&mut [0; 16]), total)?;
        }
        for (key, total) in self.long.drain() {
            each(&mut self.long_keys[key], total)?;
        }
        self.long_keys.clear();
        (self.short_keys, self.heap_bytes) = (0, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_key_gives_its_bytes_back() {
        let bytes: Vec<u8> = (241..=255).collect();
        for length in Short::LENGTHS {
            assert_eq!(Short::new(&bytes[..length]).bytes(&mut [0; 16]), &bytes[..length]);
        }
    }
}
