//! A record in a buffer: two 16-bit lengths, the key, and the value. If either is long, the lengths are all ones, and
//! two of 32 bits follow them.

use anyhow::ensure;

use crate::Result;
use crate::scan::{first_sixteen, prefetch};

const SHORT_HEADER: usize = 4;
const LONG_HEADER: usize = 12;
const MAX_RECORD: usize = 1 << 30;

/// Where one record lies in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub key_start: u32,
    pub key_length: u32,
    pub value_length: u32,
}

impl Span {
    /// The record whose header is at `start`.
    #[inline]
    pub fn at(bytes: &[u8], start: usize) -> Span {
        let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"));
        match word(start) {
            u32::MAX => Span {
                key_start: (start + LONG_HEADER) as u32,
                key_length: word(start + 4),
                value_length: word(start + 8),
            },
            lengths => Span {
                key_start: (start + SHORT_HEADER) as u32,
                key_length: lengths & 0xffff,
                value_length: lengths >> 16,
            },
        }
    }

    #[inline]
    pub fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.key_start as usize..][..self.key_length as usize]
    }

    #[inline]
    pub fn value(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.end() - self.value_length as usize..self.end()]
    }

    #[inline]
    pub fn end(self) -> usize {
        self.key_start as usize + self.key_length as usize + self.value_length as usize
    }
}

/// The records in `bytes`, as far as they are in key order.
#[inline(always)]
pub(super) fn in_order(bytes: &[u8]) -> impl Iterator<Item = Span> {
    let mut before = Span { key_start: 0, key_length: 0, value_length: 0 };
    std::iter::from_fn(move || {
        let span = (before.end() < bytes.len()).then(|| Span::at(bytes, before.end()))?;
        prefetch(bytes.as_ptr().wrapping_add(span.end() + 1024));
        let [a, b] = [std::mem::replace(&mut before, span), span].map(|span| span.key(bytes));
        first_sixteen(a).cmp(&first_sixteen(b)).then_with(|| a.cmp(b)).is_le().then_some(span)
    })
}

pub(super) fn are_in_order(bytes: &[u8]) -> bool {
    in_order(bytes).last().map_or(0, Span::end) == bytes.len()
}

/// Appends a record whose key is `salt` and then `key`.
#[inline(always)]
pub(super) fn append<const SALT: usize>(
    out: &mut Vec<u8>,
    salt: [u8; SALT],
    key: &[u8],
    write_value: impl FnOnce(&mut Vec<u8>) -> Result,
) -> Result {
    let start = out.len();
    out.extend_from_slice(&[0; SHORT_HEADER]);
    out.extend_from_slice(&salt);
    out.extend_from_slice(key);
    let value_start = out.len();
    write_value(out).inspect_err(|_| out.truncate(start))?;
    let (key_length, value_length) = (SALT + key.len(), out.len() - value_start);
    if key_length.max(value_length) >= 0xffff {
        return widen_header(out, start, key_length, value_length);
    }
    out[start..start + SHORT_HEADER].copy_from_slice(&((key_length | value_length << 16) as u32).to_le_bytes());
    Ok(())
}

#[cold]
fn widen_header(out: &mut Vec<u8>, start: usize, key_length: usize, value_length: usize) -> Result {
    let length = key_length + value_length;
    if length > MAX_RECORD {
        out.truncate(start);
    }
    ensure!(length <= MAX_RECORD, "a record of {length} bytes is over the limit of 1 GiB");
    let header = [u32::MAX, key_length as u32, value_length as u32].map(u32::to_le_bytes);
    out.splice(start..start + SHORT_HEADER, header.into_iter().flatten());
    Ok(())
}
