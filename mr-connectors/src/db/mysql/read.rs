//! MySQL's values, as fields.

use std::io::Write;

use mr_api::{Result, bail};
use mysql::Value;
use mysql::consts::ColumnFlags;
use mysql::consts::ColumnType::*;

use crate::db::row::{NULL, write_hex};
use crate::db::{Column, Kind, calendar};
use crate::escapes::escape;

const BATCH_BYTES: usize = 256 << 10;
const BINARY_CHARSET: u16 = 63;

const AMBIGUOUS: i64 = -1;

/// What to select for a TIMESTAMP column. The session stays in the server's zone, since that is what a condition means.
/// Unless the column `is_direct`, MySQL passes it through that zone.
pub fn instant(name: &str, is_direct: bool) -> String {
    let seconds = format!("UNIX_TIMESTAMP({name})");
    let is_ambiguous = if is_direct {
        "FALSE".into()
    } else {
        format!("FROM_UNIXTIME({seconds}) IN (FROM_UNIXTIME({seconds} - 3600), FROM_UNIXTIME({seconds} + 3600))")
    };
    format!(
        "CASE WHEN {name} = 0 THEN 0 WHEN {is_ambiguous} THEN {AMBIGUOUS} ELSE CAST({seconds} * 1000000 AS SIGNED) END"
    )
}

pub fn kind_of(column: &mysql::Column) -> Kind {
    let (is_unsigned, length) = (column.flags().contains(ColumnFlags::UNSIGNED_FLAG), column.column_length());
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_YEAR => Kind::Integer(16),
        MYSQL_TYPE_SHORT => Kind::Integer(16 << u8::from(is_unsigned)),
        MYSQL_TYPE_INT24 => Kind::Integer(32),
        MYSQL_TYPE_LONG => Kind::Integer(32 << u8::from(is_unsigned)),
        MYSQL_TYPE_LONGLONG if is_unsigned => Kind::Decimal(Some((20, 0))),
        MYSQL_TYPE_LONGLONG => Kind::Integer(64),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let digits = length - u32::from(column.decimals() > 0) - u32::from(!is_unsigned);
            Kind::Decimal(Some((digits.clamp(1, 65) as u16, column.decimals().into())))
        }
        MYSQL_TYPE_FLOAT => Kind::Float,
        MYSQL_TYPE_DOUBLE => Kind::Double,
        MYSQL_TYPE_DATE => Kind::Date,
        MYSQL_TYPE_TIME => Kind::Time,
        MYSQL_TYPE_DATETIME => Kind::Timestamp,
        MYSQL_TYPE_TIMESTAMP => Kind::Instant,
        MYSQL_TYPE_BIT => Kind::Bits(length),
        MYSQL_TYPE_JSON => Kind::Json,
        MYSQL_TYPE_NULL => Kind::Text(None),
        _ if column.character_set() == BINARY_CHARSET => Kind::Binary,
        MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_STRING => Kind::Text(Some(length / 4).filter(|&length| length > 0)),
        _ => Kind::Text(None),
    }
}

/// Returns whether it came to the end.
pub fn in_batches(
    rows: impl Iterator<Item = Result<mysql::Row>>,
    columns: &[Column],
    each: &mut dyn FnMut(&[u8]) -> Result<bool>,
) -> Result<bool> {
    let mut batch = Vec::new();
    for row in rows {
        let row = row?;
        for (at, column) in columns.iter().enumerate() {
            write(&row[at], column, &mut batch)?;
            batch.push(if at + 1 < columns.len() { b'\t' } else { b'\n' });
        }
        if batch.len() >= BATCH_BYTES {
            if !each(&batch)? {
                return Ok(false);
            }
            batch.clear();
        }
    }
    each(&batch).map(|_| true)
}

#[inline]
fn write(value: &Value, column: &Column, out: &mut Vec<u8>) -> Result {
    match (value, column.kind) {
        (Value::NULL, _) => out.extend(NULL),
        (Value::Int(0), Kind::Instant) => out.extend(b"0000-00-00 00:00:00+00"),
        (Value::Int(AMBIGUOUS), Kind::Instant) => bail!(
            "a time in the column {} falls in an hour that the server's zone repeats, and MySQL loses which of the two it is in a view or a query; read the table itself, or add sessionVariables=time_zone='+00:00' to the URL",
            column.name
        ),
        (&Value::Int(micros), Kind::Instant) => calendar::write(micros.into(), Kind::Instant, out)?,
        (&Value::Int(number), _) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        (&Value::UInt(number), _) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        (Value::Float(number), _) => write!(out, "{number:?}")?,
        (Value::Double(number), _) => write!(out, "{number:?}")?,
        (Value::Bytes(bytes), Kind::Binary) => {
            out.push(b'\\');
            write_hex(bytes, out);
        }
        (Value::Bytes(bytes), Kind::Bits(count)) => {
            write!(
                out,
                "{:0width$b}",
                bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
                width = count as usize
            )?;
        }
        (Value::Bytes(bytes), _) => escape(bytes, out),
        (&Value::Date(year, month, day, hour, minute, second, micros), kind) => {
            calendar::write_date([year.into(), month.into(), day.into()], out);
            if kind != Kind::Date {
                out.push(b' ');
                calendar::write_clock([hour, minute, second].map(u32::from), micros, out);
            }
        }
        (&Value::Time(is_negative, days, hour, minute, second, micros), _) => {
            out.extend(is_negative.then_some(b'-'));
            calendar::write_clock([24 * days + u32::from(hour), minute.into(), second.into()], micros, out);
        }
    }
    Ok(())
}
