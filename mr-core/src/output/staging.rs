//! An output folder in the making.
//!
//! It lies in a hidden folder near its final place. Each attempt writes in a folder of its own there. When the run has
//! succeeded, the files of the attempts that counted are gathered into one tree, which one rename publishes.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use crate::storage::{Closings, Entry, Location, Storage, descriptor_share};
use crate::{Result, parallel};

const SUCCESS: &str = "_SUCCESS";

pub(super) fn attempt_folder(root: &Location, attempt: u64) -> Location {
    root.join(&format!("attempt-{attempt}"))
}

/// An output that has not been published yet.
pub struct Staging {
    target: Location,
    root: Location,
    files: Vec<(u64, String)>,
}

/// Who wrote the files at or under a path.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    One(u64),
    Several,
}

impl Staging {
    /// Refuses a `target` that exists, and makes sure that it can be written.
    pub fn begin(storage: &Storage, target: Location) -> Result<Staging> {
        ensure!(storage.entry(&target)?.is_none(), "the output {target} already exists");
        // Missing parents are made last, so that a failed run leaves none.
        let mut near = target.parent().context("the output has no parent")?;
        loop {
            match (storage.entry(&near)?, near.parent()) {
                (Some(Entry::Folder), _) => break,
                (None, Some(parent)) => near = parent,
                _ => bail!("cannot create the output {target}: {near} is not a folder"),
            }
        }
        let root = near.join(&format!(".mr-staging-{:016x}", fastrand::u64(..)));
        storage.make_folders(&root).with_context(|| format!("cannot write the output {target}"))?;
        Ok(Staging { target, root, files: Vec::new() })
    }

    /// Where it will be published.
    pub fn target(&self) -> &Location {
        &self.target
    }

    /// The folder under which attempts write.
    pub fn root(&self) -> &Location {
        &self.root
    }

    pub(super) fn is_reserved(path: &str) -> bool {
        matches!(path.split('/').next(), Some(SUCCESS | "_mr"))
    }

    /// Takes the files of an attempt that counts.
    pub fn accept(&mut self, attempt: u64, files: Vec<String>) {
        self.files.extend(files.into_iter().map(|file| (attempt, file)));
    }

    /// Makes the whole output durable, still out of sight.
    pub fn gather(&self, storage: &Storage) -> Result {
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
        let success = storage.close(storage.create(&tree.join(SUCCESS))?);
        Closings(vec![(SUCCESS.into(), success)]).wait()?;
        // A folder that one attempt wrote moves in one step.
        let (mut shared, mut moves) = (Vec::new(), Vec::new());
        for (&path, &owner) in &owners {
            match (owner, path.rsplit_once('/').map_or(Owner::Several, |(parent, _)| owners[parent])) {
                (Owner::Several, _) => shared.push(tree.join(path)),
                (Owner::One(attempt), Owner::Several) => moves.push((attempt_folder(&self.root, attempt), path)),
                (Owner::One(_), Owner::One(_)) => {}
            }
        }
        let threads = |calls: usize| calls.div_ceil(8).min(descriptor_share()).min(32);
        parallel::map(&shared, threads(shared.len()), |folder| storage.make_folders(folder))?;
        parallel::map(&moves, threads(moves.len()), |(from, path)| storage.rename(&from.join(path), &tree.join(path)))?;

        let mut folders: Vec<&str> = owners.keys().map(|path| path.rsplit_once('/').map_or("", |(up, _)| up)).collect();
        folders.push("");
        folders.sort_unstable();
        folders.dedup();
        parallel::map(&folders, threads(folders.len()), |folder| storage.sync_folder(&tree.join(folder))).map(drop)
    }

    /// Puts the gathered output in its place.
    pub fn publish(&self, storage: &Storage) -> Result {
        let parents = std::iter::successors(self.target.parent(), Location::parent);
        let mut changed: Vec<Location> = parents.take_while(|up| Some(up) != self.root.parent().as_ref()).collect();
        changed.first().map_or(Ok(()), |parent| storage.make_folders(parent))?;
        ensure!(storage.entry(&self.target)?.is_none(), "the output {} was created during the run", self.target);
        storage.rename(&self.tree(), &self.target)?;
        changed.extend(self.root.parent());
        changed.iter().try_for_each(|folder| storage.sync_folder(folder))
    }

    /// Removes whatever was not published.
    pub fn clean_up(&self, storage: &Storage) -> Result {
        storage.remove_tree(&self.root)
    }

    fn tree(&self) -> Location {
        self.root.join("tree")
    }
}
