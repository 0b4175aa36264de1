//! One scanner on one region. It gives a row only when the next has begun or the region has ended, since a row may come
//! in pieces.

use bytes::Bytes;
use mr_api::{Context, Result};

use super::Row;
use super::messages::{self, RegionSpecifier, ScanRequest};
use super::regions::Region;
use super::rpc::{Connection, Settings};

pub struct Scanner<'c> {
    link: Connection,
    columns: &'c [(String, String)],
    rows: u32,
    /// The server's name for it, and how many answers have come.
    id: Option<u64>,
    answers: u64,
    has_more: bool,
    cells: Bytes,
    /// How many bytes of those are done with.
    taken: usize,
    row: Row,
    /// Whether `row` has begun, and has not been given yet.
    is_pending: bool,
}

pub enum Step<'s> {
    Row(&'s Row),
    /// An answer has come, which is a sign of life even if it has no rows.
    Answer,
    End,
}

struct Cell<'b> {
    row: &'b [u8],
    family: &'b [u8],
    qualifier: &'b [u8],
    value: &'b [u8],
    length: usize,
}

/// The first cell in the layout of `KeyValueCodec`.
#[inline]
fn first_cell(bytes: &[u8]) -> Option<Cell<'_>> {
    let (lengths, rest) = bytes.split_first_chunk::<12>()?;
    let [whole, key, value] = [0, 1, 2].map(|word| u32::from_be_bytes(lengths.as_chunks().0[word]) as usize);
    let (key, rest) = rest.split_at_checked(key)?;
    let (row_length, key) = key.split_first_chunk()?;
    let (row, key) = key.split_at_checked(u16::from_be_bytes(*row_length).into())?;
    let (family, key) = key.split_first().and_then(|(&length, key)| key.split_at_checked(length.into()))?;
    // A timestamp and a type end the key.
    let (qualifier, _) = key.split_last_chunk::<9>()?;
    (4 + whole <= bytes.len()).then_some(Cell { row, family, qualifier, value: rest.get(..value)?, length: 4 + whole })
}

impl<'c> Scanner<'c> {
    /// Scans from `start` up to `stop`, or to the region's end if that comes first.
    pub fn open(
        region: &Region,
        start: &[u8],
        stop: &[u8],
        columns: &'c [(String, String)],
        settings: &Settings,
    ) -> Result<Scanner<'c>> {
        let column = |(family, qualifier): &(String, String)| messages::Column {
            family: family.clone(),
            qualifiers: vec![qualifier.clone()],
        };
        let scan = messages::Scan {
            columns: columns.iter().map(column).collect(),
            start: start.into(),
            stop: stop.into(),
            cache_blocks: false,
            max_result_bytes: settings.bytes,
        };
        let mut scanner = Scanner {
            link: Connection::open(&region.server, settings)?,
            columns,
            rows: settings.rows,
            id: None,
            answers: 0,
            has_more: true,
            cells: Bytes::new(),
            taken: 0,
            row: Row { key: Vec::new(), values: vec![Default::default(); columns.len()] },
            is_pending: false,
        };
        let region = Some(RegionSpecifier { form: 1, name: region.name.clone() });
        scanner.link.send(&ScanRequest { region, scan: Some(scan), ..scanner.request() }).map(|()| scanner)
    }

    fn request(&self) -> ScanRequest {
        ScanRequest {
            scanner: self.id,
            rows: self.rows,
            sequence: Some(self.answers),
            handles_partials: true,
            handles_heartbeats: true,
            ..ScanRequest::default()
        }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Step<'_>> {
        while self.taken < self.cells.len() {
            let cell = first_cell(&self.cells[self.taken..]).context("a cell is damaged")?;
            if !self.is_pending {
                cell.row.clone_into(&mut self.row.key);
                self.row.values.iter_mut().for_each(|(is_there, _)| *is_there = false);
            } else if cell.row != self.row.key {
                self.is_pending = false;
                return Ok(Step::Row(&self.row));
            }
            let is_this = |(family, qualifier): &(String, String)| {
                qualifier.as_bytes() == cell.qualifier && family.as_bytes() == cell.family
            };
            if let Some((is_there, value)) = self.columns.iter().position(is_this).map(|at| &mut self.row.values[at]) {
                cell.value.clone_into(value);
                *is_there = true;
            }
            (self.is_pending, self.taken) = (true, self.taken + cell.length);
        }
        if !self.has_more {
            return Ok(if std::mem::take(&mut self.is_pending) { Step::Row(&self.row) } else { Step::End });
        }
        let (answer, cells) = self.link.receive()?;
        (self.cells, self.taken, self.id, self.answers) = (cells, 0, answer.scanner.or(self.id), self.answers + 1);
        self.has_more = answer.more != Some(false) && answer.more_in_region != Some(false);
        if self.has_more {
            // The server works on the next answer while this one is mapped.
            self.link.send(&self.request())?;
        }
        Ok(Step::Answer)
    }
}

impl Drop for Scanner<'_> {
    fn drop(&mut self) {
        // Otherwise it expires.
        if self.id.is_some() {
            let _ = self.link.send(&ScanRequest { scanner: self.id, close: true, ..ScanRequest::default() });
        }
    }
}
