//! The commands that copy, move, make and remove.

use std::io::{Read, Write};

use mr_api::storage::{Closings, Entry, Location, local_uri};
use mr_api::{Result, bail, ensure};

use super::{Item, Shell, missing};

/// A lone argument is a source, and goes to the working folder.
fn sources_and_destination(arguments: &[String]) -> (&[String], &str) {
    match arguments {
        [sources @ .., last] if !sources.is_empty() => (sources, last),
        _ => (arguments, "."),
    }
}

/// Files that are closing under another name, and the name that each is to have.
type Pending = Vec<(Closings, Location, Location)>;

impl Shell {
    pub(super) fn put(&mut self, arguments: &[String]) -> Result {
        let (sources, destination) = sources_and_destination(arguments);
        if sources == ["-"] {
            let mut pending = Pending::new();
            self.write(std::io::stdin().lock(), self.storage.locate(destination)?, destination, &mut pending)?;
            return self.settle(pending);
        }
        self.transfer(&sources.iter().map(|source| local_uri(source)).collect::<Result<Vec<_>>>()?, destination, false)
    }

    pub(super) fn get(&mut self, arguments: &[String]) -> Result {
        let (sources, destination) = sources_and_destination(arguments);
        if destination == "-" { self.cat(sources) } else { self.transfer(sources, &local_uri(destination)?, false) }
    }

    pub(super) fn cp(&mut self, arguments: &[String]) -> Result {
        self.transfer(&arguments[..arguments.len() - 1], &arguments[arguments.len() - 1], false)
    }

    pub(super) fn mv(&mut self, arguments: &[String]) -> Result {
        self.transfer(&arguments[..arguments.len() - 1], &arguments[arguments.len() - 1], true)
    }

    fn transfer(&mut self, sources: &[String], typed: &str, moves: bool) -> Result {
        let (destination, mut items, mut pending) = (self.storage.locate(typed)?, Vec::new(), Pending::new());
        self.each(sources, |_, item| {
            items.push(item);
            Ok(())
        })?;
        let is_folder = match self.storage.entry(&destination)? {
            None if items.len() > 1 || typed.ends_with('/') || typed == "." || !self.has_parent(&destination)? => {
                return Err(missing(typed));
            }
            Some(Entry::File(_)) if items.len() > 1 => bail!("`{typed}': Is not a directory"),
            entry => entry == Some(Entry::Folder),
        };
        for item in items {
            let name = item.location.name();
            let (target, shown) = if is_folder {
                (destination.join(name), format!("{}/{name}", typed.trim_end_matches('/')))
            } else {
                (destination.clone(), typed.into())
            };
            let outcome = self.check_apart(&item, &target, &shown).and_then(|()| match moves {
                true => self.rename(&item, &target, &shown),
                false => self.copy(&item, target, &shown, &mut pending),
            });
            self.report(outcome);
        }
        self.settle(pending)
    }

    fn has_parent(&self, location: &Location) -> Result<bool> {
        Ok(location
            .parent()
            .map(|parent| self.storage.entry(&parent))
            .transpose()?
            .is_none_or(|entry| entry == Some(Entry::Folder)))
    }

    fn check_apart(&self, item: &Item, target: &Location, shown: &str) -> Result {
        let parent = target.parent().map(|parent| self.storage.resolve(&parent)).transpose()?;
        let (source, target) =
            (self.storage.resolve(&item.location)?, parent.map_or(target.clone(), |parent| parent.join(target.name())));
        ensure!(source != target, "`{}' to `{shown}': are identical", item.shown);
        ensure!(
            !target.uri().starts_with(&source.join("").uri()),
            "`{}' to `{shown}': is a subdirectory of itself",
            item.shown
        );
        Ok(())
    }

    fn rename(&self, item: &Item, target: &Location, shown: &str) -> Result {
        let root = |location: &Location| std::iter::successors(Some(location.clone()), Location::parent).last();
        ensure!(root(&item.location) == root(target), "`{}': Does not match target filesystem", item.shown);
        ensure!(self.storage.entry(target)?.is_none(), "`{shown}': File exists");
        self.storage.rename(&item.location, target)
    }

    fn copy(&self, item: &Item, target: Location, shown: &str, pending: &mut Pending) -> Result {
        if !item.status.is_folder {
            return self.write(self.open(item, 0)?, target, shown, pending);
        }
        self.storage.make_folders(&target)?;
        self.children(item)?.iter().try_for_each(|child| {
            self.copy(child, target.join(&child.status.name), &format!("{shown}/{}", child.status.name), pending)
        })
    }

