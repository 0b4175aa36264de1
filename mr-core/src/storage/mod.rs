//! Files on local disk and on HDFS, behind one blocking interface.

mod closing;
mod delegation;
#[cfg(feature = "testing")]
mod faults;
pub(crate) mod glob;
mod hdfs;
mod hdfs_streams;
mod local;
mod locality;
mod location;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;

pub use closing::{Closings, IO, descriptor_share};
pub use hdfs::{is_transient, user_name};
pub use local::private_folder_in;
pub use locality::Replicas;
pub use location::{Location, local_uri};

use self::closing::Window;
pub(crate) use self::closing::{Closing, Ticket};
use crate::{Config, Result};

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A file of this many bytes.
    File(u64),
    /// A folder.
    Folder,
    /// A pipe, a device or a broken link.
    Other,
}

/// All that `ls` shows of a file or folder.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Status {
    pub name: String,
    pub is_folder: bool,
    pub length: u64,
    pub permissions: u32,
    pub owner: String,
    pub group: String,
    pub replicas: u32,
    pub block_size: u64,
    /// In milliseconds since 1970.
    pub modified: i64,
}

trait FileSystem: Send + Sync {
    /// That of `path`, or those of all that it `holds`.
    fn statuses(&self, path: &str, holds: bool) -> Result<Vec<Status>>;
    /// Moves something to the trash, if there is one, and returns where it went.
    fn trash(&self, _path: &str) -> Result<Option<String>> {
        Ok(None)
    }
    /// What lets others act for this user, if that takes anything. They are renewed until the system is dropped.
    fn tokens(&self) -> Result<Vec<hdfs_native::Token>> {
        Ok(Vec::new())
    }
    /// New tokens that `renewer` must keep alive.
    fn tokens_for(&self, _renewer: &str) -> Result<Vec<hdfs_native::Token>> {
        Ok(Vec::new())
    }
    /// The folder that relative paths start from.
    fn working_folder(&self) -> Result<String>;
    fn entry(&self, path: &str) -> Result<Option<Entry>>;
    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>>;
    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read>>;
    fn replicas(&self, _path: &str) -> Result<Replicas> {
        Ok(Vec::new())
    }
    fn check_writable(&self, _folder: &str) -> Result {
        Ok(())
    }
    /// Creates missing parents too.
    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>>;
    /// Those that it makes get these permissions, less the umask.
    fn make_folders(&self, path: &str, permissions: u32) -> Result;
    /// Atomic. It replaces a file or an empty folder, and never a folder that holds anything.
    fn rename(&self, from: &str, to: &str) -> Result;
    fn remove_tree(&self, path: &str) -> Result;
    /// Fails unless it is empty.
    fn remove_folder(&self, path: &str) -> Result;
    /// The path without links, if it exists.
    fn resolve(&self, path: &str) -> String {
        path.into()
    }
    /// Shows others that this process is alive, by the file `path`, which it makes if it is `new`. Nothing comes of it
    /// if another process does so there already, which may take `expiry` to tell.
    fn hold(&self, path: &str, new: bool, expiry: Duration) -> Result<Option<Hold>>;
    /// Makes a folder's entries durable.
    fn sync_folder(&self, path: &str) -> Result;
}

/// A sign of life, until it is dropped.
pub(crate) type Hold = Box<dyn Send + Sync>;

/// A file being written.
pub(crate) trait FileWriter: Write {
    /// The memory that it may hold until it is closed.
    fn backlog(&self) -> usize {
        0
    }

    /// Starts making the file durable, and holds `ticket` until it is.
    fn close(self: Box<Self>, ticket: Ticket) -> Closing;
}

/// The file systems of a run, each connected on first use.
pub struct Storage {
    config: Config,
    remote: Mutex<BTreeMap<String, Arc<dyn FileSystem>>>,
    window: Window,
}

impl Storage {
    /// Storage whose files may hold `closing_memory` bytes while they are being closed.
    pub fn new(config: Config, closing_memory: usize) -> Storage {
        Storage { config, remote: Mutex::default(), window: Window::new(closing_memory) }
    }

    fn file_system(&self, authority: &str) -> Result<Arc<dyn FileSystem>> {
        if authority.is_empty() {
            return Ok(Arc::new(local::Local));
        }
        let mut remote = self.remote.lock().expect("no panic while connecting");
        if !remote.contains_key(authority) {
            let hdfs = hdfs::Hdfs::connect(authority, &self.config);
            remote.insert(authority.into(), Arc::new(hdfs.with_context(|| format!("cannot reach {authority}"))?));
        }
        Ok(remote[authority].clone())
    }

    fn with<T>(&self, verb: &str, at: &Location, f: impl FnOnce(&dyn FileSystem, &str) -> Result<T>) -> Result<T> {
        let call = || f(&*self.file_system(&at.authority)?, &at.path);
        #[cfg(feature = "testing")]
        let call = || faults::around(verb, call);
        call().with_context(|| format!("cannot {verb} {at}"))
    }

