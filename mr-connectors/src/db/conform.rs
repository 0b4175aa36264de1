//! Values for a column of another kind than their own. Servers would guess at some, and quietly round others.

use mr_api::input::{NotATime, Time, parse_integer};
use mr_api::{Result, bail, ensure};

use super::row::write_hex;
use super::{Column, Kind, calendar};

/// Whether a value of the column `given` can go into the column `wanted` unseen.
pub(super) fn fits(given: &Column, wanted: &Column) -> bool {
    given.kind == wanted.kind || matches!(wanted.kind, Kind::Text(_))
}

/// `value` as a column of `kind` takes it, or `None` for NULL. The error completes a sentence about it.
pub(super) fn conform<'v>(
    value: &'v [u8],
    kind: Kind,
    date_format: Option<&str>,
    spare: &'v mut Vec<u8>,
) -> Result<Option<&'v [u8]>> {
    let text = value.trim_ascii();
    let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    spare.clear();
    match kind {
        Kind::Binary if value.starts_with(b"\\x") => return Ok(Some(value)),
        Kind::Binary => write_hex(value, spare),
        _ if text.is_empty() || (kind != Kind::Json && is_any(&["null"])) => return Ok(None),
        Kind::Integer(_) => match parse_integer(text) {
            Some(_) => return Ok(text.split(|&byte| byte == b'.').next()),
            // MySQL's booleans are integers.
            None if is_any(&["t", "true"]) => spare.push(b'1'),
            None if is_any(&["f", "false"]) => spare.push(b'0'),
            None => bail!("is not a whole number of 64 bits"),
        },
        Kind::Bits(1) if is_any(&["t", "true", "f", "false"]) => spare.push(b'0' + u8::from(is_any(&["t", "true"]))),
        Kind::Decimal(Some((_, scale))) => {
            let number = str::from_utf8(text)?;
            let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
            let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
            let Some(exponent) = exponent.parse::<i32>().ok().filter(|_| number.parse::<f64>().is_ok()) else {
                bail!("is not a number")
            };
            ensure!(
                places as i64 - i64::from(exponent) <= scale.into(),
                "has more than {scale} digits after the point"
            );
            return Ok(Some(text));
        }
        Kind::Date | Kind::Timestamp | Kind::Instant
            if !is_any(&["infinity", "-infinity"]) && !text.starts_with(b"0000-00-00") =>
        {
            let (seconds, nanos) =
                match date_format.map_or_else(|| Time::parse(text), |format| Time::parse_as(format, text)) {
                    Ok(time) => time.instant(),
                    Err(NotATime::Unknown)
                        if let Some(micros) = calendar::parse(text).filter(|_| text.ends_with(b" BC")) =>
                    {
                        return calendar::write(micros, kind, spare).map(|()| Some(&spare[..]));
                    }
                    Err(fault) => bail!(fault),
                };
            let micros = i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000);
            ensure!(kind != Kind::Date || micros % calendar::DAY == 0, "has a time of day, and the column holds dates");
            calendar::write(micros, kind, spare)?;
        }
        _ => return Ok(Some(text)),
    }
    Ok(Some(spare))
}
