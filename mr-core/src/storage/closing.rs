//! Closing files in the background. A close waits for a disk or a NameNode, and no task should wait with it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, getrlimit};
use tokio::runtime::Runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use crate::Result;

/// Where network calls and closes run.
#[doc(hidden)]
pub static IO: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(threads).max_blocking_threads(32).enable_all().build().expect("threads for I/O")
});

/// How many descriptors any one use of them may take: tasks, closing files, or the driver's look at many files.
pub fn descriptor_share() -> usize {
    (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(24) / 4).clamp(1, 512) as usize
}

pub(crate) type Closing = JoinHandle<Result>;
pub(crate) type Ticket = OwnedSemaphorePermit;

/// Bounds the files being closed, in number and in the memory that they hold. It counts in KiB.
pub(super) struct Window {
    room: Arc<Semaphore>,
    size: u32,
}

impl Window {
    pub fn new(memory: usize) -> Window {
        let size = (memory >> 10).clamp(1 << 10, 1 << 20);
        Window { room: Arc::new(Semaphore::new(size)), size: size as u32 }
    }

    pub fn admit(&self, bytes: usize) -> Ticket {
        let least = self.size.div_ceil(descriptor_share() as u32);
        let weight = (bytes >> 10).clamp(least as usize, self.size as usize) as u32;
        IO.block_on(self.room.clone().acquire_many_owned(weight)).expect("the semaphore is never closed")
    }

    pub fn drain(&self, patience: Duration) {
        IO.block_on(async { drop(tokio::time::timeout(patience, self.room.acquire_many(self.size)).await) });
    }
}

/// The files of one attempt that are not yet durable, by name.
#[derive(Default)]
pub struct Closings(pub(crate) Vec<(String, Closing)>);

impl Closings {
    /// Calls `done` when all have closed, with the first error.
    pub fn then(self, done: impl FnOnce(Result) + Send + 'static) {
        if self.0.is_empty() {
            return done(Ok(()));
        }
        IO.spawn(async { done(self.all().await) });
    }

    /// Waits until all have closed.
    pub fn wait(self) -> Result {
        IO.block_on(self.all())
    }

    async fn all(self) -> Result {
        let mut outcome = Ok(());
        for (name, closing) in self.0 {
            let closed = closing.await.unwrap_or_else(|panic| Err(panic.into()));
            outcome = outcome.and(closed.with_context(|| format!("cannot write {name}")));
        }
        outcome
    }
}
