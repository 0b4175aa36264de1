//! ID explain: find the people as id-merge does, and search the one that has both names for the shortest chain.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::fmt::Write;

use mr_api::input::excerpt;
use mr_api::prelude::*;
use mr_api::{Context, ensure};

use super::record::{ALIAS, Fact, HISTORY, OVERSIZE, Rules, split, split_alias};
use super::write::ByLabel;
use super::{Facts, Settings, components, read};

/// Shows the chain of records and shared numbers that makes two people one
///
/// Give it the arguments of the id-merge run in question. The exit status is 1 if the two are not linked.
#[derive(Args)]
pub struct IdExplain {
    /// That night's records
    increment: String,
    /// Two ids or numbers
    #[arg(num_args = 2, required = true, value_name = "ID_OR_NUMBER", action = clap::ArgAction::Set)]
    names: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

/// What a reducer found of a person who has at least one of the names.
#[derive(Serialize, Deserialize)]
struct Found {
    has: [bool; 2],
    chain: String,
}

impl Driver for IdExplain {
    const NAME: &str = "id-explain";

    fn jobs(catalog: &mut Catalog) {
        components::jobs(catalog.add::<read::Read>().add::<Explain>());
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (rules, names) = (self.settings.rules()?, [0, 1].map(|at| self.names[at].trim().to_owned()));
        let (labels, facts) = self.settings.label(self.increment, None, &rules, run)?;
        run.job(Explain { labels, facts, rules, names: names.clone() })?;
        let found = run.told::<Found>()?;
        for (at, name) in names.iter().enumerate().filter(|_| !run.is_dry()) {
            let is_known = found.iter().any(|person| person.has[at]);
            ensure!(
                is_known,
                "{} is no id or number that links anybody: it is absent, a placeholder, or only in oversize records",
                excerpt(name.as_bytes())
            );
        }
        match found.into_iter().find(|person| person.has == [true; 2]) {
            Some(person) => run.answer(person.chain, 0),
            None if run.is_dry() => {}
            None => run.answer(format!("{} and {} are not linked.\n", names[0], names[1]), 1),
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Explain {
    labels: Facts,
    facts: Facts,
    rules: Rules,
    names: [String; 2],
}

impl Job for Explain {
    const NAME: &str = "id-explain-search";

    fn plan(&self, plan: &mut Plan) {
        let persons = plan.dataset(Hashed).internal();
        plan.reduce_together([&self.labels, &self.facts], ByLabel::default(), &persons);
        plan.reduce(&persons, Search { rules: self.rules.clone(), names: self.names.clone() }, &());
    }
}

/// Whether it is an id or else a number, and its text.
type Link<'l> = (bool, &'l [u8]);

/// A person's lines are searched in memory.
const MOST_BYTES: usize = 256 << 20;

struct Search {
    rules: Rules,
    names: [String; 2],
}

impl Search {
    fn links<'l>(&self, kind: u8, line: &'l [u8]) -> Result<impl Iterator<Item = Link<'l>>> {
        let (ids, numbers) = match kind {
            OVERSIZE => ([None, None], &b""[..]),
            ALIAS => split_alias(line).map(|[id, survivor, _]| ([Some(id), Some(survivor)], &b""[..]))?,
            _ => split(line).map(|(id, numbers)| ([Some(id), None], numbers))?,
        };
        Ok(ids
            .into_iter()
            .flatten()
            .map(|id| (true, id))
            .chain(self.rules.numbers(numbers).map(|number| (false, number))))
    }

    /// Searches from the second name, so that following each link back leads there from the first.
    fn chain(&self, lines: &[Fact]) -> Result<String> {
        let mut sharers: foldhash::HashMap<Link<'_>, Vec<usize>> = Default::default();
        for (index, (kind, line)) in lines.iter().enumerate() {
            self.links(*kind, line)?.for_each(|link| sharers.entry(link).or_default().push(index));
        }
        let [first, second] = [0, 1].map(|at| self.names[at].as_bytes());
        let mut next: VecDeque<Link<'_>> =
            [(true, second), (false, second)].into_iter().filter(|link| sharers.contains_key(link)).collect();
        let mut onward: foldhash::HashMap<_, Option<(usize, Link<'_>)>> =
            next.iter().map(|&link| (link, None)).collect();
        let mut is_done = vec![false; lines.len()];
        let mut link = loop {
            let link = next.pop_front().context("the person's records are not linked")?;
            if link.1 == first {
                break link;
            }
            for &index in sharers[&link].iter().filter(|&&index| !std::mem::replace(&mut is_done[index], true)) {
                for other in self.links(lines[index].0, &lines[index].1)? {
                    if let Entry::Vacant(unseen) = onward.entry(other) {
                        unseen.insert(Some((index, link)));
                        next.push_back(other);
                    }
                }
            }
        };

        let mut text = String::new();
        loop {
            writeln!(text, "{} {}", if link.0 { "id" } else { "number" }, excerpt(link.1))?;
            let Some((index, further)) = onward[&link] else { break };
            let (kind, line) = &lines[index];
            let source = match *kind {
                ALIAS => "alias",
                HISTORY => "history record",
                _ => "increment record",
            };
            writeln!(text, "  is in the {source} {}, with", excerpt(line))?;
            link = further;
        }
        let retired = lines.iter().filter(|(kind, _)| *kind == ALIAS).count();
        let numbers = sharers.keys().filter(|(is_id, _)| !is_id).count();
        if self.rules.holds(numbers, (sharers.len() - numbers).saturating_sub(retired)) {
            writeln!(text, "This group reaches --threshold, so id-merge holds it instead of merging it.")?;
        }
        Ok(text)
    }
}

impl Reducer for Search {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Fact;
    type OutKey = ();
    type OutValue = ();

    fn reduce(&mut self, _: &[u8], facts: &mut impl Values<Vec<u8>, Fact>, out: &mut impl Emit<(), ()>) -> Result {
        let (mut has, mut bytes) = ([false; 2], 0);
        while let Some((kind, line)) = facts.next()? {
            bytes += line.len();
            for (_, text) in self.links(kind, line)? {
                has = [0, 1].map(|at| has[at] || text == self.names[at].as_bytes());
            }
        }
        let mut lines = Vec::new();
        if has == [true; 2] {
            ensure!(
                bytes <= MOST_BYTES,
                "the two are linked, in a group with over 256 MiB of records: too many to search"
            );
            facts.rewind()?;
            while let Some((kind, line)) = facts.next()? {
                lines.push((kind, line.to_vec()));
            }
        }
        match has {
            [false, false] => Ok(()),
            [true, true] => out.task().tell(&Found { has, chain: self.chain(&lines)? }),
            _ => out.task().tell(&Found { has, chain: String::new() }),
        }
    }
}
