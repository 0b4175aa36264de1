//! Rows as Parquet, with their columns' types.
//!
//! Parquet has no infinite or zero dates. Infinity is the largest number of the type, as in DuckDB, and MySQL's zero
//! date is the day that its digits would count back to, which MySQL itself cannot hold.

use std::io::Write;
use std::sync::Arc;

use mr_api::input::{BadRow, excerpt};
use mr_api::{Context, Result, bail};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use super::calendar::{self, DAY};
use super::row::write_hex;
use super::{Column, Engine, Kind, Row, RowBuffer, Schema};
use crate::parquet::Field;

const ZERO_DATE: i128 = -719_560 * DAY;

/// The kind that a column is stored as. What Parquet's readers would not take is text.
fn stored_kind(column: &Column, schema: &Schema) -> Kind {
    match column.kind {
        Kind::Decimal(None | Some((39.., _))) | Kind::Bits(_) => Kind::Other,
        // MySQL's times are durations.
        Kind::Time if schema.engine != Some(Engine::Postgres) => Kind::Other,
        kind => kind,
    }
}

/// The Parquet columns for rows of `schema`.
pub fn columns(schema: &Schema) -> Vec<TypePtr> {
    let column = |column: &Column| {
        let kind = stored_kind(column, schema);
        let (precision, scale) = if let Kind::Decimal(Some((precision, scale))) = kind {
            (precision.into(), scale.into())
        } else {
            (-1, -1)
        };
        let (physical, logical) = match kind {
            Kind::Boolean => (Physical::BOOLEAN, None),
            Kind::Integer(..=32) => (Physical::INT32, None),
            Kind::Integer(_) => (Physical::INT64, None),
            Kind::Decimal(_) => (Physical::BYTE_ARRAY, Some(LogicalType::decimal(scale, precision))),
            Kind::Float => (Physical::FLOAT, None),
            Kind::Double => (Physical::DOUBLE, None),
            Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
            Kind::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
            Kind::Timestamp | Kind::Instant => {
                (Physical::INT64, Some(LogicalType::timestamp(kind == Kind::Instant, TimeUnit::MICROS)))
            }
            Kind::Binary => (Physical::BYTE_ARRAY, None),
            _ => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let column = Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
        Arc::new(
            column
                .with_logical_type(logical)
                .with_precision(precision)
                .with_scale(scale)
                .build()
                .expect("each kind has a valid type"),
        )
    };
    schema.columns.iter().map(column).collect()
}

/// Makes `fields` those of `row`.
pub fn to_fields(row: Row<'_>, schema: &Schema, fields: &mut Vec<Field>) -> Result {
    fields.clear();
    for (value, column) in row.fields().zip(&schema.columns) {
        let field = |value: &[u8]| {
            to_field(value, stored_kind(column, schema)).map_err(|_| {
                BadRow::new(format!("Parquet cannot hold {} in the column {}", excerpt(value), column.name))
                    .likely("its type has no such value; --format tsv holds them all")
            })
        };
        fields.push(value.as_deref().map_or(Ok(Field::Null), field)?);
    }
    Ok(())
}

fn to_field(value: &[u8], kind: Kind) -> Result<Field> {
    let text = || str::from_utf8(value);
    let since = |unit: i128, infinity: i128| match value {
        b"infinity" => Ok(infinity),
        b"-infinity" => Ok(-infinity),
        b"0000-00-00" | b"0000-00-00 00:00:00" | b"0000-00-00 00:00:00+00" => Ok(ZERO_DATE / unit),
        _ => calendar::parse(value).map(|micros| micros / unit).context("no such day"),
    };
    Ok(match kind {
        Kind::Boolean => Field::Bool(value == b"t"),
        Kind::Integer(..=32) => Field::Int(text()?.parse()?),
        Kind::Integer(_) => Field::Long(text()?.parse()?),
        Kind::Decimal(Some((precision, scale))) => {
            crate::parquet::text::decimal(text()?, precision.into(), scale.into())?
        }
        Kind::Float => Field::Float(text()?.parse()?),
        Kind::Double => Field::Double(text()?.parse()?),
        Kind::Date => Field::Date(since(DAY, i32::MAX.into())?.try_into()?),
        Kind::Time => Field::TimeMicros(calendar::parse_clock(text()?).context("no such time")?.try_into()?),
        Kind::Timestamp | Kind::Instant => Field::TimestampMicros(since(1, i64::MAX.into())?.try_into()?),
        Kind::Binary => Field::Bytes(kind.bytes(value)?.into_owned().into()),
        _ => Field::Str(text()?.into()),
    })
}

/// The column for one that any program wrote.
pub fn column_of(stored: &Type) -> Result<Column> {
    let about = stored.get_basic_info();
    if !stored.is_primitive() || about.repetition() == Repetition::REPEATED {
        bail!("the Parquet column {} is nested; leave it out with --columns", stored.name());
    }
    let kind = match (about.logical_type_ref(), about.converted_type(), stored.get_physical_type()) {
        (Some(LogicalType::Timestamp(time)), ..) if time.is_adjusted_to_u_t_c => Kind::Instant,
        (Some(LogicalType::Timestamp(_)), ..) => Kind::Timestamp,
        (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS, _) | (.., Physical::INT96) => {
            Kind::Instant
        }
        (_, ConvertedType::DECIMAL, _) => {
            Kind::Decimal(Some((stored.get_precision() as u16, stored.get_scale() as u16)))
        }
        (_, ConvertedType::DATE, _) => Kind::Date,
        (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS, _) | (Some(LogicalType::Time(_)), ..) => {
            Kind::Time
        }
        (_, ConvertedType::UINT_64, _) => Kind::Decimal(Some((20, 0))),
        (_, ConvertedType::UINT_32, _) | (.., Physical::INT64) => Kind::Integer(64),
        (Some(LogicalType::Uuid), ..) => Kind::Other,
        (_, ConvertedType::JSON, _) => Kind::Json,
        (_, ConvertedType::UTF8 | ConvertedType::ENUM, _) => Kind::Text(None),
        (.., Physical::BOOLEAN) => Kind::Boolean,
        (.., Physical::INT32) => Kind::Integer(32),
        (.., Physical::FLOAT) | (Some(LogicalType::Float16), ..) => Kind::Float,
        (.., Physical::DOUBLE) => Kind::Double,
        _ => Kind::Binary,
    };
    Ok(Column::new(stored.name(), kind))
}

/// Makes `row` the one that `fields` stand for.
pub fn from_fields(fields: &[(String, Field)], schema: &Schema, row: &mut RowBuffer, spare: &mut Vec<u8>) -> Result {
    row.clear();
    for ((_, field), column) in fields.iter().zip(&schema.columns) {
        spare.clear();
        let mut time = |micros: i128| match column.kind {
            Kind::Time => {
                let seconds = (micros / 1_000_000) as u32;
                calendar::write_clock(
                    [seconds / 3600, seconds / 60 % 60, seconds % 60],
                    (micros % 1_000_000) as u32,
                    spare,
                );
                Ok(())
            }
            kind if micros == ZERO_DATE && schema.engine != Some(Engine::Postgres) => {
                Ok(write!(spare, "0000-00-00{}", if kind == Kind::Date { "" } else { " 00:00:00" })?)
            }
            kind => calendar::write(micros, kind, spare),
        };
        match *field {
            Field::Date(i32::MAX) | Field::TimestampMicros(i64::MAX) => spare.extend(b"infinity"),
            Field::Date(-0x7fff_ffff) | Field::TimestampMicros(-0x7fff_ffff_ffff_ffff) => spare.extend(b"-infinity"),
            Field::Date(days) => time(i128::from(days) * DAY)?,
            Field::TimeMillis(millis) => time(i128::from(millis) * 1000)?,
            Field::TimestampMillis(millis) => time(i128::from(millis) * 1000)?,
            Field::TimeMicros(micros) | Field::TimestampMicros(micros) => time(micros.into())?,
            Field::Long(nanos) if matches!(column.kind, Kind::Time | Kind::Timestamp | Kind::Instant) => {
                time(nanos.div_euclid(1000).into())?
            }
            Field::Bool(flag) => spare.push(if flag { b't' } else { b'f' }),
            Field::Bytes(ref uuid) if column.kind == Kind::Other && uuid.len() == 16 => {
                spare.extend(
                    [0..4, 4..6, 6..8, 8..10, 10..16]
                        .map(|group| hex::encode(&uuid.data()[group]))
                        .join("-")
                        .as_bytes(),
                );
            }
            Field::Bytes(ref bytes) => write_hex(bytes.data(), spare),
            Field::Str(ref text) => spare.extend(text.as_bytes()),
            Field::Decimal(_) => spare.extend(field.to_string().trim_end_matches('.').as_bytes()),
            _ => crate::parquet::write_text(field, spare)?,
        }
        row.push((*field != Field::Null).then_some(spare));
    }
    Ok(())
}