    /// What is at `location`, if anything.
    pub fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        self.with("look at", location, |system, path| system.entry(path))
    }

    /// The names in a folder, in no order.
    pub fn list(&self, folder: &Location) -> Result<Vec<(String, Entry)>> {
        self.with("list", folder, |system, path| system.list(path))
    }

    /// The status of something that exists.
    pub fn status(&self, location: &Location) -> Result<Status> {
        self.with("look at", location, |system, path| system.statuses(path, false)?.pop().context("it is gone"))
    }

    /// The statuses of all that a folder holds, by name.
    pub fn statuses(&self, folder: &Location) -> Result<Vec<Status>> {
        let mut statuses = self.with("list", folder, |system, path| system.statuses(path, true))?;
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(statuses)
    }

    /// Moves something to the trash, if its file system has one, and returns where it went.
    pub fn trash(&self, location: &Location) -> Result<Option<Location>> {
        let moved = self.with("move to the trash", location, |system, path| system.trash(path))?;
        Ok(moved.map(|path| Location { path, ..location.clone() }))
    }

    /// A Hadoop token file that lets tasks act for this user on each secured file system used so far, or nothing.
    pub fn tokens(&self) -> Result<Vec<u8>> {
        let (systems, mut file) =
            (self.remote.lock().expect("no panic while connecting").clone(), hdfs_native::Credentials::new());
        for (authority, system) in systems {
            for token in system.tokens().with_context(|| format!("cannot get a delegation token from {authority}"))? {
                file.add_token(token.service().to_owned(), token);
            }
        }
        Ok(if file.is_empty() { Vec::new() } else { file.to_bytes(hdfs_native::SerializedFormat::Writable) })
    }

    /// Streams `range` of a file, or as much of it as the file has.
    pub fn read(&self, file: &Location, range: Range<u64>) -> Result<Box<dyn Read>> {
        self.with("read", file, |system, path| system.read(path, range))
    }

    /// Where a file's blocks are, as far as that can be found out.
    pub fn replicas(&self, file: &Location) -> Replicas {
        self.with("locate", file, |system, path| system.replicas(path)).unwrap_or_default()
    }

    /// Fails if files that were written in this folder could not be relied on.
    pub fn check_writable(&self, folder: &Location) -> Result {
        self.with("write in", folder, |system, path| system.check_writable(path))
    }

    pub(crate) fn create(&self, file: &Location) -> Result<Box<dyn FileWriter>> {
        self.with("create", file, |system, path| system.create(path))
    }

    /// Starts closing a file, once few enough others are closing.
    pub(crate) fn close(&self, file: Box<dyn FileWriter>) -> Closing {
        let ticket = self.window.admit(file.backlog());
        file.close(ticket)
    }

    /// Waits for the files that are being closed, for at most `patience`.
    pub fn settle(&self, patience: Duration) {
        self.window.drain(patience);
    }

    /// Makes a folder and its parents.
    pub fn make_folders(&self, folder: &Location) -> Result {
        self.with("create", folder, |system, path| system.make_folders(path, 0o777))
    }

    /// Makes a folder that only this user can enter, unless there is one.
    pub fn make_private_folder(&self, folder: &Location) -> Result {
        folder.parent().map_or(Ok(()), |parent| self.make_folders(&parent))?;
        self.with("create", folder, |system, path| system.make_folders(path, 0o700))
    }

    /// Tokens for the file system of `location`, if it takes any, which `renewer` must keep alive.
    pub fn tokens_for(&self, location: &Location, renewer: &str) -> Result<Vec<hdfs_native::Token>> {
        self.with("get a delegation token for", location, |system, _| system.tokens_for(renewer))
    }

    /// Atomically moves something within its file system. It replaces a file or an empty folder.
    pub fn rename(&self, from: &Location, to: &Location) -> Result {
        let renamed = self.with("rename to", to, |system, path| system.rename(&from.path, path));
        // The reply may be what was lost.
        let happened = || matches!((self.entry(from), self.entry(to)), (Ok(None), Ok(Some(_))));
        renamed.or_else(|error| if is_transient(&error) && happened() { Ok(()) } else { Err(error) })
    }

    /// Removes a file, or a folder and all in it.
    pub fn remove_tree(&self, folder: &Location) -> Result {
        self.with("remove", folder, |system, path| system.remove_tree(path))
    }

    /// Removes an empty folder.
    pub fn remove_folder(&self, folder: &Location) -> Result {
        self.with("remove", folder, |system, path| system.remove_folder(path))
    }

    /// Where `location` leads, through any links.
    pub fn resolve(&self, location: &Location) -> Result<Location> {
        Ok(Location { path: self.file_system(&location.authority)?.resolve(&location.path), ..location.clone() })
    }

    pub(crate) fn hold(&self, file: &Location, new: bool, expiry: Duration) -> Result<Option<Hold>> {
        self.with("lock", file, |system, path| system.hold(path, new, expiry))
    }

    /// All of a small file, if it is there.
    pub fn read_whole(&self, file: &Location) -> Result<Option<Vec<u8>>> {
        let (Some(_), mut bytes) = (self.entry(file)?, Vec::new()) else { return Ok(None) };
        self.read(file, 0..u64::MAX)?.read_to_end(&mut bytes).with_context(|| format!("cannot read {file}"))?;
        Ok(Some(bytes))
    }

    /// Durably writes a new file.
    pub fn write_whole(&self, file: &Location, bytes: impl Read) -> Result {
        self.write_behind(file, bytes)?.wait()
    }

    /// Writes a new file, which goes on closing in the background.
    pub fn write_behind(&self, file: &Location, bytes: impl Read) -> Result<Closings> {
        let mut stream = self.create(file)?;
        std::io::copy(&mut std::io::BufReader::with_capacity(256 << 10, bytes), &mut stream)
            .with_context(|| format!("cannot write {file}"))?;
        Ok(Closings(vec![(file.to_string(), self.close(stream))]))
    }

    pub(crate) fn sync_folder(&self, folder: &Location) -> Result {
        self.with("sync", folder, |system, path| system.sync_folder(path))
    }
}
