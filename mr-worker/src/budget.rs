//! How one memory budget is shared out within a process.

use std::sync::Arc;

use anyhow::{Context, ensure};
use mr_core::shuffle::Store;
use mr_core::storage::{Storage, descriptor_share};
use mr_core::task::Environment;
use mr_core::{Config, Result};

/// With less, a task spends its time on bookkeeping, so fewer threads run unless the user insists.
const COMFORTABLE_TASK: usize = 8 << 20;
const MAX_TASK: usize = 256 << 20;

/// A size such as `256M`, in which K, M and G are powers of 1024.
pub fn parse_memory(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text)?;
    ensure!(bytes >= 64 << 10, "the least is 64K; a size takes a unit, as in 512M");
    Ok(usize::try_from(bytes)?)
}

fn machine_memory() -> Result<usize> {
    let mut system = sysinfo::System::new().context("cannot tell how much memory there is; give --memory")?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Ok(system.total_memory().min(system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory)) as usize)
}

/// The memory and threads of a process that runs tasks.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// In bytes.
    pub memory: usize,
    /// How many tasks run at once.
    pub threads: usize,
}

impl Budget {
    /// What the user gave, and for the rest a share of the machine.
    pub fn new(memory: Option<usize>, threads: Option<u32>) -> Result<Budget> {
        let memory = memory.map_or_else(|| machine_memory().map(|all| all / 2), Ok)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let fitting = cores.min(memory / 2 / COMFORTABLE_TASK).min(descriptor_share()).max(1);
        Ok(Budget { memory, threads: threads.map_or(fitting, |threads| threads as usize) })
    }

    /// Up to half goes to running tasks, an eighth to files being closed, and the rest to shuffle data.
    pub fn environment(self, config: Config) -> Environment {
        Environment {
            storage: Arc::new(Storage::new(config.clone(), self.memory / 8)),
            store: self.store(),
            config: config.into(),
            task_memory: self.task_memory(),
            shelf: None,
            shipped: Default::default(),
        }
    }

    pub(crate) fn store(self) -> Arc<Store> {
        Arc::new(Store::new(self.memory - self.memory / 8 - self.task_memory() * self.threads, std::env::temp_dir()))
    }

    fn task_memory(self) -> usize {
        (self.memory / 2 / self.threads).min(MAX_TASK)
    }
}
