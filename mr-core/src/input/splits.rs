//! Cuts text files into splits: large files into ranges, and small ones packed together.

use std::ops::Range;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::file::TextFile;
use super::{LISTED_FILES, Planner};
use crate::config::MIN_SPLIT;
use crate::{Result, Splits, parallel};

/// The lines of a file that start within a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub(super) file: TextFile,
    pub(super) range: Range<u64>,
}

impl Piece {
    /// The stored bytes that it covers.
    pub(super) fn stored(&self) -> Range<u64> {
        self.range.start..self.range.end.min(self.file.length)
    }
}

/// Opening a file costs about as much as reading this much of one.
const OPEN_COST: u64 = 16 << 10;
const WINDOW_BYTES: u64 = 16 << 10;

/// Which lines each map gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cutting {
    /// Stretches of a size that suits the input. Small files share a map.
    Packed,
    /// The stretches that Hadoop Streaming gives its maps. Each is of one file.
    PerFile,
    /// This many lines of one file.
    Lines(u64),
}

const MAX_SPLITS: usize = 1_000_000;

pub(super) fn cut(files: Vec<TextFile>, cutting: Cutting, planner: &mut Planner<'_>) -> Result<Splits<Vec<Piece>>> {
    let bytes: u64 = files.iter().map(TextFile::text_bytes).sum();
    planner.will_read(files.iter().map(|file| (file.location.clone(), file.length)).collect());
    if planner.is_dry {
        planner.notes.extend(files.first().map_or(Ok(Vec::new()), |file| first_lines(file, planner))?);
    }
    let (least, stored) =
        (planner.config.parse(MIN_SPLIT)?.unwrap_or(1), files.iter().map(|file| file.length).sum::<u64>());
    let split_bytes = match cutting {
        Cutting::Packed => planner.split_bytes(bytes)?,
        Cutting::PerFile => {
            let block =
                if files.iter().all(|file| file.location.local_path().is_some()) { 32 << 20 } else { 128 << 20 };
            let most = planner.config.parse(crate::config::MAX_SPLIT)?.filter(|&most| most > 0).unwrap_or(block);
            (stored / planner.config.parse("mapreduce.job.maps")?.unwrap_or(2).max(1))
                .min(block)
                .min(most)
                .max(least)
                .max(1)
        }
        Cutting::Lines(_) => 0,
    };
    let is_splittable =
        |file: &TextFile| Ok(file.length > split_bytes.min(WINDOW_BYTES) && file.is_splittable(planner.storage)?);
    let splittable = parallel::map(&files, planner.readers(), is_splittable)?;

    let (mut all, mut room): (Vec<Vec<Piece>>, u64) = (Vec::new(), 0);
    for (file, &splittable) in files.iter().zip(&splittable) {
        let mut starts = match cutting {
            Cutting::Lines(count) => line_starts(file, count, splittable, planner)?,
            _ if !splittable => vec![0],
            Cutting::Packed => (0..file.length).step_by(split_bytes as usize).collect(),
            // A last stretch may be a tenth longer, and a line that starts at the cut goes before it.
            Cutting::PerFile => {
                let cuts = (split_bytes..file.length)
                    .step_by(split_bytes as usize)
                    .filter(|cut| file.length - cut > split_bytes / 10);
                [0].into_iter().chain(cuts.map(|cut| cut + 1)).collect()
            }
        };
        // The first line starts after any byte order mark, and belongs to the first split.
        starts.retain(|&start| start == 0 || start > 3 || matches!(cutting, Cutting::Lines(_)));
        align_with_quotes(file, &mut starts, planner)?;
        for (index, &start) in starts.iter().enumerate() {
            let piece = Piece { file: file.clone(), range: start..starts.get(index + 1).copied().unwrap_or(u64::MAX) };
            let cost = (piece.range.end.min(file.text_bytes()) - start).max(OPEN_COST);
            if cost > room || cutting != Cutting::Packed {
                anyhow::ensure!(all.len() < MAX_SPLITS, "the input would make more than {MAX_SPLITS} maps");
                all.push(Vec::new());
                room = split_bytes;
            }
            room = room.saturating_sub(cost);
            all.last_mut().expect("there is no room before the first split").push(piece);
        }
    }

    // A dry run shows bad rows, so it must not start within quotes.
    let can_jump = |(file, splittable): (&TextFile, bool)| {
        splittable && !(planner.is_dry && file.syntax.quoting_separator.is_some())
    };
    let windows =
        windows(&files, &files.iter().zip(splittable).map(can_jump).collect::<Vec<_>>(), bytes, planner.is_dry);
    let sample_bytes =
        windows.iter().map(|window| window.range.end.min(window.file.text_bytes()) - window.range.start).sum();
    let samples = windows.chunks(16).map(<[Piece]>::to_vec).collect();
    Ok(Splits {
        hosts: planner.hosts(all.iter().map(|split| (&split[0].file.location, split[0].range.start)).collect())?,
        all,
        bytes,
        samples,
        sample_bytes,
    })
}