    /// A file gets its name only when it is whole.
    fn write(&self, bytes: impl Read, target: Location, shown: &str, pending: &mut Pending) -> Result {
        match self.storage.entry(&target)? {
            Some(Entry::Folder) => bail!("`{shown}': Is a directory"),
            Some(_) if !self.has("-f") => bail!("`{shown}': File exists"),
            _ => {}
        }
        target.parent().map_or(Ok(()), |folder| self.storage.check_writable(&folder))?;
        let draft = self.storage.locate(&format!("{}._COPYING_", target.uri()))?;
        self.storage.entry(&draft)?.map_or(Ok(()), |_| self.storage.remove_tree(&draft))?;
        let closing =
            self.storage.write_behind(&draft, bytes).inspect_err(|_| drop(self.storage.remove_tree(&draft)))?;
        pending.push((closing, draft, target));
        Ok(())
    }

    fn settle(&mut self, pending: Pending) -> Result {
        for (closing, draft, target) in pending {
            let outcome = closing.wait().and_then(|()| self.storage.rename(&draft, &target));
            self.report(outcome.inspect_err(|_| drop(self.storage.remove_tree(&draft))));
        }
        Ok(())
    }

    pub(super) fn getmerge(&mut self, arguments: &[String]) -> Result {
        let (mut files, destination) = (Vec::new(), &arguments[arguments.len() - 1]);
        for item in arguments[..arguments.len() - 1]
            .iter()
            .map(|typed| self.existing(typed))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            files.extend(if item.status.is_folder { self.children(&item)? } else { vec![item] });
        }
        // It may be a pipe or a device, which cannot be renamed onto.
        let mut out = std::fs::File::create(destination.strip_prefix("file://").unwrap_or(destination))?;
        for file in files.iter().filter(|file| !file.status.is_folder) {
            if std::io::copy(&mut self.open(file, 0)?, &mut out)? > 0 || !self.has("-skip-empty-file") {
                out.write_all(if self.has("-nl") { b"\n" } else { b"" })?;
            }
        }
        Ok(())
    }

    /// Calls `make` on paths that need not exist.
    fn each_new(&mut self, paths: &[String], make: impl Fn(&Shell, &str, Location, Option<Entry>) -> Result) -> Result {
        for typed in paths {
            let outcome = self.storage.locate(typed).and_then(|location| {
                let entry = self.storage.entry(&location)?;
                if let (false, Some(parent)) = (self.has("-p") || self.has_parent(&location)?, location.parent()) {
                    return Err(missing(&if self.name == "mkdir" { parent.uri() } else { typed.clone() }));
                }
                make(self, typed, location, entry)
            });
            self.report(outcome);
        }
        Ok(())
    }

    pub(super) fn mkdir(&mut self, paths: &[String]) -> Result {
        self.each_new(paths, |shell, typed, location, entry| match entry {
            Some(Entry::Folder) if !shell.has("-p") => bail!("`{typed}': File exists"),
            Some(Entry::Folder) | None => shell.storage.make_folders(&location),
            Some(_) => bail!("`{typed}': Is not a directory"),
        })
    }

    pub(super) fn touchz(&mut self, paths: &[String]) -> Result {
        self.each_new(paths, |shell, typed, location, entry| match entry {
            Some(Entry::Folder) => bail!("`{typed}': Is a directory"),
            Some(Entry::File(0)) => shell
                .storage
                .remove_tree(&location)
                .and_then(|()| shell.storage.write_whole(&location, std::io::empty())),
            Some(_) => bail!("`{typed}': Not a zero-length file"),
            None => shell.storage.write_whole(&location, std::io::empty()),
        })
    }

    pub(super) fn rm(&mut self, paths: &[String]) -> Result {
        let is_wanted = |typed: &&String| !self.has("-f") || !self.find(typed).is_ok_and(|items| items.is_empty());
        let paths: Vec<String> = paths.iter().filter(is_wanted).cloned().collect();
        paths.chunks(1).try_for_each(|path| {
            self.each(path, |shell, Item { shown, location, status }| {
                ensure!(
                    !status.is_folder || shell.has("-r") || shell.has("-R") || shell.name == "rmr",
                    "`{shown}': Is a directory"
                );
                ensure!(location.parent().is_some(), "`{shown}': Input/output error");
                match if shell.has("-skipTrash") { None } else { shell.storage.trash(&location)? } {
                    Some(trash) => eprintln!("Moved: '{location}' to trash at: {trash}"),
                    None => shell
                        .storage
                        .remove_tree(&location)
                        .and_then(|()| Ok(writeln!(shell.out, "Deleted {shown}")?))?,
                }
                Ok(())
            })
        })
    }
}
