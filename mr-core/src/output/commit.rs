//! A change to an output that exists, which any later run can complete.
//!
//! The new files lie in the run's `tree`, and the plan is written beside them. Then one rename takes out the old
//! `_SUCCESS`, or the whole old output. Before it nothing has changed, and after it the plan is rolled forward.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::SUCCESS;
use crate::storage::{Location, Storage};
use crate::{Result, parallel};

pub(super) const TREE: &str = "tree";
const OLD: &str = "old";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    format: u32,
    /// What the run was asked to do, so that a rerun can tell that it has been done.
    intent: String,
    change: Change,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    /// The tree becomes the output, where there was none.
    Create,
    /// The tree takes the old output's place.
    Replace,
    /// These files move from the tree into the output.
    Put(Vec<String>),
}

impl Commit {
    pub fn carry_out(
        storage: &Storage,
        folder: &Location,
        target: &Location,
        change: Change,
        intent: String,
    ) -> Result {
        let commit = Commit { format: FORMAT, intent, change };
        storage.write_whole(&folder.join("draft"), &serde_json::to_vec(&commit)?[..])?;
        storage.rename(&folder.join("draft"), &folder.join("plan"))?;
        sync_up(storage, folder)?;
        match commit.change {
            Change::Create => storage.rename(&folder.join(TREE), target)?,
            Change::Replace => storage.rename(target, &folder.join(OLD))?,
            Change::Put(_) => storage.rename(&target.join(SUCCESS), &folder.join(OLD))?,
        }
        commit.roll_forward(storage, folder, target).map(drop)
    }

    /// Whether the run with this folder has changed its output.
    pub fn has_begun(storage: &Storage, folder: &Location) -> Result<bool> {
        let has = |name: &str| storage.entry(&folder.join(name)).map(|entry| entry.is_some());
        Ok(has(OLD)? || ((has("plan")? || has("done")?) && !has(TREE)?))
    }

    /// Completes what a dead run began. Returns its intent if the output now has its change.
    pub fn recover(storage: &Storage, folder: &Location, target: &Location) -> Result<Option<String>> {
        let read = |name: &str| -> Result<Option<Commit>> {
            let Some(bytes) = storage.read_whole(&folder.join(name))? else { return Ok(None) };
            let commit: Commit =
                serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", folder.join(name)))?;
            ensure!(commit.format == FORMAT, "{} was written by a later mr", folder.join(name));
            Ok(Some(commit))
        };
        Ok(match read("plan")? {
            Some(commit) => commit.roll_forward(storage, folder, target)?.then_some(commit.intent),
            None => read("done")?.map(|commit| commit.intent),
        })
    }

    /// Does whatever is left, unless it never began or somebody has since removed or restored the output.
    fn roll_forward(&self, storage: &Storage, folder: &Location, target: &Location) -> Result<bool> {
        let (tree, exists) = (folder.join(TREE), |at: &Location| storage.entry(at).map(|entry| entry.is_some()));
        if exists(&tree.join(SUCCESS))? {
            let is_half_done = exists(&folder.join(OLD))? && !exists(&target.join(SUCCESS))?;
            match &self.change {
                Change::Replace if is_half_done && !exists(target)? => storage.rename(&tree, target)?,
                Change::Put(files) if is_half_done && exists(target)? => put(storage, files, &tree, target)?,
                // Its plan goes first, so that no half-removed folder looks like one that is done.
                _ => return storage.rename(&folder.join("plan"), &folder.join("dropped")).map(|()| false),
            }
        }
        sync_up(storage, target)?;
        storage.rename(&folder.join("plan"), &folder.join("done")).map(|()| true)
    }
}

fn put(storage: &Storage, files: &[String], tree: &Location, target: &Location) -> Result {
    storage.sync_folder(target)?;
    parallel::calls(files, |file| {
        let (from, to) = (tree.join(file), target.join(file));
        if storage.entry(&from)?.is_none() {
            return Ok(());
        }
        to.parent().map_or(Ok(()), |parent| storage.make_folders(&parent))?;
        storage.rename(&from, &to)
    })?;
    sync_folders_of(storage, target, files.iter().map(String::as_str))?;
    storage.rename(&tree.join(SUCCESS), &target.join(SUCCESS))
}

/// Makes durable every folder on the way from `root` to each of `files`.
pub(super) fn sync_folders_of<'f>(storage: &Storage, root: &Location, files: impl Iterator<Item = &'f str>) -> Result {
    let folders = files.flat_map(|file| file.match_indices('/').map(|(at, _)| &file[..at])).chain([""]);
    let folders = Vec::from_iter(folders.collect::<std::collections::BTreeSet<_>>());
    parallel::calls(&folders, |folder| storage.sync_folder(&root.join(folder)))
}

fn sync_up(storage: &Storage, folder: &Location) -> Result {
    std::iter::successors(Some(folder.clone()), Location::parent).take(3).try_for_each(|up| storage.sync_folder(&up))
}
