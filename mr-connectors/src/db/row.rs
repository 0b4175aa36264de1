//! A row of a table, as a line of PostgreSQL's `COPY` text. So rows pass from a server to a file, and back, unparsed.

use std::borrow::Cow;

use mr_api::types::{Lend, ToText};
use mr_api::{Emit, Mapper, Result};

use crate::escapes::{escape, unescape};

pub(super) const NULL: &[u8] = b"\\N";

/// Fields with tabs between them, in which `\N` is NULL. The [`Kind`](super::Kind) of each says how it is spelt.
#[derive(Clone, Copy)]
pub struct Row<'r>(pub &'r [u8]);

impl Lend for Row<'static> {
    type Ref<'a> = Row<'a>;
}

impl ToText for Row<'static> {
    #[inline]
    fn write_text(row: &Row<'_>, out: &mut Vec<u8>) -> Result {
        // At the start of a file, readers would take it for a byte order mark.
        match row.0.strip_prefix("\u{feff}".as_bytes()) {
            Some(rest) => out.extend(b"\\357\\273\\277".iter().chain(rest)),
            None => out.extend_from_slice(row.0),
        }
        Ok(())
    }
}

impl<'r> Row<'r> {
    /// Each value, or `None` for NULL.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = Option<Cow<'r, [u8]>>> {
        self.0.split(|&byte| byte == b'\t').map(|field| (field != NULL).then(|| unescape(field)))
    }
}

/// Builds a [`Row`].
///
/// ```
/// let mut buffer = mr_connectors::db::RowBuffer::default();
/// assert_eq!(buffer.clear().push(Some(b"a\tb")).push(None).row().0, b"a\\tb\t\\N");
/// ```
#[derive(Default)]
pub struct RowBuffer(Vec<u8>);

impl RowBuffer {
    /// Starts the next row.
    #[inline]
    pub fn clear(&mut self) -> &mut RowBuffer {
        self.0.clear();
        self
    }

    /// Adds a value, or NULL.
    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) -> &mut RowBuffer {
        match value {
            Some(value) => escape(value, &mut self.0),
            None => self.0.extend(NULL),
        }
        self.0.push(b'\t');
        self
    }

    /// The row so far.
    #[inline]
    pub fn row(&self) -> Row<'_> {
        Row(self.0.split_last().map_or(&[], |(_, fields)| fields))
    }
}

/// The mapper that passes rows on as they are.
pub struct Unchanged;

impl Mapper for Unchanged {
    type In = Row<'static>;
    type Key = ();
    type Value = Row<'static>;

    #[inline]
    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<(), Row<'static>>) -> Result {
        out.emit((), row)
    }
}

/// The lines of a batch, each of which ends in LF.
#[inline]
pub(super) fn lines(batch: &[u8]) -> impl Iterator<Item = Row<'_>> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', batch).map(move |end| Row(&batch[std::mem::replace(&mut start, end + 1)..end]))
}

/// Appends binary data as a field spells it, before its escapes.
pub(super) fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(b"\\x");
    out.extend(hex::encode(bytes).as_bytes());
}
