//! ID merge: a driver that runs jobs in a loop, and holds datasets between them.
//!
//! [`read`] links the ids that share a number, [`components`] gives linked ids one label, and [`write`] gathers each
//! label's lines for [`person`] to merge or hold.

mod components;
mod explain;
mod id;
mod numbers;
mod person;
mod read;
pub mod record;
mod suspects;
mod write;

use mr_api::prelude::*;
use mr_api::storage::{Entry, Storage};
use mr_api::{Context, ensure};

pub use self::explain::IdExplain;
use self::record::{Fact, Rules};

/// The counters that the summary shows.
const GROUP: &str = "Merge";

/// Facts by the key of an id.
type Facts = Dataset<Vec<u8>, Fact, Vec<u8>, Hashed>;

/// Merges the records that share a number or an id into one line for each person
///
/// A record is `id:number number ...`. Tonight's output is tomorrow's --history.
#[derive(Args)]
pub struct IdMerge {
    /// Tonight's records: files, folders, globs or a comma list of them
    increment: String,
    /// The folder to create
    output: String,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
struct Settings {
    /// The last run's output; leave it out on the first night
    #[arg(long, value_name = "DIR")]
    history: Option<String>,
    /// Holds a record or a group with this many numbers or ids, instead of merging it; 0 holds nothing
    #[arg(long, value_name = "N", default_value_t = 1000)]
    threshold: usize,
    /// More numbers that link nobody: a comma list, or a local file with one on each line
    #[arg(long, value_name = "LIST|@FILE", allow_hyphen_values = true)]
    placeholders: Vec<String>,
}

impl Driver for IdMerge {
    const NAME: &str = "id-merge";

    fn jobs(catalog: &mut Catalog) {
        components::jobs(catalog.add::<read::Read>().add::<write::Write>().add::<suspects::NameSuspects>());
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (output, rules) = (self.output, self.settings.rules()?);
        let (labels, facts) = self.settings.label(self.increment, Some(output.clone()), &rules, run)?;
        let suspects = run.dataset(Hashed).internal();
        let counters = run.job(write::Write { labels, facts, rules, suspects: suspects.clone(), output })?;
        if counters.get(person::GROUPS_HELD) > 0 {
            run.job(suspects::NameSuspects(suspects))?;
        }
        if counters.get(write::RECORDS_HELD) > 0 {
            run.note("The records in _held/ are tried again each night: mend them, or give --placeholders");
        }
        Ok(())
    }
}

impl Settings {
    fn rules(&self) -> Result<Rules> {
        let threshold = if self.threshold == 0 { usize::MAX } else { self.threshold };
        Ok(Rules { threshold, placeholders: self.placeholders()? })
    }

    /// Reads the records and finds the people. Returns the label of each linked id, and every line under its id.
    fn label(
        self,
        increment: String,
        output: Option<String>,
        rules: &Rules,
        run: &mut Run<'_>,
    ) -> Result<(Facts, Facts)> {
        let (aliases, held) = (self.in_history("_aliases", run.storage())?, self.in_history("_held", run.storage())?);
        let (facts, edges): (Facts, _) = (run.dataset(Hashed).internal(), run.dataset(Hashed).internal());
        let (rules, history) = (rules.clone(), self.history);
        let counters = run.job(read::Read {
            increment,
            history,
            aliases,
            held,
            output,
            rules,
            facts: facts.clone(),
            edges: edges.clone(),
        })?;
        let (labels, rounds) = components::label(run, edges, counters, &facts)?;
        if !run.is_dry() {
            run.note(format!("Rounds: {rounds}"));
        }
        Ok((labels, facts))
    }

    fn placeholders(&self) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        for given in &self.placeholders {
            let text = match given.strip_prefix('@') {
                Some(file) => std::fs::read(file).with_context(|| format!("cannot read the placeholders in {file}"))?,
                None => given.replace(',', " ").into(),
            };
            ensure!(!text.contains(&0), "the placeholders in {given} are UTF-16; save them as UTF-8");
            all.extend(words(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).map(<[u8]>::to_vec));
        }
        all.sort();
        Ok(all)
    }

    fn in_history(&self, name: &str, storage: &Storage) -> Result<Vec<String>> {
        self.history.as_ref().map_or(Ok(Vec::new()), |paths| side_outputs(paths, name, storage))
    }
}

/// The side outputs `name` of an output of id-merge. One that is given as its part files has them beside those.
pub fn side_outputs(paths: &str, name: &str, storage: &Storage) -> Result<Vec<String>> {
    let mut folders = std::collections::BTreeSet::new();
    for (location, entry) in storage.matches(paths)? {
        let is_part = location.name().starts_with("part-r-");
        folders.extend(if entry == Entry::Folder { Some(location) } else { location.parent().filter(|_| is_part) });
    }
    let mut found = Vec::new();
    for side in folders.iter().map(|folder| folder.join(name)) {
        found.extend(storage.entry(&side)?.map(|_| side.uri()));
    }
    Ok(found)
}
