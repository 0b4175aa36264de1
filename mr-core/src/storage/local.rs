//! The local file system.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;

use super::closing::{Closing, IO, Ticket};
use super::{Entry, FileSystem, FileWriter, Hold, Status};
use crate::Result;

pub(super) struct Local;

fn text(name: std::ffi::OsString) -> Result<String> {
    name.into_string().map_err(|name| anyhow!("the name {} is not UTF-8", name.display()))
}

fn entry(path: &Path) -> Result<Option<Entry>> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(Some(Entry::File(found.len()))),
        Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
        Ok(_) => Ok(Some(Entry::Other)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(path.is_symlink().then_some(Entry::Other))
        }
        Err(error) => Err(error.into()),
    }
}

impl FileSystem for Local {
    fn statuses(&self, path: &str, holds: bool) -> Result<Vec<Status>> {
        let status = |path: &Path| {
            let about = fs::metadata(path).or_else(|_| fs::symlink_metadata(path))?;
            Ok(Status {
                name: text(path.file_name().unwrap_or_default().into())?,
                is_folder: about.is_dir(),
                length: about.len(),
                permissions: about.mode() & 0o1777,
                owner: uzers::get_user_by_uid(about.uid())
                    .map_or(about.uid().to_string(), |user| user.name().display().to_string()),
                group: uzers::get_group_by_gid(about.gid())
                    .map_or(about.gid().to_string(), |group| group.name().display().to_string()),
                replicas: 1,
                block_size: 32 << 20,
                modified: about.mtime() * 1000 + about.mtime_nsec() / 1_000_000,
            })
        };
        if holds {
            fs::read_dir(path)?.map(|child| status(&child?.path())).collect()
        } else {
            Ok(vec![status(path.as_ref())?])
        }
    }

    fn working_folder(&self) -> Result<String> {
        text(std::env::current_dir()?.into())
    }

    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        entry(path.as_ref())
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>> {
        let mut children = Vec::new();
        for child in fs::read_dir(path)? {
            let child = child?;
            children.push((text(child.file_name())?, entry(&child.path())?.unwrap_or(Entry::Other)));
        }
        Ok(children)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Box::new(file.take(range.end - range.start)))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        Path::new(path).parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(Box::new(File::create_new(path)?))
    }

    fn make_folders(&self, path: &str, permissions: u32) -> Result {
        Ok(std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), permissions).create(path)?)
    }

    fn rename(&self, from: &str, to: &str) -> Result {
        Ok(fs::rename(from, to)?)
    }

    fn remove_tree(&self, path: &str) -> Result {
        Ok(if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?)
    }

    fn remove_folder(&self, path: &str) -> Result {
        Ok(fs::remove_dir(path)?)
    }

    fn resolve(&self, path: &str) -> String {
        fs::canonicalize(path).ok().and_then(|real| text(real.into()).ok()).unwrap_or(path.into())
    }

    fn hold(&self, path: &str, new: bool, _: Duration) -> Result<Option<Hold>> {
        let file = File::options().append(true).create(new).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    fn sync_folder(&self, path: &str) -> Result {
        match File::open(path).and_then(|folder| folder.sync_all()) {
            // Some network file systems cannot, and a drop box may not be opened.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => Ok(()),
            synced => Ok(synced?),
        }
    }
}

impl FileWriter for File {
    fn close(self: Box<Self>, ticket: Ticket) -> Closing {
        IO.spawn_blocking(move || {
            let synced = self.sync_data();
            drop((self, ticket));
            Ok(synced?)
        })
    }
}

/// A new folder in `parent` that no other user can enter, and that goes when this is dropped.
pub fn private_folder_in(parent: impl AsRef<Path>) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}