/// Where every `count`th line starts.
fn line_starts(file: &TextFile, count: u64, splittable: bool, planner: &Planner<'_>) -> Result<Vec<u64>> {
    anyhow::ensure!(
        splittable || file.length == 0,
        "{} cannot be cut into lines, since it is compressed or decoded",
        file.location
    );
    let (mut lines, mut starts, mut number) = (file.open(planner.storage, 0..u64::MAX)?.lines, Vec::new(), 0u64);
    while let Some(line) = lines.next().with_context(|| file.cannot_read())?.filter(|_| starts.len() <= MAX_SPLITS) {
        starts.extend(number.is_multiple_of(count.max(1)).then_some(if number == 0 { 0 } else { line.offset }));
        number += 1;
    }
    Ok(starts)
}

fn first_lines(file: &TextFile, planner: &Planner<'_>) -> Result<Vec<String>> {
    let (mut lines, mut shown) = (file.open(planner.storage, 0..WINDOW_BYTES)?.lines, Vec::new());
    while let Some(line) = lines.next().with_context(|| file.cannot_read())?.filter(|_| shown.len() < 3) {
        shown.extend((line.offset >= file.data_start).then(|| format!("Row: {}", super::excerpt(line.bytes))));
    }
    Ok(shown)
}

/// Short pieces at even steps through the input. They do not depend on the split size.
fn windows(files: &[TextFile], splittable: &[bool], bytes: u64, is_dry: bool) -> Vec<Piece> {
    let count = (bytes >> 22).clamp(16, 1024);
    let step = bytes.div_ceil(count).max(WINDOW_BYTES);
    let (mut windows, mut file_start) = (Vec::new(), 0u64);
    for (index, (file, &splittable)) in files.iter().zip(splittable).enumerate() {
        if is_dry && index < LISTED_FILES {
            file_start = file_start.next_multiple_of(step);
        }
        let file_end = file_start + file.text_bytes();
        let starts = (file_start.next_multiple_of(step)..file_end).step_by(step as usize).map(|at| at - file_start);
        let window = |range: Range<u64>| Piece { file: file.clone(), range };
        if splittable && file.length > WINDOW_BYTES {
            windows.extend(starts.map(|start| window(start..start + WINDOW_BYTES)));
        } else {
            windows.extend(Some(starts.count() as u64).filter(|&count| count > 0).map(|n| window(0..n * WINDOW_BYTES)));
        }
        file_start = file_end;
    }
    windows
}

/// Moves each start to that of a row, since a line end within quotes looks like any other from the middle of a file.
///
/// Every range is first walked as if a row began at its first line. Where the range before shows otherwise, it is
/// walked again.
fn align_with_quotes(file: &TextFile, starts: &mut Vec<u64>, planner: &Planner<'_>) -> Result {
    if file.syntax.quoting_separator.is_none() || starts.len() < 2 {
        return Ok(());
    }
    let walk = |range: Range<u64>| -> Result<Range<u64>> {
        let mut lines = file.open(planner.storage, range.clone())?.lines;
        let first = lines.offset();
        while lines.offset() < range.end && lines.next()?.is_some() {}
        Ok(first..lines.offset())
    };
    let ranges: Vec<Range<u64>> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    let guesses = parallel::map(&ranges, planner.threads, |range| Ok(walk(range.clone()).ok()))?;
    for (index, (range, guess)) in ranges.into_iter().zip(guesses).enumerate() {
        let start = starts[index];
        starts[index + 1] = match guess {
            _ if start >= range.end => start,
            Some(guess) if guess.start == start || start == 0 => guess.end,
            _ => walk(start..range.end).with_context(|| file.cannot_read())?.end,
        };
    }
    starts.dedup();
    Ok(())
}
