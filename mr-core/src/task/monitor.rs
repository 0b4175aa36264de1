//! What one thread sees of an attempt that runs on another.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use anyhow::ensure;

use crate::Result;

/// The error that ends a task whose rows are no longer wanted. It is no fault of the row that the task is at.
#[derive(Debug, thiserror::Error)]
#[error("the task was cancelled")]
pub(crate) struct Stopped;

/// Lets another thread watch an attempt, and stop it.
#[derive(Default)]
pub struct Monitor {
    progress: AtomicU32,
    beats: AtomicU64,
    cancelled: AtomicBool,
}

impl Monitor {
    /// How much of its input the attempt has read, from 0 to 1.
    pub fn progress(&self) -> f32 {
        f32::from_bits(self.progress.load(Ordering::Relaxed))
    }

    pub(super) fn set_progress(&self, progress: f32) {
        self.progress.store(progress.to_bits(), Ordering::Relaxed);
    }

    /// A number that grows as long as the attempt gets anywhere.
    pub fn beats(&self) -> u64 {
        self.beats.load(Ordering::Relaxed)
    }

    /// Cheap enough for every record, since it takes no lock on the bus.
    #[inline(always)]
    pub(crate) fn pulse(&self) {
        self.beats.store(self.beats() + 1, Ordering::Relaxed);
    }

    /// Shows that the attempt is getting somewhere, and fails if it was cancelled.
    #[inline(always)]
    pub fn beat(&self) -> Result {
        self.pulse();
        ensure!(!self.cancelled.load(Ordering::Relaxed), Stopped);
        Ok(())
    }

    /// Makes the attempt fail when it next reads.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}
