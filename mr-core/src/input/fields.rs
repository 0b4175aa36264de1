//! Fields within a row. Quotes follow RFC 4180: one opens only at the start of a field, and is doubled within one.

use std::borrow::Cow;
use std::ops::Range;

use crate::scan::positions;

/// The separators that are tried, in order.
pub(super) const SEPARATORS: [u8; 5] = *b"\t\x01,;|";

/// A separator, for a message.
pub fn separator_name(separator: u8) -> String {
    if separator == b'\t' { "tab".into() } else { format!("`{}`", separator.escape_ascii()).replace("\\'", "'") }
}

/// The separator, if quotes protect it.
pub(super) fn quoting(separator: u8) -> Option<u8> {
    b",;|".contains(&separator).then_some(separator)
}

/// Where a stretch of text leaves off.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    Closed,
    Open,
    /// The quote that was open at its start closed in the middle of a field.
    Stray,
}

impl Quotes {
    #[inline]
    pub fn after(line: &[u8], separator: u8, before: Quotes) -> Quotes {
        if memchr::memchr(b'"', line).is_none() { before } else { walk(line, separator, before, |_| true) }
    }
}

/// Calls `each` with the position of every separator outside quotes, while it returns true.
#[inline]
fn walk(line: &[u8], separator: u8, before: Quotes, mut each: impl FnMut(usize) -> bool) -> Quotes {
    let is_padding = |byte: &u8| matches!(byte, b' ' | b'\t');
    let mut marks = positions(line, [separator, b'"']);
    let (mut open, mut carried, mut field_start) = (before == Quotes::Open, before == Quotes::Open, 0);
    while let Some(at) = marks.next() {
        match (line[at] == separator, open) {
            (true, true) => {}
            (true, false) if each(at) => field_start = at + 1,
            (true, false) => break,
            (false, false) => open = line[field_start..at].iter().rev().all(is_padding),
            (false, true) if line.get(at + 1) == Some(&b'"') => drop(marks.next()),
            (false, true) => {
                let follower = line[at + 1..].iter().find(|byte| !is_padding(byte));
                if std::mem::take(&mut carried) && follower.is_some_and(|&byte| byte != separator) {
                    return Quotes::Stray;
                }
                open = false;
            }
        }
    }
    if open { Quotes::Open } else { Quotes::Closed }
}

/// Fills `ends` with where each of the row's first fields ends, and returns how many it has room for and found.
#[inline(always)]
pub(super) fn find_ends(row: &[u8], separator: u8, ends: &mut [usize]) -> usize {
    let mut found = 0;
    let mut note = |at: usize| {
        ends[found] = at;
        found += 1;
        found < ends.len()
    };
    if quoting(separator).is_some() {
        walk(row, separator, Quotes::Closed, note);
    } else {
        for at in positions(row, [separator]) {
            if !note(at) {
                break;
            }
        }
    }
    if found < ends.len() {
        ends[found] = row.len();
        found += 1;
    }
    found
}

/// Where the value of field `index` lies, without the spaces and quotes around it.
#[inline(always)]
pub(super) fn value_span(row: &[u8], ends: &[usize], index: usize) -> Range<usize> {
    let span = if index == 0 { 0 } else { ends[index - 1] + 1 }..ends[index];
    match row[span.clone()] {
        [first, .., last] if first > b'\'' && last > b' ' => span,
        _ => unwrap(row, span),
    }
}

#[inline]
fn unwrap(row: &[u8], span: Range<usize>) -> Range<usize> {
    let trim = |span: Range<usize>| {
        let start = span.end - row[span.clone()].trim_ascii_start().len();
        start..start + row[start..span.end].trim_ascii_end().len()
    };
    let span = trim(span);
    match row[span.clone()] {
        [b'"', .., b'"'] | [b'\'', .., b'\''] => trim(span.start + 1..span.end - 1),
        _ => span,
    }
}

/// One field, exactly.
pub struct Field<'r> {
    /// Its text, without the quotes that protected it.
    pub text: Cow<'r, [u8]>,
    /// Whether it had any.
    pub is_quoted: bool,
}

impl Field<'_> {
    #[inline]
    pub(super) fn new(written: &[u8]) -> Field<'_> {
        let bare = Field { text: written.into(), is_quoted: false };
        let [b'"', inner @ .., b'"'] = written.trim_ascii() else { return bare };
        if !inner.contains(&b'"') {
            return Field { text: inner.into(), is_quoted: true };
        }
        let (mut text, mut rest) = (Vec::new(), inner.iter().copied());
        while let Some(byte) = rest.next() {
            // Then the outer quotes are not a pair, as in `"a" and "b"`.
            if byte == b'"' && rest.next() != Some(b'"') {
                return bare;
            }
            text.push(byte);
        }
        Field { text: text.into(), is_quoted: true }
    }
}

/// Calls `each` with every field of a comma-separated row.
pub fn csv_fields(row: &[u8], mut each: impl FnMut(Field<'_>)) {
    let mut start = 0;
    walk(row, b',', Quotes::Closed, |end| {
        each(Field::new(&row[std::mem::replace(&mut start, end + 1)..end]));
        true
    });
    each(Field::new(&row[start..]));
}

/// Whether a row holds nothing but white space, separators and empty quotes.
#[inline(always)]
pub(super) fn is_blank(row: &[u8]) -> bool {
    row.iter().all(|byte| byte.is_ascii_whitespace() || SEPARATORS.contains(byte) || *byte == b'"')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(row: &str, separator: u8) -> Vec<&str> {
        let mut ends = [0; 9];
        let found = find_ends(row.as_bytes(), separator, &mut ends);
        (0..found).map(|index| &row[value_span(row.as_bytes(), &ends, index)]).collect()
    }

    #[test]
    fn quotes_protect_only_the_separators_of_csv() {
        assert_eq!(values(r#",a, "b,""c""," ,5" disk, x ,"#, b','), ["", "a", r#"b,""c"","#, "5\" disk", "x", ""]);
        assert_eq!(values("\"a\tb\"\t \"c\" ", b'\t'), ["\"a", "b\"", "c"]);
        assert!(Quotes::after(b"a,\"b\"\"", b',', Quotes::Closed) == Quotes::Open);
        assert!(Quotes::after(b"b\" ,c", b',', Quotes::Open) == Quotes::Closed);
        assert!(Quotes::after(b"2,\"b\",c", b',', Quotes::Open) == Quotes::Stray);
    }
}
