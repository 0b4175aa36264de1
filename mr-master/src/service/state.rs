//! A standing master's state folder: its keys, its journal and its join string.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mr_proto::{Blobs, Identity, Listener, random_secret};

use super::journal::Store;
use super::{Master, Parts};

/// Where a master keeps its state, and where it listens.
#[derive(clap::Args)]
pub struct Options {
    /// The folder for the journal, the keys and the join string
    #[arg(long, value_name = "DIR")]
    pub state: PathBuf,
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    pub listen: String,
    /// The address in the join string [default: where it listens, or the host's name]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
}

impl Master {
    /// Recovers from the state folder and writes the join string there. The future serves until it fails.
    pub async fn start(options: &Options) -> Result<(Master, impl Future<Output = Result<()>> + use<>)> {
        let state = &options.state;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(state)
            .with_context(|| format!("cannot create {}", state.display()))?;
        let lock = File::open(state)?;
        lock.try_lock().with_context(|| format!("another master is using {}", state.display()))?;
        let listener = Listener::bind(&options.listen, options.advertise.as_deref()).await?;
        let identity = Identity(kept(&state.join("key.pem"), || Ok(Identity::generate()?.0))?);
        let secret = kept(&state.join("secret"), random_secret)?;
        anyhow::ensure!(
            secret.len() >= 32,
            "the secret in {} is too short; remove it to get a new one",
            state.display()
        );
        let (journal, blobs) = (
            Box::new(Disk { path: state.join("journal"), file: None, _lock: lock }),
            Blobs::open(state.join("blobs"))?,
        );
        let (master, served) = Master::new(Parts { listener, identity, secret, journal, epoch: 0, blobs })?;
        replace_file(&state.join("join"), format!("{}\n", master.join).as_bytes())?;
        log::info!(
            "Listening at {}; the join string is in {}",
            master.join.master.address,
            state.join("join").display()
        );
        Ok((master, served))
    }
}

struct Disk {
    path: PathBuf,
    file: Option<File>,
    /// On the folder.
    _lock: File,
}

impl std::fmt::Display for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Store for Disk {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.path.exists().then(|| fs::read(&self.path)).transpose()?)
    }

    fn replace(&mut self, journal: Vec<u8>) -> Result<()> {
        replace_file(&self.path, &journal).map(|file| self.file = Some(file))
    }

    fn append(&mut self, record: &[u8]) -> Result<()> {
        let file = self.file.as_mut().context("it is not open")?;
        Ok(file.write_all(record).and_then(|()| file.sync_data())?)
    }
}

/// The text of a file, which is made the first time.
fn kept(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.exists() {
        replace_file(path, make()?.as_bytes())?;
    }
    Ok(fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?.trim().into())
}

/// Durably puts a file that only its owner can read at `path`, and returns it, open at its end.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<File> {
    let replace = || {
        let folder = path.parent().context("it has no folder")?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        let file = file.persist(path)?;
        File::open(folder)?.sync_all()?;
        anyhow::Ok(file)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
