//! The hash table in which a combiner folds the values of each encoded key.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::scan::first_eight;
use crate::types::{Data, Own};
use crate::{Combiner, Result};

/// A key of up to 15 bytes, with its length in the last byte. It is hashed and compared without leaving the table.
type Short = [u64; 2];

pub(crate) struct Table<V> {
    short: HashTable<(Short, V)>,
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

#[inline(always)]
fn hash_short([low, high]: Short) -> u64 {
    hash(u128::from(high) << 64 | u128::from(low))
}

impl<V: Own + Data> Table<V> {
    pub fn new(memory: usize) -> Table<V> {
        let (short, long) = (HashTable::new(), HashTable::new());
        Table { short, long, long_keys: Vec::new(), heap_bytes: 0, memory, scratch: Vec::new() }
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
        if key.len() < size_of::<Short>() {
            let key = [first_eight(key), first_eight(&key[key.len().min(8)..]) | (key.len() as u64) << 56];
            if let Some((_, total)) = self.short.find_mut(hash_short(key), |(known, _)| *known == key) {
                return combiner.combine(total, value).map(|()| on_heap && self.is_full());
            }
            self.short.insert_unique(hash_short(key), (key, V::own(value)), |(key, _)| hash_short(*key));
        } else {
            let keys = &mut self.long_keys;
            if let Some((_, total)) = self.long.find_mut(hash(key), |(known, _)| keys[known.clone()] == *key) {
                return combiner.combine(total, value).map(|()| on_heap && self.is_full());
            }
            keys.extend_from_slice(key);
            let entry = (keys.len() - key.len()..keys.len(), V::own(value));
            self.long.insert_unique(hash(key), entry, |(key, _)| hash(&keys[key.clone()]));
        }
        Ok(self.is_full())
    }

    fn is_full(&self) -> bool {
        // A table that has just doubled is under half full, and was there twice while it did.
        let entries = (self.short.len() + self.long.len()) * size_of::<(Short, V)>();
        3 * entries + 2 * (self.long_keys.len() + self.heap_bytes) > self.memory
    }

    /// Empties the table into `each`.
    pub fn drain(&mut self, mut each: impl FnMut(&mut [u8], V) -> Result) -> Result {
        for ([low, high], total) in self.short.drain() {
            let mut key = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
            each(&mut key[..(high >> 56) as usize], total)?;
        }
        for (key, total) in self.long.drain() {
            each(&mut self.long_keys[key], total)?;
        }
        self.long_keys.clear();
        self.heap_bytes = 0;
        Ok(())
    }
}
