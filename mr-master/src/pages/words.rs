//! Numbers as people read them.

use indicatif::{HumanBytes, HumanCount};

/// As `1,234`.
pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

/// As `1.21 KiB`.
pub fn bytes(number: u64) -> String {
    HumanBytes(number).to_string()
}

/// As `1.2 s`.
pub fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        60_000..3_600_000 => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
        _ => format!("{} h {} min", ms / 3_600_000, ms / 60_000 % 60),
    }
}

/// In this machine's zone.
pub fn moment(ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(ms).unwrap_or_default();
    jiff::ZonedDateTime::new(time, jiff::tz::TimeZone::system()).strftime("%F %T %Z").to_string()
}
