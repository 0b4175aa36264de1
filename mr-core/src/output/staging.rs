//! An output folder in the making.
//!
//! It lies in the folder of its [`Lock`]. Each attempt writes in a folder of its own there. When the run has
//! succeeded, the files of the attempts that counted are gathered into one tree, which one rename publishes.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use super::commit::{Change, Commit, TREE, sync_folders_of};
use super::lock::{Lock, shared_folder};
use super::{REJECTED, SUCCESS};
use crate::storage::{Entry, Location, Storage};
use crate::{Config, Refusal, Result, parallel};

/// What becomes of an output that exists already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It is refused.
    Create,
    /// It is replaced as a whole.
    Overwrite,
    /// Each file that the run writes takes the place of the one with its path. Other files stay.
    ReplaceFiles,
    /// Each file that the run writes is added to the end of the one with its path. Other files stay.
    AppendFiles,
}

impl Mode {
    /// Returns whether there is an old output at `target`, and fails if this mode may not touch what is there.
    pub fn check(self, storage: &Storage, target: &Location) -> Result<bool> {
        let Some(entry) = storage.entry(target)? else { return Ok(false) };
        ensure!(
            self != Mode::Create,
            Refusal::OutputExists(format!("the output {target} already exists; --overwrite replaces it"))
        );
        if self != Mode::Overwrite
            && entry == Entry::Folder
            && storage.entry(&target.join(SUCCESS))?.is_none()
            && storage.list(target)?.is_empty()
        {
            return Ok(false);
        }
        let is_output = entry == Entry::Folder && storage.entry(&target.join(SUCCESS))?.is_some();
        ensure!(is_output, "{target} exists and has no {SUCCESS}, so it is not a job's output, and is left alone");
        Ok(true)
    }
}

pub(super) fn attempt_folder(root: &Location, attempt: u64) -> Location {
    root.join(&format!("attempt-{attempt}"))
}

/// An output that has not been published yet.
pub struct Staging {
    /// Where it will be published.
    pub target: Location,
    /// What becomes of an old output there.
    pub mode: Mode,
    /// Whether there is one.
    pub has_old: bool,
    /// What a run that finds this one dead will be told of it.
    pub intent: String,
    lock: Lock,
    /// The parents that were made for it, innermost first.
    made: Vec<Location>,
    files: Vec<(u64, String)>,
}

/// Who wrote the files at or under a path.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    One(u64),
    Several,
}

impl Staging {
    /// Locks `target`, and completes whatever a dead run left half done there.
    pub fn begin(storage: &Storage, config: &Config, target: Location, mode: Mode) -> Result<Staging> {
        if !Staging::is_in_use(storage, &target)? {
            // A run that is committing now has locked it since, and is the better reason to give.
            mode.check(storage, &target)
                .or_else(|error| if Staging::is_in_use(storage, &target)? { Ok(true) } else { Err(error) })?;
        }
        let mut made = Vec::new();
        for parent in std::iter::successors(target.parent(), Location::parent) {
            match storage.entry(&parent)? {
                None => made.push(parent),
                Some(Entry::Folder) => break,
                Some(_) => bail!("cannot create the output {target}: {parent} is not a folder"),
            }
        }
        made.last().unwrap_or(&target).parent().map_or(Ok(()), |existing| storage.check_writable(&existing))?;
        let lock = Lock::acquire(storage, config, &target, |dead| Commit::recover(storage, dead, &target).map(drop))?;
        let mut staging =
            Staging { target, mode, has_old: false, intent: String::new(), lock, made, files: Vec::new() };
        staging.has_old = mode.check(storage, &staging.target).inspect_err(|_| drop(staging.clean_up(storage)))?;
        Ok(staging)
    }

    /// Clears up after dead runs. Returns the intents of those whose change the output has.
    pub fn recover(storage: &Storage, config: &Config, target: &Location) -> Result<Vec<String>> {
        let mut intents = Vec::new();
        Lock::clear(storage, config, target, |dead| {
            Commit::recover(storage, dead, target).map(|intent| intents.extend(intent))
        })?;
        Ok(intents)
    }

    /// Whether another run, live or dead, has a folder for `target`.
    pub fn is_in_use(storage: &Storage, target: &Location) -> Result<bool> {
        Ok(storage.entry(&shared_folder(target)?)?.is_some())
    }

    /// Fails if changing the old output at `target` would touch one of `inputs`.
    pub fn check_inputs(storage: &Storage, target: &Location, inputs: &[(Location, u64)]) -> Result {
        for (input, _) in inputs {
            let Some(folder) = storage.resolve(input)?.within(target) else { continue };
            // One file system may go by two addresses.
            let is_same = folder == *target || Staging::is_in_use(storage, &folder)?;
            ensure!(!is_same, "the output {target} holds the input {input}, and is left alone");
        }
        Ok(())
    }

