//! Dates and times as servers spell them, beyond the years 1 to 9999 too, and as numbers since 1970.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use mr_api::{Context, Result};

use super::Kind;

pub(super) const DAY: i128 = 86_400_000_000;
/// The calendar repeats every 400 years, which brings any date within the library's range.
const CYCLE: i128 = 146_097 * DAY;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The microseconds since 1970 in UTC of `2018-01-20[ 20:18:18[.5][+08[:05[:43]]]][ BC]`.
pub(super) fn parse(text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |rest| (rest, true));
    let (day, clock) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let mut parts = day.splitn(3, '-');
    let year: i32 = parts.next()?.parse().ok()?;
    let year = if is_bc { 1 - year } else { year };
    let day =
        jiff::civil::Date::new(year.rem_euclid(400) as i16, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?)
            .ok()?;
    let (clock, offset) = clock.split_at(clock.find(['+', '-']).unwrap_or(clock.len()));
    let offset = match offset.split_at_checked(1) {
        Some((sign, size)) => parse_clock(size)? * if sign == "-" { -1 } else { 1 },
        None => 0,
    };
    Some(
        i128::from(year.div_euclid(400)) * CYCLE + day.duration_since(EPOCH.date()).as_micros() + parse_clock(clock)?
            - offset,
    )
}

/// The microseconds in `20[:18[:18[.5]]]`.
pub(super) fn parse_clock(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut micros =
        fraction.parse::<u32>().ok()?.checked_mul(10u32.pow(6u32.checked_sub(fraction.len() as u32)?))?.into();
    for (part, unit) in whole.splitn(3, ':').zip([3_600_000_000, 60_000_000, 1_000_000]) {
        micros += i128::from(part.parse::<u16>().ok()?) * unit;
    }
    Some(micros)
}

/// Appends the field of this `kind` that stands for a number of microseconds.
pub(super) fn write(micros: i128, kind: Kind, out: &mut Vec<u8>) -> Result {
    let time =
        EPOCH.checked_add(SignedDuration::from_micros(micros.rem_euclid(CYCLE) as i64)).context("no such time")?;
    let year = i128::from(time.year()) + 400 * micros.div_euclid(CYCLE);
    write_date([if year > 0 { year } else { 1 - year } as u32, time.month() as u32, time.day() as u32], out);
    if kind != Kind::Date {
        out.push(b' ');
        write_clock(
            [time.hour(), time.minute(), time.second()].map(|part| part as u32),
            time.subsec_nanosecond() as u32 / 1000,
            out,
        );
    }
    out.extend(if kind == Kind::Instant { &b"+00"[..] } else { b"" });
    out.extend(if year > 0 { &b""[..] } else { b" BC" });
    Ok(())
}

#[inline]
fn write_padded(number: u32, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())).chain(digits.iter().copied()));
}

#[inline]
pub(super) fn write_date([year, month, day]: [u32; 3], out: &mut Vec<u8>) {
    write_padded(year, 4, out);
    write_pairs(b'-', [month, day], out);
}

#[inline]
pub(super) fn write_clock([hour, minute, second]: [u32; 3], micros: u32, out: &mut Vec<u8>) {
    write_padded(hour, 2, out);
    write_pairs(b':', [minute, second], out);
    if micros > 0 {
        let _ = write!(out, ".{micros:06}");
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[inline]
fn write_pairs(mark: u8, numbers: [u32; 2], out: &mut Vec<u8>) {
    out.extend(numbers.map(|number| [mark, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]).as_flattened());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_come_back_from_numbers() {
        for text in [
            "1970-01-01 00:00:00",
            "4713-11-24 01:02:03.00045 BC",
            "0001-02-29 00:00:00 BC",
            "294276-12-31 23:59:59.999999",
        ] {
            let mut written = Vec::new();
            write(parse(text.as_bytes()).unwrap(), Kind::Timestamp, &mut written).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), text);
        }
        assert_eq!(parse(b"1970-01-01 08:05:44.5+08:05:43"), Some(1_500_000));
        assert_eq!(parse(b"1969-12-31 20:30:00-03:30"), Some(0));
        assert!([&b"0000-00-00"[..], b"2018-02-30", b"infinity", b""].iter().all(|text| parse(text).is_none()));
    }
}
