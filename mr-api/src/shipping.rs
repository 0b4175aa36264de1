//! The files that a user ships with a run by `-files` and `-archives`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use mr_core::storage::{Entry, Storage, local_uri, private_folder_in};
use mr_core::{Refusal, Result};
use mr_proto::pb::Shipped;
use tempfile::TempDir;

/// Each file, and a local copy of it as it was when the run started.
#[derive(Default)]
pub(crate) struct Shipment {
    files: Vec<(Shipped, PathBuf)>,
    /// The folders of the copies, and the folder of local tasks.
    temporary: Vec<TempDir>,
}

impl Shipment {
    /// Finds what was given as `PATH` or `PATH#NAME`. A path without a scheme is local, as in Hadoop.
    pub fn gather(files: &[String], archives: &[String], storage: &Storage) -> Result<Shipment> {
        let mut shipment = Shipment::default();
        for (given, is_archive) in
            files.iter().map(|file| (file, false)).chain(archives.iter().map(|file| (file, true)))
        {
            shipment.add(given, is_archive, storage).with_context(|| format!("cannot ship {given}"))?;
        }
        Ok(shipment)
    }

    fn add(&mut self, given: &str, is_archive: bool, storage: &Storage) -> Result {
        let (path, name) = given.rsplit_once('#').map_or((given, None), |(path, name)| (path, Some(name)));
        let location = storage.locate(&if path.contains(":/") { path.into() } else { local_uri(path)? })?;
        ensure!(
            matches!(storage.entry(&location)?, Some(Entry::File(_))),
            Refusal::MissingFile("there is no such file".into())
        );
        // A master that restarts is sent it again, and must get what the first tasks got.
        let local = self.new_folder()?.join("copy");
        std::io::copy(&mut storage.read(&location, 0..u64::MAX)?, &mut std::fs::File::create(&local)?)?;
        let archive = if is_archive { location.name().into() } else { String::new() };
        self.files
            .push((Shipped { name: name.unwrap_or(location.name()).into(), hash: String::new(), archive }, local));
        Ok(())
    }

    fn new_folder(&mut self) -> Result<PathBuf> {
        Ok(self.temporary.push_mut(private_folder_in(std::env::temp_dir())?).path().into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Shipped, &Path)> {
        self.files.iter().map(|(file, path)| (file, path.as_path()))
    }

    /// Lays the files out for local tasks, in a folder that goes with the shipment.
    pub fn install(&mut self) -> Result<PathBuf> {
        if self.files.is_empty() {
            return Ok(PathBuf::new());
        }
        let folder = self.new_folder()?;
        self.iter().try_for_each(|(file, path)| mr_worker::install(file, path, &folder))?;
        Ok(folder)
    }
}