    /// The folder under which attempts write.
    pub fn root(&self) -> &Location {
        &self.lock.folder
    }

    /// Adds a file of bookkeeping, `_mr/NAME`.
    pub fn keep(&mut self, storage: &Storage, name: &str, bytes: &[u8]) -> Result {
        let path = format!("_mr/{name}");
        storage.write_whole(&attempt_folder(self.root(), u64::MAX).join(&path), bytes)?;
        self.accept(u64::MAX, vec![path]);
        Ok(())
    }

    pub(super) fn is_reserved(path: &str) -> bool {
        matches!(path.split('/').next(), Some(SUCCESS | "_mr"))
    }

    /// Takes the files of an attempt that counts.
    pub fn accept(&mut self, attempt: u64, files: Vec<String>) {
        self.files.extend(files.into_iter().map(|file| (attempt, file)));
    }

    /// Makes the whole output durable, still out of sight.
    pub fn gather(&mut self, storage: &Storage) -> Result {
        if matches!(self.mode, Mode::ReplaceFiles | Mode::AppendFiles) {
            self.name_rejects_by_content(storage)?;
        }
        let mut owners: BTreeMap<&str, Owner> = BTreeMap::new();
        for (attempt, file) in &self.files {
            for end in file.match_indices('/').map(|(at, _)| at).chain([file.len()]) {
                let owner = owners.entry(&file[..end]).or_insert(Owner::One(*attempt));
                if *owner != Owner::One(*attempt) {
                    *owner = Owner::Several;
                }
            }
        }
        if let Some((_, file)) = self.files.iter().find(|(_, file)| owners[file.as_str()] == Owner::Several) {
            bail!("two tasks wrote {}", self.target.join(file));
        }

        let tree = self.tree();
        storage.write_whole(&tree.join(SUCCESS), std::io::empty())?;
        // A folder that one attempt wrote moves in one step.
        let (mut shared, mut moves) = (Vec::new(), Vec::new());
        for (&path, &owner) in &owners {
            match (owner, path.rsplit_once('/').map_or(Owner::Several, |(parent, _)| owners[parent])) {
                (Owner::Several, _) => shared.push(tree.join(path)),
                (Owner::One(attempt), Owner::Several) => moves.push((attempt_folder(self.root(), attempt), path)),
                (Owner::One(_), Owner::One(_)) => {}
            }
        }
        parallel::calls(&shared, |folder| storage.make_folders(folder))?;
        parallel::calls(&moves, |(from, path)| storage.rename(&from.join(path), &tree.join(path)))?;
        sync_folders_of(storage, &tree, owners.into_keys())
    }

    /// So that they neither replace an earlier night's, nor pile up when a night is run again.
    fn name_rejects_by_content(&mut self, storage: &Storage) -> Result {
        for (attempt, file) in self.files.iter_mut().filter(|(_, file)| file.starts_with(REJECTED)) {
            let (folder, mut hash) =
                (attempt_folder(&self.lock.folder, *attempt), xxhash_rust::xxh3::Xxh3Default::new());
            std::io::copy(&mut storage.read(&folder.join(file), 0..u64::MAX)?, &mut hash)?;
            let old = std::mem::replace(file, file.replacen("part-", &format!("part-{:016x}-", hash.digest()), 1));
            storage.rename(&folder.join(&old), &folder.join(file))?;
        }
        Ok(())
    }

    /// Puts the gathered output in its place.
    pub fn publish(&self, storage: &Storage) -> Result {
        let target = &self.target;
        self.lock.check(storage)?;
        let is_unchanged = self.mode.check(storage, target).is_ok_and(|has_old| has_old == self.has_old);
        ensure!(is_unchanged, "something else created or changed the output {target} during the run");
        let commit = |change| Commit::carry_out(storage, self.root(), target, change, self.intent.clone());
        match (self.mode, self.has_old) {
            (Mode::Create | Mode::Overwrite, false) => storage.rename(&self.tree(), target)?,
            (_, false) => commit(Change::Create)?,
            (Mode::Overwrite, true) => commit(Change::Replace)?,
            (_, true) => commit(Change::Put(self.files.iter().map(|(_, file)| file.clone()).collect()))?,
        }
        self.made
            .iter()
            .chain([target])
            .filter_map(Location::parent)
            .try_for_each(|folder| storage.sync_folder(&folder))
    }

    /// Whether a failed [`publish`](Self::publish) left something that the next run must see.
    pub fn is_needed(&self, storage: &Storage) -> bool {
        Commit::has_begun(storage, self.root()).unwrap_or(true)
    }

    /// Removes whatever was not published, and the lock.
    pub fn clean_up(&self, storage: &Storage) -> Result {
        self.lock.release(storage)?;
        self.made.iter().for_each(|parent| drop(storage.remove_folder(parent)));
        Ok(())
    }

    fn tree(&self) -> Location {
        self.root().join(TREE)
    }
}
