//! A worker's own folder within `--scratch`. It holds a lock on it, so the next worker can tell a dead one's apart.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;
use mr_core::Result;
use mr_core::storage::private_folder_in;

const PREFIX: &str = "mr-worker-";

pub(super) struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn claim(parent: &Path) -> Result<Scratch> {
        let claim = || {
            fs::create_dir_all(parent)?;
            for entry in
                fs::read_dir(parent)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            {
                let id = entry
                    .file_name()
                    .to_str()
                    .and_then(|name| u64::from_str_radix(name.strip_prefix(PREFIX)?, 16).ok());
                let is_ours = id.is_some() && entry.file_name().len() == PREFIX.len() + 16;
                if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            // It gets its name once it is locked.
            let new = private_folder_in(parent)?;
            let (lock, path) =
                (File::open(new.path())?, parent.canonicalize()?.join(format!("{PREFIX}{:016x}", getrandom::u64()?)));
            lock.lock()?;
            fs::rename(new.keep(), &path)?;
            anyhow::Ok(Scratch { path, _lock: lock })
        };
        claim().with_context(|| format!("cannot use the scratch folder {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All that a run has on this worker.
    pub fn run(&self, run: u64) -> PathBuf {
        self.path.join(format!("run-{run}"))
    }

    pub fn shuffle(&self, run: u64) -> PathBuf {
        self.run(run).join("shuffle")
    }

    pub fn remove(&self) -> Result {
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
