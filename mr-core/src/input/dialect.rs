//! What the files of one input must share: a separator, and the places of the needed columns.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

use super::Planner;
use super::fields::{SEPARATORS, separator_name};
use super::file::TextFile;
use super::row::Wanted;
use super::sniff::{MAX_FIELDS, Reading};
use crate::{Result, parallel};

const MAX_NOTES: usize = 100;

/// How the rows of the input are built.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub(super) separator: u8,
    /// Of each needed column, or of every field of whole rows.
    pub(super) positions: Vec<usize>,
    /// The header of whole rows.
    pub(super) names: Option<Vec<String>>,
}

/// Gives each file its syntax and the start of its data, and returns the dialect that they share.
pub(super) fn settle(files: &mut [TextFile], wanted: &Wanted, planner: &mut Planner<'_>) -> Result<Dialect> {
    let Wanted { columns, format, is_whole } = wanted;
    ensure!(
        columns.iter().all(|column| column.position.unwrap_or(0) < MAX_FIELDS),
        "a row has at most {MAX_FIELDS} named fields"
    );

    let candidates = format.delimiter.map_or(SEPARATORS.to_vec(), |given| vec![given]);
    let mut readings =
        parallel::map(files, planner.readers(), |file| Reading::best(file, wanted, &candidates, planner.storage))?;

    let proof = readings.iter().position(Reading::is_proof);
    let likeliest = proof.or_else(|| (0..files.len()).rev().max_by_key(|&index| readings[index].merit()));
    let separator = likeliest.map_or(candidates[0], |index| readings[index].separator);
    for (file, reading) in files.iter().zip(&mut readings).filter(|(_, reading)| reading.separator != separator) {
        if let (true, Some(first)) = (reading.is_proof(), proof) {
            let [ours, theirs] = [separator, reading.separator].map(separator_name);
            bail!(
                "the files disagree in their separator: {} has {ours} and {} has {theirs}; run them apart, or name \
                 one with --delimiter, which makes the other's rows bad rows",
                files[first].location,
                file.location
            );
        }
        *reading = Reading::best(file, wanted, &[separator], planner.storage)?;
    }

    for (file, reading) in files.iter_mut().zip(&readings) {
        if let Some(problem) = &reading.problem {
            bail!("{}: {problem}", file.location);
        }
        ensure!(
            reading.rows > 0 || reading.header.is_some() || reading.skipped.is_empty(),
            "{} holds nothing but titles, such as the {}: no line has fields separated by {}; if another separator \
             is meant, name it with --delimiter",
            file.location,
            reading.skipped[0],
            candidates.iter().map(|&separator| separator_name(separator)).collect::<Vec<_>>().join(" or ")
        );
        (file.syntax, file.data_start) = (reading.syntax.unwrap_or(file.syntax), reading.data_start);
    }
    note_skipped(files, &readings, planner.notes);
    let positions = shared_positions(files, &readings, *is_whole)?.unwrap_or(vec![0; columns.len()]);
    let names =
        readings.iter().filter(|reading| *is_whole && reading.rows > 0).find_map(|reading| reading.header.clone());
    Ok(Dialect { separator, positions, names })
}

/// Names each title and header once, with the first file that has it.
fn note_skipped(files: &[TextFile], readings: &[Reading], notes: &mut Vec<String>) {
    let mut lines: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for (index, reading) in readings.iter().enumerate() {
        reading.skipped.iter().for_each(|line| lines.entry(line).or_insert((index, 0)).1 += 1);
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|&(line, (first, _))| (first, line.starts_with("header")));
    for (line, (first, count)) in lines.iter().take(MAX_NOTES) {
        let more = if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        notes.push(format!("Skipped the {line} in {}{more}", files[*first].location));
    }
    if lines.len() > MAX_NOTES {
        notes.push(format!("Skipped {} more titles and headers", lines.len() - MAX_NOTES));
    }
}

/// Where the needed columns are in every file that has rows. Rows go out unchanged, so the others must agree too.
fn shared_positions(files: &[TextFile], readings: &[Reading], is_whole: bool) -> Result<Option<Vec<usize>>> {
    let lower =
        |reading: &Reading| Some(Vec::from_iter(reading.header.as_ref()?.iter().map(|name| name.to_lowercase())));
    let sorted = |names: &[String]| names.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    let with_rows = || files.iter().zip(readings).filter(|(_, reading)| reading.rows > 0);
    let Some(model) = with_rows().find(|(_, reading)| reading.header.is_some()).or(with_rows().next()) else {
        return Ok(readings.iter().map(|reading| reading.positions.clone()).find(|positions| !positions.is_empty()));
    };
    for (file, reading) in with_rows() {
        let reordered = matches!((lower(model.1), lower(reading)), (Some(a), Some(b)) if a != b && (is_whole || sorted(&a) == sorted(&b)));
        ensure!(
            reading.positions == model.1.positions && !reordered,
            "the files disagree in their column order: {} and {}; run them apart (--delimiter cannot settle this)",
            model.0.location,
            file.location
        );
    }
    Ok(Some(model.1.positions.clone()))
}
