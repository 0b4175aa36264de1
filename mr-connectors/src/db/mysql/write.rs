//! Fields, as MySQL's statements take them. The session is in UTC, and backslashes escape.

use mr_api::input::excerpt;
use mr_api::{Result, ensure};

use crate::db::connection::{Name, Refused};
use crate::db::row::lines;
use crate::db::{Column, Engine, Kind, calendar};

const SQL: Engine = Engine::Mysql;

/// What goes around the text of a value that the server would otherwise store as text.
fn wrapping(kind: Kind) -> [&'static str; 2] {
    match kind {
        Kind::Binary => ["UNHEX(", ")"],
        Kind::Bits(_) => ["CAST(CONV(", ", 2, 10) AS UNSIGNED)"],
        _ => ["", ""],
    }
}

/// Appends a value, with the escapes that suit both a string literal and `LOAD DATA`.
#[inline]
fn write_value(mut value: &[u8], column: &Column, out: &mut Vec<u8>) -> Result {
    match (column.kind, value) {
        // It would mean the year 2000.
        (_, b"0") if column.native.as_deref() == Some("year") => value = b"0000",
        (Kind::Binary, [b'\\', b'x', digits @ ..])
            if digits.len() % 2 == 0 && digits.iter().all(u8::is_ascii_hexdigit) =>
        {
            value = digits
        }
        (Kind::Binary, _) => ensure!(false, "is not hexadecimal"),
        (Kind::Bits(_), _) => ensure!(value.iter().all(|digit| b"01".contains(digit)), "is not binary digits"),
        (Kind::Instant, [.., b'+', b'0', b'0']) => value = &value[..value.len() - 3],
        (Kind::Instant, _) if let Some(micros) = calendar::parse(value) => {
            return calendar::write(micros, Kind::Timestamp, out);
        }
        // The shortest spelling of the largest float is a little above it, which the server refuses.
        (Kind::Float, _) if value.ends_with(b"3.4028235e38") || value.ends_with(b"3.4028235e+38") => {
            value = if value[0] == b'-' { b"-3.4028234e38" } else { b"3.4028234e38" };
        }
        _ => {}
    }
    for &byte in value {
        match byte {
            b'\\' | b'\'' => out.extend([b'\\', byte]),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            0 => out.extend(b"\\0"),
            _ => out.push(byte),
        }
    }
    Ok(())
}

/// Appends each row of `batch`. `marks` are those before a row, between fields, after a row, and for NULL.
#[inline]
fn write_rows(batch: &[u8], columns: &[Column], marks: [&str; 4], around: &[[String; 2]], out: &mut Vec<u8>) -> Result {
    let [before, between, after, null] = marks.map(str::as_bytes);
    for (index, row) in lines(batch).enumerate() {
        let mut fields = row.fields();
        for (at, (column, [open, close])) in columns.iter().zip(around).enumerate() {
            out.extend(if at == 0 { before } else { between });
            match fields.next().ok_or_else(|| Refused(index, format!("the row has no field for {}", column.name)))? {
                None => out.extend(null),
                Some(value) => {
                    out.extend(open.as_bytes());
                    let refused = |problem| {
                        Refused(index, format!("{} for the column {} {problem}", excerpt(&value), column.name))
                    };
                    write_value(&value, column, out).map_err(refused)?;
                    out.extend(close.as_bytes());
                }
            }
        }
        ensure!(fields.next().is_none(), Refused(index, format!("the row has more than {} fields", columns.len())));
        out.extend(after);
    }
    Ok(())
}

/// The statement that loads `infile`, which this fills.
pub fn load_data(table: &Name, columns: &[Column], batch: &[u8], infile: &mut Vec<u8>) -> Result<String> {
    infile.clear();
    write_rows(batch, columns, ["", "\t", "\n", "\\N"], &vec![Default::default(); columns.len()], infile)?;
    let (mut targets, mut settings) = (Vec::new(), Vec::new());
    for (at, column) in columns.iter().enumerate() {
        match (wrapping(column.kind), SQL.quote(&column.name)) {
            (["", _], name) => targets.push(name),
            ([open, close], name) => {
                targets.push(format!("@v{at}"));
                settings.push(format!("{name} = {open}@v{at}{close}"));
            }
        }
    }
    let set = if settings.is_empty() { "" } else { "SET" };
    Ok(format!(
        "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 ({}) {set} {}",
        table.sql(SQL),
        targets.join(", "),
        settings.join(", ")
    ))
}

pub fn insert(table: &Name, columns: &[Column], batch: &[u8]) -> Result<String> {
    let mut sql = format!("INSERT INTO {} ({}) VALUES ", table.sql(SQL), SQL.list(columns)).into_bytes();
    let around: Vec<_> = columns
        .iter()
        .map(|column| wrapping(column.kind))
        .map(|[open, close]| [format!("{open}'"), format!("'{close}")])
        .collect();
    write_rows(batch, columns, ["(", ",", "),", "NULL"], &around, &mut sql)?;
    sql.pop();
    Ok(String::from_utf8(sql)?)
}
