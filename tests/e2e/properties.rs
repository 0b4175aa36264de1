//! Each job against its plain reference, on seeded input, under any threads, splits and memory.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::generate::{self, lines, tuning};
use crate::reference::{self, Night};
use crate::support::{Sandbox, data, seeds, sorted};

/// Spreads the lines of `text` over a few files, of which some are compressed, end in CRLF, or lack their last LF.
fn scatter(here: &Sandbox, rng: &mut Rng, folder: &str, text: &str) {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let cuts = sorted((0..rng.usize(..4)).map(|_| rng.usize(..=lines.len())).chain([0, lines.len()]));
    for (index, range) in cuts.windows(2).enumerate() {
        let mut text = lines[range[0]..range[1]].concat();
        match rng.u32(..4) {
            0 => text = text.replace('\n', "\r\n"),
            1 if text.len() > 1 && !text.ends_with("\n\n") => drop(text.pop()),
            _ => {}
        }
        here.write(&format!("{folder}/{index}{}", rng.choice(["", "", ".gz"]).unwrap()), text);
    }
}

/// Runs `job` into `out` and again with other tuning, checks that every byte is the same, and says if one spilled.
fn run_twice(here: &Sandbox, rng: &mut Rng, job: &str, out: &str) -> bool {
    let reducers = rng.choice(["", "--reducers 1", "--reducers 5"]).unwrap();
    let spilled = [out, "again"].map(|out| {
        let ran = here.mr(&format!("run {job} {out} {reducers} {} --json", tuning(rng)));
        ran.succeeds().counter("Shuffle", "bytes spilled") > 0
    });
    assert_eq!(here.tree(out), here.tree("again"));
    here.remove("again");
    spilled.contains(&true)
}

/// Calls `check` with a sandbox, its input and what `job` made of it in `out`.
fn for_inputs(job: &str, generate: fn(&mut Rng, usize) -> String, check: impl Fn(&Sandbox, &str)) {
    let mut spills = 0;
    for mut rng in seeds(12) {
        let (here, count) = (Sandbox::new(), rng.choice([0, 1, 40, 3000, 3000, 3000]).unwrap());
        let text = generate(&mut rng, count);
        scatter(&here, &mut rng, "in", &text);
        spills += u32::from(run_twice(&here, &mut rng, &format!("{job} in"), "out"));
        check(&here, &text);
    }
    assert!(spills > 0, "no run spilled");
}

#[test]
fn wordcount() {
    for_inputs("wordcount", generate::text, |here, text| {
        assert_eq!(sorted(here.parts("out").lines()), sorted(reference::wordcount(text).lines()));
        let is_in_order = |part: &String| part.lines().is_sorted_by_key(|line| line.split('\t').next());
        assert!(data(here.tree("out")).values().all(is_in_order));
    });
}

#[test]
fn sort_ties_follow_input_order() {
    for_inputs("sort", generate::text, |here, text| assert_eq!(here.parts("out"), reference::sort(text)));
}

#[test]
fn date_split() {
    for_inputs("date-split", generate::dated, |here, text| {
        assert_eq!(data(here.tree("out")), reference::date_split(text))
    });
}

#[test]
fn secondary_sort() {
    for (job, gap) in [("secondary-sort", None), ("secondary-sort --max-gap 1m", Some(60))] {
        for_inputs(job, generate::stays, |here, text| {
            assert_eq!(here.parts("out"), reference::secondary_sort(text, gap))
        });
    }
}

