//! What must hold of each parser on any bytes. The targets in `.fuzz/` call these, and so does a seeded test.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::input::{Column, Kind, RowFormat, Rows, Time};
use crate::shuffle::{Block, Store, read_slices};
use crate::storage::{Storage, glob};
use crate::types::Key;
use crate::{Config, Counter, Source, config, input, test};

/// Rows are the same at any split size, and all of them are counted.
pub fn rows(bytes: &[u8]) {
    let (Some((&size, text)), file) = (bytes.split_first(), tempfile::NamedTempFile::new().unwrap()) else { return };
    std::fs::write(&file, text).unwrap();
    let source = Rows::new(file.path().to_str().unwrap(), [Column::new("day", 1, Kind::Time)], &RowFormat::default());
    let read = |split_bytes: u64| {
        let mut config = Config::default();
        config.set(config::MAX_SPLIT, split_bytes);
        config.set(input::MAX_REJECTS, u64::MAX);
        let splits = input::peek::splits_alone(&source, &Storage::new(Config::default(), 0), &config)?;
        let (mut task, mut rows) = (test::task_with(config, crate::task::TaskInput::Split(Vec::new()))?, Vec::new());
        for split in splits.all {
            source.read(split, &mut task, |row, _| row.time(0).map(|time| rows.push((time, row.bytes().to_vec()))))?;
        }
        let counters = task.finish()?.report.counters;
        assert_eq!(counters.get(Counter::ROWS_USED), rows.len() as u64);
        anyhow::Ok((rows, counters.get(Counter::ROWS_SKIPPED), counters.get(Counter::ROWS_REJECTED)))
    };
    let [whole, cut] = [0, u64::from(size) + 1].map(|size| read(size).map_err(|error| format!("{error:#}")));
    assert!(!whole.as_ref().is_err_and(|error| error.contains("panicked")), "{whole:?}");
    assert_eq!(whole, cut, "{}", bytes.escape_ascii());
}

/// A date that parses is one that exists.
pub fn dates(bytes: &[u8]) {
    let (format, text) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(0));
    let told = Time::parse_as(&String::from_utf8_lossy(format), text.get(1..).unwrap_or_default());
    for time in [Time::parse(bytes), told].into_iter().flatten() {
        let (year, month, day) = time.date();
        let midnight = Time::parse(format!("{year:04}-{month:02}-{day:02}").as_bytes()).unwrap();
        assert!(
            time.instant().0.abs_diff(midnight.instant().0) <= 3 * 86_400 && time.instant().1 < 1_000_000_000,
            "{time}"
        );
    }
}

/// Lists lose nothing, and braces never make a path longer.
pub fn globs(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let paths = glob::split_outside_braces(&text);
    assert_eq!(paths.join(","), text);
    for path in paths {
        assert!(glob::expand_braces(path).into_iter().flatten().all(|one| one.len() <= path.len()));
    }
}

/// A key that decodes gives itself back when it is encoded and decoded again.
pub fn keys(bytes: &[u8]) {
    type Composite = (Vec<u8>, Reverse<(Option<String>, i16)>, Vec<u8>);
    let (mut scratch, mut again) = (bytes.to_vec(), Vec::new());
    if let Ok(key) = Composite::read_key(&mut &mut scratch[..], true) {
        Composite::write_key(&key, true, &mut again).unwrap();
        assert_eq!(Composite::read_key(&mut &mut again[..], true).unwrap(), key);
    }
}

/// A shuffle file gives no more than it holds.
pub fn blocks(bytes: &[u8]) {
    let (file, store) = (tempfile::NamedTempFile::new().unwrap(), Arc::new(Store::new(1 << 20, std::env::temp_dir())));
    std::fs::write(&file, bytes).unwrap();
    let _ = Block::receive(bytes.to_vec(), 0..2, &store);
    let _ = read_slices(file.path(), 0..1, |slice| {
        assert!(slice.len() <= bytes.len());
        Block::receive(slice, 0..1, &store).map(drop)
    });
}

#[test]
fn every_parser_holds_on_seeded_bytes() {
    let dates_and_rows = "2018-01-20|2018-01-20|2018-01-20|,|,|,|\n|\n|\r\n|\r|\"|\"\"|\t|;| |a|day|T|20:18:18|+08:00|.5|Jan|20|/|\u{feff}|\0|%d|%Y|%s";
    let mut rng = fastrand::Rng::with_seed(1);
    for (parser, pieces) in [
        (rows as fn(&[u8]), dates_and_rows),
        (dates, dates_and_rows),
        (globs, "{|}|,|a|\\|*|é"),
        (keys, "\0|\0|\x01|a|\u{fe}|\x7f\x7f"),
        (blocks, "mrs1\x01\0\0\0|\0\0\0\0|\0\0\0\0|\x01\0\0\0|\x7f\x7f\x7f\x7f|a"),
    ] {
        let pieces: Vec<&str> = pieces.split('|').collect();
        for round in 0..3000 {
            parser((0..round % 40).map(|_| *rng.choice(&pieces).unwrap()).collect::<String>().as_bytes());
        }
    }
}
