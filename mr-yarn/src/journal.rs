//! The master's journal in the application's folder on HDFS.
//!
//! Closing a file there takes half a second, so a thread writes the latest state while the master goes on. Nothing is
//! lost if it lags: the run has its name from YARN, each attempt's number gives its epoch, and the driver replays the rest.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use mr_core::Result;
use mr_core::storage::{Location, Storage};
use mr_master::service::journal::Store;

pub struct OnHdfs {
    file: Location,
    bytes: Option<Vec<u8>>,
    writer: Sender<Vec<u8>>,
}

impl OnHdfs {
    pub fn open(storage: Arc<Storage>, folder: Location, attempt: u64) -> Result<OnHdfs> {
        let (file, (writer, states)) = (folder.join("journal"), channel());
        let bytes = storage.read_whole(&file)?;
        std::thread::spawn(move || write_behind(&storage, &folder, attempt, states));
        Ok(OnHdfs { file, bytes, writer })
    }
}

fn write_behind(storage: &Storage, folder: &Location, attempt: u64, states: Receiver<Vec<u8>>) {
    let new = folder.join(&format!("journal.{attempt}"));
    while let Some(state) = states.recv().ok().map(|state| states.try_iter().last().unwrap_or(state)) {
        // Once the folder is gone the run is over, and a new file would bring it back.
        let write = || {
            storage.entry(folder)?.map_or(Ok(()), |_| {
                storage.write_whole(&new, &state[..]).and_then(|()| storage.rename(&new, &folder.join("journal")))
            })
        };
        if let Err(error) = write()
            && storage.entry(folder).is_ok_and(|entry| entry.is_some())
        {
            log::warn!("The journal lags behind: {error:#}");
            let _ = storage.remove_tree(&new);
        }
    }
}

impl std::fmt::Display for OnHdfs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file.fmt(f)
    }
}

impl Store for OnHdfs {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.bytes.clone())
    }

    fn replace(&mut self, journal: Vec<u8>) -> Result {
        Ok(self.writer.send(self.bytes.insert(journal).clone())?)
    }

    fn append(&mut self, record: &[u8]) -> Result {
        let journal = [self.bytes.as_deref().unwrap_or_default(), record].concat();
        self.replace(journal)
    }
}