#[test]
fn id_merge_over_several_nights() {
    let (mut spills, mut held, mut retired) = (0, 0, 0);
    for mut rng in seeds(6) {
        let (here, mut expected, range) = (Sandbox::new(), Night::default(), rng.choice([30, 1500]).unwrap());
        for night in 0..4 {
            let (threshold, increment) =
                (rng.choice([0, 6, 12, 1000]).unwrap(), generate::records(&mut rng, range / 3, range));
            scatter(&here, &mut rng, &format!("in{night}"), &increment);
            let placeholders = if night == 2 { "hub0" } else { "unused" };
            let history = if night == 0 { String::new() } else { format!("--history out{}", night - 1) };
            // With little room for union-find, the loop takes several rounds.
            let room = format!("-D mr.id-merge.union-find.bytes={}", rng.choice([200, 1 << 24]).unwrap());
            let job =
                format!("id-merge {history} --threshold {threshold} --placeholders {placeholders} {room} in{night}");
            spills += u32::from(run_twice(&here, &mut rng, &job, &format!("out{night}")));
            expected = reference::id_merge(&expected, &increment, threshold, &[placeholders]);
            assert_eq!(Night::read(&here, &format!("out{night}")), expected, "night {night}");
            (held, retired) = (held + expected.held.len(), retired + expected.aliases.len());
        }
    }
    assert!(spills > 0 && held > 0 && retired > 0);
}

#[test]
fn thirty_nights_lose_no_record_and_every_id_ever_issued_resolves() {
    let (here, rng) = (Sandbox::new(), &mut Rng::with_seed(30));
    let (mut expected, mut records, mut released, mut bridged) = (Night::default(), String::new(), false, false);
    for night in 0..30 {
        let increment = generate::records(rng, 40, 900);
        let placeholders = ["none", "hub0", "hub1"][..1 + night / 10].to_vec();
        let history = if night == 0 { String::new() } else { format!("--history out{}", night - 1) };
        let job = format!(
            "run id-merge in out{night} {history} --threshold 16 --placeholders {} --overwrite",
            placeholders.join(",")
        );
        here.write("in", &increment);
        (0..=usize::from(night == 17)).for_each(|_| _ = here.mr(&job).succeeds());
        let before = std::mem::take(&mut expected);
        expected = reference::id_merge(&before, &increment, 16, &placeholders);
        let got = Night::read(&here, &format!("out{night}"));
        assert_eq!(got, expected, "night {night}");
        released |= before.held.iter().any(|line| !got.held.contains(line));
        bridged |= got.aliases.iter().any(|alias| alias.ends_with("history"));

        records += &increment;
        let people: BTreeMap<&str, &str> = got.people.lines().map(|line| line.split_once(':').unwrap()).collect();
        let aliases: BTreeMap<&str, &str> =
            got.aliases.iter().map(|line| line.rsplit_once('\t').unwrap().0.split_once('\t').unwrap()).collect();
        assert!(aliases.values().all(|survivor| people.contains_key(survivor)));
        for record in records.lines().filter(|record| !got.held.iter().any(|held| held == record)) {
            let (id, numbers) = record.split_once(':').unwrap();
            let known: Vec<&str> = people[aliases.get(id).unwrap_or(&id)].split(' ').collect();
            assert!(
                numbers.split(' ').filter(|number| number.starts_with('n')).all(|number| known.contains(&number)),
                "{record}"
            );
        }
    }
    assert!(released && bridged);
}

#[test]
fn id_merge_rounds_do_not_follow_the_length_of_a_chain() {
    let (here, mut ids) = (Sandbox::new(), Vec::from_iter(1..=20_000));
    Rng::with_seed(1).shuffle(&mut ids);
    here.write("in", lines(ids.len(), |at| format!("{}:n{at} n{}", ids[at], at + 1)));
    let ran = here.mr("run id-merge in out --threshold 0 --memory 1M -D mr.id-merge.union-find.bytes=300000");
    let rounds = ran.succeeds().stderr.split("Rounds: ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    assert!((3..25).contains(&rounds), "{rounds} rounds");
    let numbers = sorted((0..=ids.len()).map(|at| format!("n{at}"))).join(" ");
    assert_eq!(here.parts("out"), format!("1:{numbers}\n"));
}

#[test]
fn input_of_many_buckets_gives_the_same_bytes_in_any_memory() {
    let (here, text) = (Sandbox::new(), generate::text(&mut Rng::with_seed(1), 200_000));
    here.write("in", &text);
    for memory in ["2M", "1G"] {
        here.mr(&format!("run sort in {memory} --memory {memory} --reducers 7")).succeeds();
    }
    assert!(here.tree("2M") == here.tree("1G") && here.parts("1G") == reference::sort(&text));
}
