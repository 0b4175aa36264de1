//! One writer for each output.
//!
//! Every run works in a folder of its own, within a hidden one beside the output, and goes on only if it is alone there.
//! It takes over a dead run's folder by renaming it. All that a run publishes is renamed out of its folder, so one that
//! was only frozen can do no harm when it wakes.

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use crate::storage::{Hold, Location, Storage};
use crate::{Config, Result};

/// How many milliseconds a lock on HDFS outlasts its holder, and the default.
pub const LOCK_TIMEOUT: (&str, u64) = ("mr.lock.timeout", 30_000);
const LOCK: &str = "lock";
/// Another run may be making or removing the same folders.
const TRIES: u32 = 8;

/// The hidden folder of the runs that write `target`.
pub(super) fn shared_folder(target: &Location) -> Result<Location> {
    let hash = xxhash_rust::xxh3::xxh3_64(target.name().as_bytes());
    Ok(target.parent().context("the output has no parent")?.join(&format!(".mr-staging-{hash:016x}")))
}

pub(super) struct Lock {
    /// The holder's own.
    pub folder: Location,
    _hold: Hold,
}

struct Contest<'c> {
    storage: &'c Storage,
    target: &'c Location,
    shared: Location,
    expiry: Duration,
}

impl Lock {
    /// Calls `recover` with the folder of each dead run, and then removes that.
    pub fn acquire(
        storage: &Storage,
        config: &Config,
        target: &Location,
        mut recover: impl FnMut(&Location) -> Result,
    ) -> Result<Lock> {
        let (contest, mut tries) = (Contest::new(storage, config, target)?, 0);
        loop {
            contest.clear(&mut recover)?;
            match contest.enter() {
                Ok(lock) => return Ok(lock),
                Err(error) if tries == TRIES => {
                    let _ = storage.remove_folder(&contest.shared);
                    return Err(error).with_context(|| format!("cannot write the output {target}"));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(fastrand::u64(1..=2 << tries))),
            }
            tries += 1;
        }
    }

    /// Does that to the dead runs' folders, and takes no lock.
    pub fn clear(
        storage: &Storage,
        config: &Config,
        target: &Location,
        recover: impl FnMut(&Location) -> Result,
    ) -> Result {
        let contest = Contest::new(storage, config, target)?;
        contest.clear(recover).map(|()| drop(storage.remove_folder(&contest.shared)))
    }

    /// Fails if another run has taken over.
    pub fn check(&self, storage: &Storage) -> Result {
        ensure!(
            storage.entry(&self.folder.join(LOCK))?.is_some(),
            "another run took the output over while this one stood still"
        );
        Ok(())
    }

    /// Removes the holder's folder, and the hidden one if no other run is at it.
    pub fn release(&self, storage: &Storage) -> Result {
        storage.entry(&self.folder)?.map_or(Ok(()), |_| storage.remove_tree(&self.folder))?;
        self.folder.parent().iter().for_each(|shared| drop(storage.remove_folder(shared)));
        Ok(())
    }
}

impl<'c> Contest<'c> {
    fn new(storage: &'c Storage, config: &Config, target: &'c Location) -> Result<Contest<'c>> {
        let expiry = Duration::from_millis(config.parse(LOCK_TIMEOUT.0)?.unwrap_or(LOCK_TIMEOUT.1));
        Ok(Contest { storage, target, shared: shared_folder(target)?, expiry })
    }

    fn clear(&self, mut recover: impl FnMut(&Location) -> Result) -> Result {
        for folder in self.folders()? {
            let Some(dead) = self.take_over(&folder)? else { continue };
            recover(&dead.folder).context("cannot complete the commit of an earlier run")?;
            self.storage.remove_tree(&dead.folder)?;
        }
        Ok(())
    }

    fn folders(&self) -> Result<Vec<Location>> {
        let listed = self.unless_gone(&self.shared, || self.storage.list(&self.shared))?;
        Ok(listed.into_iter().flatten().map(|(name, _)| self.shared.join(&name)).collect())
    }

    /// What `call` missed may have been made since by another run, so one failure proves nothing.
    fn unless_gone<T>(&self, at: &Location, mut call: impl FnMut() -> Result<T>) -> Result<Option<T>> {
        for _ in 0..TRIES {
            match call() {
                Ok(value) => return Ok(Some(value)),
                Err(_) if self.storage.entry(at)?.is_none() => return Ok(None),
                Err(_) => {}
            }
        }
        call().map(Some)
    }

    fn new_folder(&self) -> Location {
        self.shared.join(&format!("{:016x}", fastrand::u64(..)))
    }

    /// Nothing comes of it if the folder goes meanwhile.
    fn take_over(&self, folder: &Location) -> Result<Option<Lock>> {
        let file = folder.join(LOCK);
        let hold = match self.unless_gone(&file, || self.storage.hold(&file, false, self.expiry))? {
            Some(None) => bail!("another run is writing {}", self.target),
            Some(Some(hold)) => hold,
            None => Box::new(()),
        };
        let ours = self.new_folder();
        Ok(self
            .unless_gone(folder, || self.storage.rename(folder, &ours))?
            .map(|()| Lock { folder: ours, _hold: hold }))
    }

    fn enter(&self) -> Result<Lock> {
        let folder = self.new_folder();
        let enter = || {
            self.storage.make_folders(&folder)?;
            let hold = self.storage.hold(&folder.join(LOCK), true, self.expiry)?;
            let is_alone = self.folders()? == [folder.clone()];
            Ok(Lock { folder: folder.clone(), _hold: hold.filter(|_| is_alone).context("another run is writing it")? })
        };
        enter().inspect_err(|_| drop(self.storage.remove_tree(&folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_comes_and_goes_is_no_error() {
        let (here, config) = (tempfile::tempdir().unwrap(), Config::default());
        let storage = Storage::new(config.clone(), 0);
        let target = storage.locate(here.path().join("out").to_str().unwrap()).unwrap();
        let contest = Contest::new(&storage, &config, &target).unwrap();
        let list_and_then_make = || {
            let listed = storage.list(&contest.shared);
            storage.make_folders(&contest.shared).and(listed)
        };
        assert_eq!(contest.unless_gone(&contest.shared, list_and_then_make).unwrap().map(|all| all.len()), Some(0));
        assert!(contest.unless_gone(&contest.shared, || storage.remove_folder(&target)).is_err());
    }
}
