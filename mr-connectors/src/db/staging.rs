//! The sink of a load. Each task adds its rows to the staging table in one transaction, with a receipt in the ledger.
//! A second attempt finds the receipt, and takes its rows back.

use std::sync::Arc;

use mr_api::input::{BadRow, excerpt, place_of};
use mr_api::storage::Location;
use mr_api::{Context, Error, Result, Sink, SinkWriter, Stage, Task, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::conform::{conform, fits};
use super::connection::{Connection, Name, Refused};
use super::ledger::{Ledger, Sum};
use super::row::lines;
use super::{Column, Database, Row, RowBuffer};

/// As one `INSERT`, this stays within the least packet size that servers have.
const BATCH_BYTES: usize = 1 << 20;

/// Where a job puts the rows of a [`Load`](super::Load). They have the columns of its [`Target`](super::Target).
#[derive(Clone, Serialize, Deserialize)]
pub struct Staging {
    pub(super) database: Database,
    /// There is none in a dry run.
    pub(super) table: Option<Name>,
    pub(super) target: String,
    /// Those of the rows, and those of the table that they go in.
    pub(super) given: Vec<Column>,
    pub(super) wanted: Vec<Column>,
    pub(super) date_format: Option<String>,
}

impl Staging {
    /// Reads text that goes into date and time columns in this strftime format.
    pub fn date_format(self, date_format: Option<String>) -> Staging {
        Staging { date_format, ..self }
    }
}

impl Sink<(), Row<'static>> for Staging {
    type Writer = StagingWriter;

    fn declare(&self, stage: &mut Stage) {
        stage.at_most(self.database.connections);
    }

    fn open(mut self, task: &mut Task) -> Result<StagingWriter> {
        self.table.take_if(|_| task.is_trial());
        let fits = self.given.iter().zip(&self.wanted).map(|(given, wanted)| fits(given, wanted)).collect::<Vec<_>>();
        Ok(StagingWriter {
            all_fit: !fits.contains(&false),
            fits,
            staging: self,
            link: None,
            batch: Vec::new(),
            origins: Vec::new(),
            sum: Sum::default(),
            conformed: Default::default(),
            failure: None,
        })
    }
}

/// Loads one task's rows.
pub struct StagingWriter {
    staging: Staging,
    fits: Vec<bool>,
    all_fit: bool,
    link: Option<Box<dyn Connection>>,
    batch: Vec<u8>,
    /// The file and offset of each row of the batch.
    origins: Vec<(Option<Arc<Location>>, u64)>,
    sum: Sum,
    conformed: (RowBuffer, Vec<u8>),
    /// It is about an earlier row, so it waits for the end, or else it would be blamed on the current one.
    failure: Option<Error>,
}

impl StagingWriter {
    fn conform(&mut self, row: Row<'_>) -> Result {
        let ((buffer, spare), Staging { wanted, date_format, .. }) = (&mut self.conformed, &self.staging);
        let (mut fields, misfit) =
            (row.fields(), || BadRow::new(format!("the row does not have {} fields", wanted.len())));
        buffer.clear();
        for (column, &fits) in wanted.iter().zip(&self.fits) {
            match fields.next().ok_or_else(misfit)? {
                Some(value) if !fits => {
                    let bad =
                        |problem| BadRow::new(format!("{} for the column {} {problem}", excerpt(&value), column.name));
                    buffer.push(conform(&value, column.kind, date_format.as_deref(), spare).map_err(bad)?)
                }
                value => buffer.push(value.as_deref()),
            };
        }
        ensure!(fields.next().is_none(), misfit());
        self.batch.extend_from_slice(buffer.row().0);
        Ok(())
    }

    fn send(&mut self, task: &Task) -> Result {
        if let Some(table) = self.staging.table.as_ref().filter(|_| !self.batch.is_empty()) {
            let link = match &mut self.link {
                Some(link) => link,
                None => {
                    let link = self.link.insert(self.staging.database.connect()?);
                    link.prepare_to_load().and_then(|()| link.query("START TRANSACTION"))?;
                    link
                }
            };
            let loaded =
                link.load(table, &self.staging.wanted, &self.batch).map_err(|error| self.locate(error, task))?;
            ensure!(loaded == self.origins.len() as u64, "the server took {loaded} of {} rows", self.origins.len());
        }
        self.batch.clear();
        self.origins.clear();
        task.beat()
    }

    /// Adds the row that the server refused, and where it came from.
    fn locate(&self, error: Error, task: &Task) -> Error {
        let Some((index, row)) =
            error.downcast_ref().and_then(|&Refused(index, _)| Some((index, lines(&self.batch).nth(index)?)))
        else {
            return error;
        };
        let place = match &self.origins[index] {
            // Files that are not text have no offsets.
            (Some(file), 0) if self.origins.iter().all(|(_, offset)| *offset == 0) => Some(file.to_string()),
            (file, offset) => file.as_ref().and_then(|file| place_of(file, *offset, task).ok()),
        };
        anyhow!("{}{error}\n    {}", place.map_or(String::new(), |place| place + ": "), excerpt(row.0))
    }

    fn commit(&mut self, task: &mut Task) -> Result {
        self.failure.take().map_or(Ok(()), Err)?;
        self.send(task)?;
        let (Some(link), Some(table)) = (&mut self.link, &self.staging.table) else { return Ok(()) };
        let is_first = Ledger::beside(table, &mut **link).add_receipt(&table.table, &task.name(), self.sum)?;
        link.query(if is_first { "COMMIT" } else { "ROLLBACK" })?;
        self.link = None;
        self.sum.count(&table.table, task)
    }
}

impl SinkWriter<(), Row<'static>> for StagingWriter {
    #[inline]
    fn write(&mut self, _: (), row: Row<'_>, task: &mut Task) -> Result {
        if self.failure.is_some() {
            return Ok(());
        }
        BadRow::unless_utf8(row.0)?;
        let start = self.batch.len();
        if self.all_fit {
            self.batch.extend_from_slice(row.0);
        } else {
            self.conform(row)?;
        }
        self.sum.add(&self.batch[start..]);
        self.batch.push(b'\n');
        self.origins.push((task.input_file().cloned(), task.input_offset()));
        if self.batch.len() >= BATCH_BYTES {
            self.failure = self.send(task).err();
        }
        Ok(())
    }

    fn flush(&mut self, task: &mut Task) -> Result {
        self.commit(task).with_context(|| format!("cannot load {}", self.staging.target))
    }
}
