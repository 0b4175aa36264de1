//! Fields as tab-separated text, with the escapes of Hive and of PostgreSQL's `COPY`.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use mr_api::input::{Time, excerpt};
use mr_api::{Context, Result, bail};
use parquet::basic::{ConvertedType, Type};
use parquet::schema::types::ColumnDescriptor;

use super::Field;

const ESCAPES: [(u8, u8); 4] = [(b'\\', b'\\'), (b'\t', b't'), (b'\n', b'n'), (b'\r', b'r')];
const EPOCH: Date = jiff::civil::date(1970, 1, 1);

/// Appends a field. Null is `\N`, times are in UTC, and tabs, line ends and backslashes are escaped.
pub fn write_text(field: &Field, out: &mut Vec<u8>) -> Result {
    let mut escape = |bytes: &[u8]| {
        for &byte in bytes {
            match ESCAPES.iter().find(|(plain, _)| *plain == byte) {
                Some(&(_, letter)) => out.extend([b'\\', letter]),
                None => out.push(byte),
            }
        }
    };
    let time = |since| DateTime::from(EPOCH).checked_add::<SignedDuration>(since).map(|time| time.strftime("%F %T%.f"));
    match field {
        Field::Null => out.extend(b"\\N"),
        Field::Str(text) => escape(text.as_bytes()),
        Field::Bytes(bytes) => escape(bytes.data()),
        Field::Float(number) => write!(out, "{number:?}")?,
        Field::Double(number) => write!(out, "{number:?}")?,
        Field::TimestampMillis(since) => write!(out, "{}", time(SignedDuration::from_millis(*since))?)?,
        Field::TimestampMicros(since) => write!(out, "{}", time(SignedDuration::from_micros(*since))?)?,
        other => escape(other.to_string().as_bytes()),
    }
    Ok(())
}

/// The reverse of [`write_text`].
pub(super) fn parse(bytes: &[u8], column: &ColumnDescriptor) -> Result<Field> {
    let parse = || {
        let text = || str::from_utf8(bytes).map(str::trim);
        let micros = || {
            Time::parse(bytes)
                .map(|time| time.instant())
                .map(|(seconds, nanos)| seconds * 1_000_000 + i64::from(nanos / 1000))
        };
        Ok(match (column.physical_type(), column.converted_type()) {
            _ if bytes == b"\\N" => Field::Null,
            (_, ConvertedType::DATE) => {
                Field::Date((text()?.parse::<Date>()? - EPOCH).total((jiff::Unit::Day, EPOCH))? as i32)
            }
            (_, ConvertedType::TIMESTAMP_MILLIS) => Field::TimestampMillis(micros()?.div_euclid(1000)),
            (_, ConvertedType::TIMESTAMP_MICROS) => Field::TimestampMicros(micros()?),
            (Type::BOOLEAN, _) => Field::Bool(text()?.to_ascii_lowercase().parse()?),
            (Type::INT32, _) => Field::Int(text()?.parse()?),
            (Type::INT64, _) => Field::Long(text()?.parse()?),
            (Type::FLOAT, _) => Field::Float(text()?.parse()?),
            (Type::DOUBLE, _) => Field::Double(text()?.parse()?),
            (Type::BYTE_ARRAY, ConvertedType::UTF8) => Field::Str(String::from_utf8(unescape(bytes))?),
            (Type::BYTE_ARRAY, _) => Field::Bytes(unescape(bytes).into()),
            (other, _) => bail!("{other} is not supported"),
        })
    };
    parse().with_context(|| format!("{} does not fit the column {}", excerpt(bytes), column.name()))
}

fn unescape(mut bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(bytes.len());
    while let [first, rest @ ..] = bytes {
        let escaped = ESCAPES.iter().find(|(_, letter)| *first == b'\\' && rest.first() == Some(letter));
        plain.push(escaped.map_or(*first, |(byte, _)| *byte));
        bytes = &rest[usize::from(escaped.is_some())..];
    }
    plain
}
