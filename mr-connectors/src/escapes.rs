//! The backslash escapes of PostgreSQL's `COPY` text.

use std::borrow::Cow;

/// Appends `bytes`, with tabs, line ends and backslashes escaped.
#[inline]
pub fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    // Without a way out of the loop, it compiles to vector instructions.
    if !bytes.iter().fold(false, |found, &byte| found | (byte <= b'\r') | (byte == b'\\')) {
        return out.extend_from_slice(bytes);
    }
    for &byte in bytes {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}

/// The reverse, and of the other escapes that PostgreSQL writes. An unknown one stays as it is.
#[inline]
pub fn unescape(mut bytes: &[u8]) -> Cow<'_, [u8]> {
    if !bytes.contains(&b'\\') {
        return bytes.into();
    }
    let mut plain = Vec::with_capacity(bytes.len());
    while let Some(&first) = bytes.first() {
        let (byte, length) = match *bytes {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', letter, ..] => b"btnvfr"
                .iter()
                .position(|&known| known == letter)
                .map_or((first, 1 + usize::from(letter == b'\\')), |nth| (8 + nth as u8, 2)),
            _ => (first, 1),
        };
        plain.push(byte);
        bytes = &bytes[length..];
    }
    plain.into()
}
