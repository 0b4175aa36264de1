//! An input file, and how to get at its text.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, ensure};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use super::line_reader::{LineReader, Syntax};
use super::{ENCODING, MAX_LINE, Planner};
use crate::storage::{Location, Storage};
use crate::{Codec, Config, Result, Task};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TextFile {
    pub location: Location,
    /// As planned. What is appended later is not read.
    pub length: u64,
    pub codec: Codec,
    pub encoding: Option<String>,
    pub syntax: Syntax,
    /// Where the titles and the header end.
    pub data_start: u64,
}

impl TextFile {
    /// The files that `paths` means.
    pub fn find(paths: &str, encoding: Option<String>, planner: &Planner<'_>) -> Result<Vec<TextFile>> {
        let text_file = |(location, length)| TextFile::new(location, length, encoding.clone(), planner.config);
        planner.storage.files(paths)?.into_iter().map(text_file).collect()
    }

    fn new(location: Location, length: u64, encoding: Option<String>, config: &Config) -> Result<TextFile> {
        let max_line = config.parse(MAX_LINE)?.unwrap_or(64 << 20);
        ensure!(max_line <= 1 << 29, "{MAX_LINE} can be at most 536870912");
        let codec = Codec::of_file(location.name()).with_context(|| format!("cannot read {location}"))?;
        let syntax = Syntax { lone_cr_ends_lines: true, quoting_separator: None, delimiter: None, max_line };
        Ok(TextFile { location, length, codec, encoding, syntax, data_start: 0 })
    }

    /// About how much text it holds.
    pub fn text_bytes(&self) -> u64 {
        if self.codec == Codec::None { self.length } else { self.length.saturating_mul(4) }
    }

    /// Whether it can be read from the middle: its text is its bytes.
    pub fn is_splittable(&self, storage: &Storage) -> Result<bool> {
        Ok(self.codec == Codec::None && self.syntax.delimiter.is_none() && !self.open(storage, 0..1)?.decoded)
    }

    /// Reads the lines that start in `range`, and those after them if asked. Only a splittable file has other ranges
    /// than its whole.
    pub fn open<'s>(&self, storage: &'s Storage, range: Range<u64>) -> Result<Opened<'s>> {
        // The byte before tells whether a line starts here.
        let start = range.start.saturating_sub(1);
        let (end, position) = (range.end.saturating_add(1 << 10).min(self.length), Rc::new(Cell::new(start)));
        let size_hint = (end - start).saturating_mul(if self.codec == Codec::None { 1 } else { 8 });
        let stream = storage.read(&self.location, start..end)?;
        let raw = Stretch { storage, file: self.clone(), stream, position: position.clone(), end, step: 64 << 10 };
        let mut text = if self.length == 0 { Box::new(raw) } else { self.codec.decoder(Box::new(raw))? };
        if range.start > 0 {
            let mut lines = LineReader::new(text, self.syntax, start, size_hint);
            lines.skip_line(range.end).with_context(|| self.cannot_read())?;
            return Ok(Opened { lines, position, decoded: false });
        }

        let mut first = Vec::new();
        text.by_ref().take(4).read_to_end(&mut first).with_context(|| self.cannot_read())?;
        let (encoding, bom) = match (Encoding::for_bom(&first), &self.encoding) {
            (Some(marked), _) => marked,
            (None, None) => (UTF_8, 0),
            (None, Some(label)) => (encoding_named(label)?, 0),
        };
        ensure!(!matches!(&first[..], b"SEQ\x06"), "{} is a SequenceFile, not text", self.location);
        text = Box::new(Cursor::new(first.split_off(bom)).chain(text));
        let decoded = encoding != UTF_8;
        if decoded {
            text = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(text));
        }
        Ok(Opened { lines: LineReader::new(text, self.syntax, bom as u64, size_hint), position, decoded })
    }

    pub fn cannot_read(&self) -> String {
        let kind = if self.codec == Codec::None { String::new() } else { format!("the {} file ", self.codec.name()) };
        format!("cannot read {kind}{}", self.location)
    }

    /// The file and the place of the line at `offset`, for a message.
    pub fn place(&self, storage: &Storage, offset: u64) -> String {
        // Counting means reading again from the start, which a failing job should not spend long on.
        const FAR: u64 = 1 << 30;
        let line_number = || -> Result<u64> {
            let physical = TextFile { syntax: Syntax { quoting_separator: None, ..self.syntax }, ..self.clone() };
            let (mut lines, mut number) = (physical.open(storage, 0..u64::MAX)?.lines, 1);
            while lines.offset() < offset && lines.next()?.is_some() {
                number += 1;
            }
            Ok(number)
        };
        match (offset < FAR).then(line_number) {
            Some(Ok(number)) => format!("{}, line {number} (byte {offset})", self.location),
            _ => format!("{}, byte {offset}", self.location),
        }
    }
}

/// The file and line of an earlier [`input_offset`](Task::input_offset), for a message.
pub fn place_of(file: &Location, offset: u64, task: &Task) -> Result<String> {
    let length = task.storage().status(file)?.length;
    Ok(TextFile::new(file.clone(), length, task.config().get(ENCODING), task.config())?.place(task.storage(), offset))
}

/// The encoding with this WHATWG label, such as `gbk` or `latin1`.
pub fn encoding_named(label: &str) -> Result<&'static Encoding> {
    let label_bytes = if label.eq_ignore_ascii_case("latin-1") { b"latin1" } else { label.as_bytes() };
    Encoding::for_label_no_replacement(label_bytes).with_context(|| format!("`{label}` is not a known encoding"))
}

pub(super) struct Opened<'s> {
    pub lines: LineReader<'s>,
    /// How far into the stored bytes the reader is.
    pub position: Rc<Cell<u64>>,
    decoded: bool,
}

/// Reads up to `end` in one stream, and on from there in growing steps, since a split's last line runs past it.
struct Stretch<'s> {
    storage: &'s Storage,
    file: TextFile,
    stream: Box<dyn Read>,
    position: Rc<Cell<u64>>,
    end: u64,
    step: u64,
}

impl Read for Stretch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.position.get();
        if position == self.file.length || buffer.is_empty() {
            return Ok(0);
        }
        if position == self.end {
            (self.end, self.step) = ((position + self.step).min(self.file.length), self.step * 2);
            self.stream = self.storage.read(&self.file.location, position..self.end).map_err(io::Error::other)?;
        }
        match self.stream.read(buffer)? {
            0 => Err(io::Error::other("it became shorter while it was being read")),
            read => {
                self.position.set(position + read as u64);
                Ok(read)
            }
        }
    }
}
