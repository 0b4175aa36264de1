//! Cuts text files into splits: large files into ranges, and small ones packed together.

use std::ops::Range;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::Planner;
use super::file::TextFile;
use crate::config::MAX_SPLIT;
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
/// How many files a dry run names, and surely looks into.
const LISTED_FILES: usize = 20;
const WINDOW_BYTES: u64 = 16 << 10;

pub(super) fn cut(files: Vec<TextFile>, planner: &mut Planner<'_>) -> Result<Splits<Vec<Piece>>> {
    let bytes: u64 = files.iter().map(TextFile::text_bytes).sum();
    planner.inputs.extend(files.iter().map(|file| (file.location.clone(), file.length)));
    if planner.is_dry {
        let listed =
            files.iter().take(LISTED_FILES).map(|file| format!("Input: {} ({} bytes)", file.location, file.length));
        planner.notes.extend(listed);
        planner
            .notes
            .extend((files.len() > LISTED_FILES).then(|| format!("Input: {} more files", files.len() - LISTED_FILES)));
        planner.notes.extend(files.first().map_or(Ok(Vec::new()), |file| first_lines(file, planner))?);
    }
    // Enough splits for many cores, each a power of two so that none straddles an HDFS block.
    let by_size = (bytes / 32).next_power_of_two().clamp(4 << 20, 128 << 20);
    let split_bytes = planner
        .config
        .parse(MAX_SPLIT)?
        .map_or(by_size, |most: u64| if most == 0 { 1 << 60 } else { most.min(by_size) });
    let is_splittable =
        |file: &TextFile| Ok(file.length > split_bytes.min(WINDOW_BYTES) && file.is_splittable(planner.storage)?);
    let splittable = parallel::map(&files, planner.readers(), is_splittable)?;

    let (mut all, mut room): (Vec<Vec<Piece>>, u64) = (Vec::new(), 0);
    for (file, &splittable) in files.iter().zip(&splittable) {
        let mut starts: Vec<u64> = vec![0];
        if splittable {
            // The first line starts after any byte order mark, and belongs to the first split.
            starts.extend((split_bytes..file.length).step_by(split_bytes as usize).filter(|&start| start > 3));
            align_with_quotes(file, &mut starts, planner)?;
        }
        for (index, &start) in starts.iter().enumerate() {
            let piece = Piece { file: file.clone(), range: start..starts.get(index + 1).copied().unwrap_or(u64::MAX) };
            let cost = (piece.range.end.min(file.text_bytes()) - start).max(OPEN_COST);
            if cost > room {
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
    Ok(Splits { hosts: hosts(&all, planner)?, all, bytes, samples, sample_bytes })
}

fn first_lines(file: &TextFile, planner: &Planner<'_>) -> Result<Vec<String>> {
    let (mut lines, mut shown) = (file.open(planner.storage, 0..WINDOW_BYTES)?.lines, Vec::new());
    while let Some(line) = lines.next().with_context(|| file.cannot_read())?.filter(|_| shown.len() < 3) {
        shown.extend((line.offset >= file.data_start).then(|| format!("Row: {}", super::excerpt(line.bytes))));
    }
    Ok(shown)
}

/// The hosts of the block in which each split starts.
fn hosts(splits: &[Vec<Piece>], planner: &Planner<'_>) -> Result<Vec<Vec<String>>> {
    if !planner.is_remote {
        return Ok(Vec::new());
    }
    let by_file: Vec<_> = splits.chunk_by(|a, b| a[0].file.location == b[0].file.location).collect();
    let hosts = parallel::map(&by_file, planner.readers(), |splits| {
        let blocks = planner.storage.replicas(&splits[0][0].file.location);
        let block =
            |split: &Vec<Piece>| blocks[..blocks.partition_point(|(start, _)| *start <= split[0].range.start)].last();
        Ok(splits.iter().map(|split| block(split).map_or(Vec::new(), |(_, hosts)| hosts.clone())).collect::<Vec<_>>())
    });
    Ok(hosts?.concat())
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
    if file.syntax.quoting_separator.is_none() {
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
