//! Fields as tab-separated text, with the escapes of Hive and of PostgreSQL's `COPY`.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use mr_api::input::{Time, excerpt};
use mr_api::{Context, Result, bail, ensure};
use parquet::basic::{ConvertedType, Type};
use parquet::data_type::Decimal;
use parquet::schema::types::ColumnDescriptor;

use super::Field;
use crate::escapes::{escape, unescape};

const EPOCH: Date = jiff::civil::date(1970, 1, 1);

/// Appends a field. Null is `\N`, times are in UTC, and tabs, line ends and backslashes are escaped.
pub fn write_text(field: &Field, out: &mut Vec<u8>) -> Result {
    let time = |since| DateTime::from(EPOCH).checked_add::<SignedDuration>(since).map(|time| time.strftime("%F %T%.f"));
    match field {
        Field::Null => out.extend(b"\\N"),
        Field::Str(text) => escape(text.as_bytes(), out),
        Field::Bytes(bytes) => escape(bytes.data(), out),
        Field::Float(number) => write!(out, "{number:?}")?,
        Field::Double(number) => write!(out, "{number:?}")?,
        Field::TimestampMillis(since) => write!(out, "{}", time(SignedDuration::from_millis(*since))?)?,
        Field::TimestampMicros(since) => write!(out, "{}", time(SignedDuration::from_micros(*since))?)?,
        other => escape(other.to_string().as_bytes(), out),
    }
    Ok(())
}

/// Digits, with at most `scale` after the point.
pub(crate) fn decimal(text: &str, precision: i32, scale: i32) -> Result<Field> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let units: i128 = format!("{whole}{fraction:0<width$}", width = scale as usize).parse()?;
    let digits = units.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
    ensure!(fraction.len() <= scale as usize && digits <= precision as u32, "it has too many digits");
    let bytes = units.to_be_bytes();
    let padding = (units.leading_zeros().max(units.leading_ones()) - 1) as usize / 8;
    Ok(Field::Decimal(Decimal::from_bytes(bytes[padding..].to_vec().into(), precision, scale)))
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
            (_, ConvertedType::DECIMAL) => decimal(text()?, column.type_precision(), column.type_scale())?,
            (Type::BOOLEAN, _) => Field::Bool(text()?.to_ascii_lowercase().parse()?),
            (Type::INT32, _) => Field::Int(text()?.parse()?),
            (Type::INT64, _) => Field::Long(text()?.parse()?),
            (Type::FLOAT, _) => Field::Float(text()?.parse()?),
            (Type::DOUBLE, _) => Field::Double(text()?.parse()?),
            (Type::BYTE_ARRAY, ConvertedType::UTF8) => Field::Str(String::from_utf8(unescape(bytes).into())?),
            (Type::BYTE_ARRAY, _) => Field::Bytes(unescape(bytes).into_owned().into()),
            (other, _) => bail!("{other} is not supported"),
        })
    };
    parse().with_context(|| format!("{} does not fit the column {}", excerpt(bytes), column.name()))
}
