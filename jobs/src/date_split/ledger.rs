//! `_mr/date-split.json`: how a tree is written, and which input files it holds.

use std::collections::{BTreeMap, BTreeSet};

use mr_api::input::separator_name;
use mr_api::prelude::*;
use mr_api::storage::{Location, Storage};
use mr_api::{Codec, Context, bail, ensure};

use super::fingerprint::{Fingerprint, Seen};
use super::{DateSplit, Existing, Layout};

pub const NAME: &str = "date-split.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    layout: Layout,
    crlf: bool,
    codec: String,
    /// There is none until the tree has rows.
    separator: Option<u8>,
    files: Vec<Held>,
}

#[derive(Serialize, Deserialize)]
struct Held {
    name: String,
    #[serde(flatten)]
    print: Fingerprint,
    /// As 20180120.
    days: BTreeSet<u32>,
    /// Whether a later run replaced any of those days.
    replaced: bool,
}

/// How a file that is being read compares with those that began with the same row.
#[derive(Default)]
struct Scan {
    print: Fingerprint,
    separator: Option<u8>,
    /// The number of rows past which nothing more can match.
    horizon: u64,
    /// The held files that it starts with, wholly or but for their last row.
    starts: Vec<(usize, bool)>,
}

impl Ledger {
    pub fn new(layout: Layout, crlf: bool, codec: Codec) -> Ledger {
        Ledger { format: FORMAT, layout, crlf, codec: codec.name().into(), separator: None, files: Vec::new() }
    }

    /// Takes over the ledger of `tree`, if there is a tree, and it is written as this one is to be.
    pub fn load(&mut self, tree: &Location, storage: &Storage) -> Result {
        let file = tree.join(&format!("_mr/{NAME}"));
        let Some(bytes) = storage.read_whole(&file)? else {
            ensure!(
                storage.entry(&tree.join("_SUCCESS"))?.is_none(),
                "{tree} has no _mr/{NAME}, so date-split did not write it"
            );
            return Ok(());
        };
        let old: Ledger = serde_json::from_slice(&bytes).with_context(|| format!("cannot read {file}"))?;
        ensure!(old.format == FORMAT, "{file} was written by a later mr");
        let layout = if old.layout == Layout::Hive { "hive" } else { "date" };
        ensure!(old.layout == self.layout, "the tree {tree} has another layout; give --layout {layout}");
        ensure!(old.codec == self.codec, "the tree {tree} has another codec; give --compress {}", old.codec);
        ensure!(
            old.crlf == self.crlf,
            "the tree {tree} has other line ends; {} --crlf",
            if old.crlf { "give" } else { "leave out" }
        );
        *self = old;
        Ok(())
    }

    /// Those of `files` that an append must skip. Only a file that begins as a held one does is read past its first row.
    pub fn screen(&self, job: &DateSplit, files: Vec<(Location, u64)>, run: &mut Run<'_>) -> Result<Vec<Location>> {
        let known = if job.mode == Existing::Append && !job.again { &self.files[..] } else { &[] };
        if known.is_empty() {
            return Ok(Vec::new());
        }
        let (mut horizons, mut by_start) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, Held { print, .. }) in known.iter().enumerate() {
            horizons
                .entry(print.first)
                .and_modify(|rows: &mut u64| *rows = print.rows.max(*rows))
                .or_insert(print.rows);
            by_start.entry(print.content()).or_default().push((index, true));
            by_start.entry(print.start()).or_default().push((index, false));
        }
        let sources: Vec<Rows> = files.iter().map(|(file, _)| job.rows(&file.uri())).collect();
        let scans = run.peek(&sources, |scan: &mut Scan, row| {
            row.time(0)?;
            scan.print.add(row.bytes());
            if scan.separator.replace(row.separator()).is_none() {
                scan.horizon = horizons.get(&scan.print.first).copied().unwrap_or(0);
            }
            scan.starts.extend(by_start.get(&scan.print.content()).into_iter().flatten());
            Ok(scan.print.rows <= scan.horizon)
        })?;

        let mut skipped = Vec::new();
        for ((file, _), scan) in files.into_iter().zip(scans) {
            let starts = || scan.starts.iter().map(|&(index, wholly)| (&known[index], wholly));
            let same = || {
                starts()
                    .map(|(held, _)| held)
                    .filter(|held| scan.print.rows <= scan.horizon && held.print.content() == scan.print.content())
            };
            // A file that was being written may have been read in the middle of its last row.
            let grown = starts()
                .find(|(held, wholly)| *wholly || (held.name == file.name() && scan.print.rows >= held.print.rows));
            match (same().min_by_key(|held| held.replaced), grown) {
                (Some(held), _) if held.replaced => bail!(
                    "the tree held {file}, but some of its days have been replaced since; --again appends all of it anyway"
                ),
                (Some(held), _) => run.note(format!(
                    "Skipped {}, which the tree already holds (as {})",
                    skipped.push_mut(file),
                    held.name
                )),
                (None, Some((held, _))) => bail!(
                    "{file} has grown since its {} rows were added (as {}); --again appends all of it anyway, and so repeats those",
                    held.print.rows,
                    held.name
                ),
                (None, None) => self.check_separator(&file, scan.separator)?,
            }
        }
        Ok(skipped)
    }

    fn check_separator(&self, file: &Location, separator: Option<u8>) -> Result {
        match (self.separator, separator) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                bail!(
                    "the tree's separator is {}, and that of {file} is {}",
                    separator_name(ours),
                    separator_name(theirs)
                )
            }
            _ => Ok(()),
        }
    }

    /// Adds the files that a job has read.
    pub fn record(&mut self, files: Vec<Seen>, replacing: bool) -> Result {
        let mut added = Vec::new();
        for Seen { file, separator, print, days } in files {
            self.check_separator(&file, Some(separator))?;
            self.separator = Some(separator);
            let days = days
                .into_iter()
                .map(|(year, month, day)| u32::from(year) * 10_000 + u32::from(month) * 100 + u32::from(day));
            added.push(Held { name: file.name().into(), print, days: days.collect(), replaced: false });
        }
        let contents: BTreeSet<_> = added.iter().map(|held| held.print.content()).collect();
        self.files.retain(|held| !contents.contains(&held.print.content()));
        if replacing {
            let days: BTreeSet<u32> = added.iter().flat_map(|held| held.days.iter().copied()).collect();
            self.files.iter_mut().for_each(|held| held.replaced |= !held.days.is_disjoint(&days));
        }
        self.files.extend(added);
        Ok(())
    }
}
