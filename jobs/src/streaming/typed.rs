//! Typed bytes: a code, and then a value that may hold others.

use mr_api::formats::Class;
use mr_api::{Context, Result, bail, ensure};

use super::Datum;

const MAX_DEPTH: usize = 100;
const VECTOR: u8 = 8;
const LIST: u8 = 9;
const MAP: u8 = 10;
const END_OF_LIST: u8 = 255;

/// The class of the values with this code, and their length if it is fixed.
fn scalar(code: u8) -> Option<(Class, Option<usize>)> {
    Some(match code {
        0 | 50..=200 => (Class::Bytes, None),
        1 => (Class::Byte, Some(1)),
        2 => (Class::Boolean, Some(1)),
        3 => (Class::Int, Some(4)),
        4 => (Class::Long, Some(8)),
        5 => (Class::Float, Some(4)),
        6 => (Class::Double, Some(8)),
        7 => (Class::Text, None),
        _ => return None,
    })
}

/// Takes a length off the front of `bytes`, if all of it is there.
pub fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
}

/// Takes one value off the front of `bytes`, and adds it to `text` as Java prints it. Returns whether all of it was there.
pub fn take(bytes: &mut &[u8], text: &mut Option<&mut Vec<u8>>, depth: usize) -> Result<bool> {
    ensure!(depth < MAX_DEPTH, "typed bytes nest more than {MAX_DEPTH} deep");
    let Some(&code) = bytes.split_off_first() else { return Ok(false) };
    if let Some((class, length)) = scalar(code) {
        let Some(content) = length.or_else(|| take_length(bytes)).and_then(|length| bytes.split_off(..length)) else {
            return Ok(false);
        };
        return text.as_mut().map_or(Ok(()), |text| class.write_text(content, text)).map(|()| true);
    }
    let (count, [open, between, close]) = match code {
        VECTOR => (take_length(bytes), ["[", ", ", "]"]),
        LIST => (Some(usize::MAX), ["[", ", ", "]"]),
        MAP => (take_length(bytes).map(|pairs| 2 * pairs), ["{", "=", "}"]),
        _ => bail!("{code} is not a code of typed bytes"),
    };
    let Some(count) = count else { return Ok(false) };
    print(text, open);
    for index in 0..count {
        if code == LIST && bytes.first() == Some(&END_OF_LIST) {
            *bytes = &bytes[1..];
            break;
        }
        if index > 0 {
            print(text, if index % 2 == 1 { between } else { ", " });
        }
        if !take(bytes, text, depth + 1)? {
            return Ok(false);
        }
    }
    print(text, close);
    Ok(true)
}

fn print(text: &mut Option<&mut Vec<u8>>, mark: &str) {
    text.iter_mut().for_each(|text| text.extend(mark.bytes()));
}

/// Appends any datum as typed bytes.
pub fn write((class, content): Datum<'_>, out: &mut Vec<u8>) -> Result {
    match class {
        Class::TypedBytes => out.extend_from_slice(content),
        Class::Text | Class::Bytes | Class::Null => {
            out.push(if class == Class::Text { 7 } else { 0 });
            Class::Bytes.serialise(content, out);
        }
        Class::Short | Class::VInt => {
            out.extend([3].into_iter().chain(i32::try_from(class.integer(content)?)?.to_be_bytes()))
        }
        Class::VLong => out.extend([4].into_iter().chain(class.integer(content)?.to_be_bytes())),
        _ => {
            out.extend((1..7).find(|&code| scalar(code).is_some_and(|(known, _)| known == class)).iter().chain(content))
        }
    }
    Ok(())
}

/// Appends any datum as text.
#[inline(always)]
pub fn write_text((class, mut content): Datum<'_>, out: &mut Vec<u8>) -> Result {
    match class {
        Class::TypedBytes => take(&mut content, &mut Some(out), 0)?.then_some(()).context("typed bytes are cut short"),
        _ => class.write_text(content, out),
    }
}

/// The pair as text, which is kept in `texts`.
pub fn as_text<'t>(pair: [Datum<'_>; 2], texts: &'t mut [Vec<u8>; 2]) -> Result<[Datum<'t>; 2]> {
    for (side, text) in pair.into_iter().zip(&mut *texts) {
        text.clear();
        write_text(side, text)?;
    }
    Ok(texts.each_ref().map(|text| (Class::Text, &text[..])))
}
