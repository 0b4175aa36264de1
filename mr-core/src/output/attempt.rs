//! The files of one attempt, in a folder that no other attempt writes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

use super::staging::attempt_folder;
use super::{OutputFile, Staging};
use crate::counters::Tally;
use crate::storage::{Closings, Entry, Location, Storage};
use crate::task::{Environment, FileDestination, Monitor, Report};
use crate::{Codec, Counter, Result};

pub(crate) struct AttemptFiles {
    storage: Arc<Storage>,
    monitor: Arc<Monitor>,
    destination: FileDestination,
    root_seen: Option<Instant>,
    attempt: u64,
    codec: Codec,
    pub part_name: String,
    pub part_codec: Codec,
    sides: Vec<(String, OutputFile)>,
    created: Vec<String>,
    closed: usize,
    bytes: u64,
    closings: Closings,
    /// What a unit test's files hold.
    pub kept: Option<BTreeMap<String, Vec<u8>>>,
}

impl AttemptFiles {
    pub fn new(
        environment: &Environment,
        monitor: Arc<Monitor>,
        to: &FileDestination,
        attempt: u64,
        part_name: String,
    ) -> Result<Self> {
        Ok(AttemptFiles {
            storage: environment.storage.clone(),
            monitor,
            destination: to.clone(),
            root_seen: None,
            attempt,
            codec: Codec::of_output(&environment.config)?,
            part_name,
            part_codec: Codec::of_output(&environment.config)?,
            sides: Vec::new(),
            created: Vec::new(),
            closed: 0,
            bytes: 0,
            closings: Closings::default(),
            kept: None,
        })
    }

    pub fn has_folder(&self) -> bool {
        !matches!(self.destination, FileDestination::Unnamed)
    }

    #[inline(always)]
    pub fn side(&mut self, name: &str) -> Result<&mut OutputFile> {
        let index = match self.sides.iter().position(|(known, _)| known == name) {
            Some(index) => index,
            None => self.open_side(name)?,
        };
        Ok(&mut self.sides[index].1)
    }

    #[cold]
    fn open_side(&mut self, name: &str) -> Result<usize> {
        let path = if name.is_empty() { self.part_name.clone() } else { format!("{name}/{}", self.part_name) };
        let file = self.create_with(&path, if name.is_empty() { self.part_codec } else { self.codec })?;
        self.sides.push((name.into(), file));
        Ok(self.sides.len() - 1)
    }

    pub fn create(&mut self, path: &str) -> Result<OutputFile> {
        self.create_with(path, self.codec)
    }

    fn create_with(&mut self, path: &str, codec: Codec) -> Result<OutputFile> {
        ensure!(
            path.split('/').all(|component| !matches!(component, "" | "." | "..")) && !Staging::is_reserved(path),
            "`{path}` cannot name a file within the output"
        );
        let name = format!("{path}{}", codec.extension());
        let stream = match &self.destination {
            FileDestination::Staged { root, extends } => {
                // Creating a file makes its parents, and must not bring back the folder of a run that is over.
                if self.root_seen.is_none_or(|then| then.elapsed() > Duration::from_secs(1)) {
                    ensure!(self.storage.entry(root)?.is_some(), "the output's staging folder {root} is not there");
                    self.root_seen = Some(Instant::now());
                }
                let mut stream = self.storage.create(&attempt_folder(root, self.attempt).join(&name))?;
                extends
                    .iter()
                    .filter(|_| !name.starts_with(super::REJECTED))
                    .try_for_each(|output| self.copy_old(&output.join(&name), &mut stream))?;
                Some(stream)
            }
            FileDestination::Nowhere | FileDestination::Dropped => None,
            FileDestination::Unnamed => {
                bail!("the stage writes {path} but has no output folder; name one with `output`")
            }
        };
        self.created.push(name.clone());
        Ok(OutputFile::new(name, codec.encoder()?, stream, self.kept.is_some()))
    }

    /// Starts a file with the bytes of the one that it extends. Compressed streams may follow one another.
    fn copy_old(&self, old: &Location, new: &mut impl Write) -> Result {
        let Some(Entry::File(length @ 1..)) = self.storage.entry(old)? else { return Ok(()) };
        let mut copy = || {
            let mut bytes = BufReader::with_capacity(256 << 10, self.storage.read(old, 0..length)?);
            let mut last = b'\n';
            while let piece @ [.., end] = bytes.fill_buf()? {
                let length = piece.len();
                last = *end;
                new.write_all(piece)?;
                bytes.consume(length);
                self.monitor.beat()?;
            }
            // An editor may have dropped the last line end.
            if self.codec == Codec::None && last != b'\n' {
                new.write_all(b"\n")?;
            }
            anyhow::Ok(())
        };
        copy().with_context(|| format!("cannot extend {old}"))
    }

    pub fn close(&mut self, file: OutputFile) -> Result {
        let written = file.finish()?;
        self.closed += 1;
        self.bytes += written.length;
        if let Some(stream) = written.stream {
            self.closings.0.push((written.name, self.storage.close(stream)));
        } else if let (Some(kept), Some(bytes)) = (&mut self.kept, written.kept) {
            kept.insert(written.name, bytes);
        }
        Ok(())
    }

    pub fn close_sides(&mut self) -> Result {
        std::mem::take(&mut self.sides).into_iter().try_for_each(|(_, file)| self.close(file))
    }

    pub fn finish(mut self, tally: &mut Tally, report: &mut Report) -> Result<Closings> {
        self.close_sides()?;
        ensure!(self.closed == self.created.len(), "a file from `Task::create` was not handed to `Task::close`");
        if self.closed > 0 {
            tally.add(Counter::FILES_WRITTEN, self.closed as u64);
            tally.add(Counter::BYTES_WRITTEN, self.bytes);
        }
        report.files = self.created;
        Ok(self.closings)
    }
}
