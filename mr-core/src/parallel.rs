//! The driver's way to wait on many files at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;

/// Maps `items` on up to `threads` threads. Results keep the items' order, and the error is the earliest item's.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, f: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            let result = f(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.push((index, result));
        }
    };
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Calls on storage for each of `items`, many at once.
pub(crate) fn calls<T: Sync>(items: &[T], call: impl Fn(&T) -> Result + Sync) -> Result {
    map(items, items.len().div_ceil(8).min(crate::storage::descriptor_share()).min(32), call).map(drop)
}
