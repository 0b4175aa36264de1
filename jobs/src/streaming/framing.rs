//! How pairs lie in a command's pipes.

use mr_api::formats::Class;
use mr_api::prelude::*;
use mr_api::{Config, bail};

use super::{Datum, typed};

/// How a command reads, and how it writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pipes {
    pub input: Framing,
    pub output: Framing,
}

impl Pipes {
    /// Those of the `stage` that properties name: `map` or `reduce`.
    pub fn of(config: &Config, stage: &str) -> Result<Pipes> {
        Ok(Pipes { input: Framing::of(config, stage, "input")?, output: Framing::of(config, stage, "output")? })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Framing {
    /// With the separator, and how many fields a key has.
    Text(Vec<u8>, usize),
    KeyOnly,
    Raw,
    Typed,
}

impl Framing {
    fn of(config: &Config, stage: &str, direction: &str) -> Result<Framing> {
        let separator =
            config.get_exact(&format!("stream.{stage}.{direction}.field.separator")).filter(|text| !text.is_empty());
        let fields = config.parse(&format!("stream.num.{stage}.output.key.fields"))?.unwrap_or(1).max(1);
        Ok(match &*config.get(&format!("stream.{stage}.{direction}")).unwrap_or("text".into()).to_ascii_lowercase() {
            "text" => Framing::Text(separator.unwrap_or("\t".into()).into(), fields),
            "keyonlytext" => Framing::KeyOnly,
            "rawbytes" => Framing::Raw,
            "typedbytes" => Framing::Typed,
            other => bail!("{other} is not text, keyonlytext, rawbytes or typedbytes"),
        })
    }

    pub fn class(&self) -> Class {
        match self {
            Framing::Text(..) | Framing::KeyOnly => Class::Text,
            Framing::Raw => Class::Bytes,
            Framing::Typed => Class::TypedBytes,
        }
    }

    #[inline(always)]
    pub fn write(&self, key: Option<Datum<'_>>, value: Datum<'_>, out: &mut Vec<u8>) -> Result {
        match (self, key) {
            (Framing::Raw, _) => {
                key.into_iter().chain([value]).for_each(|(_, content)| Class::Bytes.serialise(content, out))
            }
            (Framing::Typed, _) => key.into_iter().chain([value]).try_for_each(|side| typed::write(side, out))?,
            (Framing::Text(separator, _), Some(key)) => {
                typed::write_text(key, out).map(|()| append(separator, out))?;
                typed::write_text(value, out).map(|()| out.push(b'\n'))?;
            }
            (_, key) => typed::write_text(key.unwrap_or(value), out).map(|()| out.push(b'\n'))?,
        }
        Ok(())
    }

    /// Takes a pair off the front of `bytes`, if all of one is there.
    #[inline(always)]
    pub fn take<'b>(&self, bytes: &mut &'b [u8], has_ended: bool) -> Result<Option<[Datum<'b>; 2]>> {
        let mut rest = *bytes;
        let pair = match self {
            Framing::Text(separator, fields) => {
                let Some(line) = take_line(&mut rest, has_ended) else { return Ok(None) };
                let at = nth_separator(line, separator, fields - 1).unwrap_or(line.len());
                Some([(Class::Text, &line[..at]), (Class::Text, line.get(at + separator.len()..).unwrap_or_default())])
            }
            Framing::KeyOnly => take_line(&mut rest, has_ended).map(|line| [(Class::Text, line), (Class::Null, &[])]),
            Framing::Raw => {
                let mut side = || {
                    typed::take_length(&mut rest)
                        .and_then(|length| rest.split_off(..length))
                        .map(|side| (Class::Bytes, side))
                };
                side().and_then(|key| Some([key, side()?]))
            }
            Framing::Typed => {
                let mut side = || {
                    let start = rest;
                    anyhow::Ok(
                        typed::take(&mut rest, &mut None, 0)?
                            .then(|| (Class::TypedBytes, &start[..start.len() - rest.len()])),
                    )
                };
                side()?.map(|key| side().map(|value| Some([key, value?]))).transpose()?.flatten()
            }
        };
        Ok(pair.inspect(|_| *bytes = rest))
    }
}

#[inline(always)]
pub fn take_line<'b>(bytes: &mut &'b [u8], has_ended: bool) -> Option<&'b [u8]> {
    let (end, length) = match memchr::memchr2(b'\n', b'\r', bytes) {
        Some(at) if bytes[at] == b'\n' => (at, 1),
        Some(at) if has_ended || at + 1 < bytes.len() => (at, 1 + usize::from(bytes.get(at + 1) == Some(&b'\n'))),
        None if has_ended && !bytes.is_empty() => (bytes.len(), 0),
        _ => return None,
    };
    bytes.split_off(..end + length).map(|line| &line[..end])
}

/// Where `text` has `separator` after `before` others. Keys are short, so setting up a better search would not pay.
#[inline(always)]
pub fn nth_separator(text: &[u8], separator: &[u8], mut before: usize) -> Option<usize> {
    let mut free_from = 0;
    for at in mr_api::positions(text, [separator[0]]) {
        if separator.len() == 1 || (at >= free_from && text[at..].starts_with(separator)) {
            let Some(fewer) = before.checked_sub(1) else { return Some(at) };
            (before, free_from) = (fewer, at + separator.len());
        }
    }
    None
}

/// Appends a separator, without a call to `memcpy` for the usual one byte.
#[inline(always)]
pub fn append(separator: &[u8], out: &mut Vec<u8>) {
    match separator {
        &[byte] => out.push(byte),
        _ => out.extend_from_slice(separator),
    }
}

#[test]
fn separators_do_not_overlap() {
    assert_eq!([0, 1, 2].map(|before| nth_separator(b"a:::b:c::", b"::", before)), [Some(1), Some(7), None]);
}
