//! Cuts a stream into lines, or into rows whose quoted fields may hold line ends.

use std::io::{ErrorKind, Read};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::MAX_LINE;
use super::fields::Quotes;
use crate::Result;

/// Small enough to stay in cache between the read and the mapper.
const BUFFER_BYTES: u64 = 128 << 10;
/// A file that starts with this much free of LF may end its lines in CR alone.
const HEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Syntax {
    pub lone_cr_ends_lines: bool,
    /// The separator, if it is one that quotes protect.
    pub quoting_separator: Option<u8>,
    /// What ends a record in place of line ends, and its length.
    pub delimiter: Option<([u8; 32], u8)>,
    pub max_line: usize,
}

pub(super) struct Line<'l> {
    /// Where it starts in the file's text.
    pub offset: u64,
    /// Without its line end.
    pub bytes: &'l [u8],
    /// It opens a quote that nothing properly closes, so it stands alone.
    pub unclosed: bool,
}

pub(super) struct LineReader<'s> {
    stream: Box<dyn Read + 's>,
    pub syntax: Syntax,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read and not yet passed.
    start: usize,
    filled: usize,
    /// Where `buffer` starts in the text.
    base: u64,
    ended: bool,
}

impl<'s> LineReader<'s> {
    pub fn new(stream: Box<dyn Read + 's>, syntax: Syntax, offset: u64, size_hint: u64) -> LineReader<'s> {
        let buffer = vec![0; size_hint.saturating_add(1).clamp(1 << 10, BUFFER_BYTES) as usize];
        LineReader { stream, syntax, buffer, start: 0, filled: 0, base: offset, ended: false }
    }

    /// Where the next line starts.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        let (mut length, mut next) =
            if self.syntax.delimiter.is_some() { self.record_end()? } else { self.line_end(0)? };
        if next == 0 {
            return Ok(None);
        }
        let mut unclosed = false;
        if let Some(separator) = self.syntax.quoting_separator
            && let Quotes::Open = Quotes::after(&self.unread()[..length], separator, Quotes::Closed)
        {
            match self.quoted_end(next, separator).context("a quote is opened and not closed")? {
                Some(end) => (length, next) = end,
                None => unclosed = true,
            }
        }
        if length > self.syntax.max_line {
            self.too_long()?;
        }
        let line = Line { offset: self.offset(), bytes: &self.buffer[self.start..][..length], unclosed };
        self.start += next;
        Ok(Some(line))
    }

    /// Passes the rest of a line that began before the reader did, giving up at `limit`.
    pub fn skip_line(&mut self, limit: u64) -> Result {
        while self.find_end(self.unread()).is_none() && !self.ended && self.offset() < limit {
            self.start = self.filled;
            self.fill()?;
        }
        if self.offset() < limit {
            self.start += self.line_end(0)?.1;
        }
        Ok(())
    }

    /// Settles whether a lone CR ends this file's lines, and returns its first whole lines without passing them.
    pub fn head(&mut self) -> Result<&[u8]> {
        while self.unread().len() < HEAD_BYTES && !self.ended {
            self.fill()?;
        }
        self.syntax.lone_cr_ends_lines = !self.unread().iter().take(HEAD_BYTES).any(|&byte| byte == b'\n');
        let mut end = 0;
        for lines in 0.. {
            let enough = (end >= HEAD_BYTES && lines >= 16) || (end >= 1 << 22 && lines >= 4);
            if enough || (self.ended && end == self.unread().len()) {
                break;
            }
            end = self.line_end(end)?.1;
        }
        Ok(&self.unread()[..end])
    }

    #[inline(always)]
    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }

    #[inline(always)]
    fn find_end(&self, bytes: &[u8]) -> Option<usize> {
        if self.syntax.lone_cr_ends_lines { memchr::memchr2(b'\n', b'\r', bytes) } else { memchr::memchr(b'\n', bytes) }
    }

    /// Where the line that starts `from` bytes into the unread text ends, without its line end and with it.
    #[inline(always)]
    fn line_end(&mut self, from: usize) -> Result<(usize, usize)> {
        let mut searched = from;
        loop {
            let unread = self.unread();
            match self.find_end(&unread[searched..]).map(|found| searched + found) {
                Some(at) if unread[at] == b'\n' => {
                    return Ok((at - usize::from(at > from && unread[at - 1] == b'\r'), at + 1));
                }
                Some(at) if at + 1 < unread.len() || self.ended => {
                    return Ok((at, at + 1 + usize::from(unread.get(at + 1) == Some(&b'\n'))));
                }
                Some(at) => searched = at,
                None if self.ended => return Ok((unread.len(), unread.len())),
                None => searched = unread.len(),
            }
            if searched - from > self.syntax.max_line + 1 {
                self.too_long()?;
            }
            self.fill()?;
        }
    }

    /// As `line_end`, for a delimiter of the user's own.
    #[inline(never)]
    fn record_end(&mut self) -> Result<(usize, usize)> {
        let ((bytes, length), mut searched) = (self.syntax.delimiter.unwrap_or_default(), 0);
        let delimiter = &bytes[..length.into()];
        loop {
            match memchr::memmem::find(&self.unread()[searched..], delimiter) {
                Some(at) => return Ok((searched + at, searched + at + delimiter.len())),
                None if self.ended => return Ok((self.unread().len(), self.unread().len())),
                None if searched > self.syntax.max_line => self.too_long()?,
                None => searched = self.unread().len().saturating_sub(delimiter.len()),
            }
            self.fill()?;
        }
    }

    /// Where the row ends whose first line left a quote open, unless that quote was a stray one.
    #[cold]
    fn quoted_end(&mut self, mut from: usize, separator: u8) -> Result<Option<(usize, usize)>> {
        loop {
            let (length, next) = self.line_end(from)?;
            match Quotes::after(&self.unread()[from..length], separator, Quotes::Open) {
                Quotes::Closed => return Ok(Some((length, next))),
                Quotes::Open if length > self.syntax.max_line => self.too_long()?,
                Quotes::Open if next > from => from = next,
                Quotes::Open | Quotes::Stray => return Ok(None),
            }
        }
    }

    #[cold]
    fn too_long(&self) -> Result {
        let (offset, limit) = (self.offset(), self.syntax.max_line);
        bail!("the line at byte {offset} is longer than the limit of {limit} bytes; -D {MAX_LINE}=BYTES changes it")
    }

    #[inline(never)]
    fn fill(&mut self) -> Result {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            (self.base, self.filled, self.start) = (self.offset(), self.filled - self.start, 0);
        }
        if self.filled == self.buffer.len() {
            self.buffer.resize(self.filled + self.filled.min(1 << 20), 0);
        }
        let read = match self.stream.read(&mut self.buffer[self.filled..]) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(error)
                    .context(format!("it is cut short after {} bytes of text", self.base + self.filled as u64));
            }
            read => read.with_context(|| format!("at byte {}", self.base + self.filled as u64))?,
        };
        self.filled += read;
        self.ended = read == 0;
        Ok(())
    }
}
