//! The built-in jobs, written as plainly as can be, for clean input that fits in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::support::Tree;

pub fn wordcount(text: &str) -> String {
    let mut counts = BTreeMap::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
    counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect()
}

pub fn sort(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_by_key(|line| line.split('\t').next());
    lines.iter().map(|line| format!("{line}\n")).collect()
}

pub fn date_split(text: &str) -> Tree {
    let mut tree = Tree::new();
    for line in text.lines() {
        let day = &line.split('\t').nth(11).unwrap()[..10];
        *tree.entry(format!("{}/{day}.txt", day.replace('-', "/"))).or_default() += &format!("{line}\n");
    }
    tree
}

/// All of the stays start on one day.
pub fn secondary_sort(text: &str, max_gap: Option<i64>) -> String {
    const SECOND: i64 = 1_000_000_000;
    let number = |text: &str| text.parse::<i64>().unwrap();
    let start = |row: &[String]| {
        let (clock, fraction) = row[3][11..].split_once('.').unwrap_or((&row[3][11..], ""));
        clock.split(':').fold(0, |total, part| total * 60 + number(part)) * SECOND + number(&format!("{fraction:0<9}"))
    };
    let mut rows: Vec<Vec<String>> = text.lines().map(|line| line.split('\t').map(String::from).collect()).collect();
    rows.sort_by_cached_key(|row| (row[0].clone(), Reverse(start(row))));
    let runs = rows.chunk_by(|later, earlier| {
        let gap = start(later) - start(earlier) - number(&earlier[6]) * SECOND;
        later[..2] == earlier[..2] && max_gap.is_none_or(|most| gap <= most * SECOND)
    });
    let merge = |run: &[Vec<String>]| {
        let mut earliest = run[run.len() - 1].clone();
        earliest[6] = run.iter().map(|row| number(&row[6])).sum::<i64>().to_string();
        earliest.join("\t") + "\n"
    };
    runs.map(merge).collect()
}

/// What one night of id-merge leaves for the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Night {
    pub people: String,
    /// These two are sorted.
    pub aliases: Vec<String>,
    pub held: Vec<String>,
}

struct Record<'t> {
    line: &'t str,
    id: &'t str,
    numbers: BTreeSet<&'t str>,
    is_new: bool,
}

fn id_order(id: &str) -> (bool, Option<u128>, &str) {
    let number = id.parse().ok();
    (number.is_none(), number, id)
}

/// The indices of the records of each person.
fn groups(records: &[Record<'_>]) -> Vec<Vec<usize>> {
    let links = |at: usize| records[at].numbers.iter().map(|&number| (true, number)).chain([(false, records[at].id)]);
    let mut sharers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    (0..records.len()).for_each(|at| links(at).for_each(|link| sharers.entry(link).or_default().push(at)));
    let (mut seen, mut groups) = (BTreeSet::new(), Vec::new());
    for first in 0..records.len() {
        let (mut group, mut next) = (Vec::new(), vec![first]);
        while let Some(at) = next.pop() {
            if seen.insert(at) {
                group.push(at);
                next.extend(links(at).filter_map(|link| sharers.remove(&link)).flatten());
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

pub fn id_merge(history: &Night, increment: &str, threshold: usize, placeholders: &[&str]) -> Night {
    let threshold = if threshold == 0 { usize::MAX } else { threshold };
    let mut aliases: BTreeMap<&str, (&str, &str)> = BTreeMap::new();
    for line in &history.aliases {
        let fields: Vec<&str> = line.split('\t').collect();
        aliases.insert(fields[0], (fields[1], fields[2]));
    }
    let is_real = |number: &&str| !["NULL", "\\N", "000", "-"].iter().chain(placeholders).any(|word| word == number);
    let new_lines = history.held.iter().map(String::as_str).chain(increment.lines());
    let (mut records, mut held) = (Vec::new(), Vec::new());
    for (line, is_new) in history.people.lines().map(|line| (line, false)).chain(new_lines.map(|line| (line, true))) {
        let (id, numbers) = line.split_once(':').unwrap();
        let id = aliases.get(id).map_or(id, |&(survivor, _)| survivor);
        let numbers: BTreeSet<&str> = numbers.split_whitespace().filter(is_real).collect();
        match is_new && numbers.len() >= threshold {
            true => held.push(line.to_owned()),
            false => records.push(Record { line, id, numbers, is_new }),
        }
    }

    let mut people = BTreeMap::new();
    for group in groups(&records) {
        let group = || group.iter().map(|&at| &records[at]);
        let numbers: BTreeSet<&str> = group().flat_map(|record| record.numbers.clone()).collect();
        let ids: BTreeSet<&str> = group().map(|record| record.id).collect();
        if numbers.len().max(ids.len()) >= threshold {
            held.extend(group().filter(|record| record.is_new).map(|record| record.line.to_owned()));
            people.extend(group().filter(|record| !record.is_new).map(|old| (id_order(old.id), old.numbers.clone())));
            continue;
        }
        let survivor = group().min_by_key(|record| (record.is_new, id_order(record.id))).unwrap().id;
        for id in ids.into_iter().filter(|&id| id != survivor) {
            let is_old = group().any(|record| record.id == id && !record.is_new);
            aliases.insert(id, (survivor, if is_old { "history" } else { "increment" }));
        }
        people.insert(id_order(survivor), numbers);
    }

    let alias = |(id, &(to, origin)): (&&str, &(&str, &str))| {
        format!("{id}\t{}\t{origin}", aliases.get(to).map_or(to, |&(further, _)| further))
    };
    let line =
        |((.., id), numbers): ((_, _, &str), BTreeSet<&str>)| format!("{id}:{}\n", Vec::from_iter(numbers).join(" "));
    let [aliases, held] = [aliases.iter().map(alias).collect(), held].map(crate::support::sorted);
    Night { people: people.into_iter().map(line).collect(), aliases, held }
}

impl Night {
    pub fn read(here: &crate::support::Sandbox, output: &str) -> Night {
        let side = |name| crate::support::sorted(here.parts(&format!("{output}/{name}")).lines().map(String::from));
        Night { people: here.parts(output), aliases: side("_aliases"), held: side("_held") }
    }
}
