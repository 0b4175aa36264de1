//! What is slowing a run down, in words.

use std::collections::BTreeMap;

use mr_core::Counter;
use mr_master::pages::{bytes, count, duration};
use mr_proto::pb::State;

use super::profile::{Timed, quartiles};

/// Below these, nothing is worth a word.
const RECORDS: u64 = 10_000;
const LOST_MS: u64 = 1000;
const MAX_FINDINGS: usize = 8;

pub(super) fn findings(stages: &[Timed<'_>]) -> Vec<String> {
    let of_stages = stages.iter().filter_map(|timed| hot_key(timed).or_else(|| large_task(timed)));
    spilling(stages).into_iter().chain(slow_workers(stages)).chain(of_stages).take(MAX_FINDINGS).collect()
}

fn hot_key(timed: &Timed<'_>) -> Option<String> {
    let (records, key) = timed.stage.reports().map(|report| &report.largest_group).max()?;
    let [all, groups] = [Counter::RECORDS_RECEIVED, Counter::REDUCE_GROUPS].map(|counter| timed.stage.total(counter));
    let (is_done, fair) = (timed.stage.tasks.iter().all(Option::is_some), all / timed.stage.tasks.len() as u64);
    // Where all groups are large, none is hot.
    let is_hot = *records >= RECORDS
        && (*records >= all / 4 || *records >= 2 * fair)
        && (records * groups > 3 * all || *records > all / 10 * 9);
    let key = key.as_ref().map_or(String::new(), |key| format!(", {key},"));
    (is_done && is_hot).then(|| {
        format!(
            "One hot key{key} has {} of the {} records of {}, and one task must reduce them all. Filter it out, combine its values, or add a part to the key.",
            count(*records), count(all), timed.stage.name
        )
    })
}

fn large_task(timed: &Timed<'_>) -> Option<String> {
    let &[_, _, median, _, most] = &quartiles(timed.stage.reports().map(|report| timed.size(report)).collect())[..]
    else {
        return None;
    };
    let longest = timed.attempts.iter().map(|(_, bar)| bar.end_ms - bar.start_ms).max()?;
    let (spell, advice): (fn(u64) -> String, _) = match timed.reduces() {
        true => (|records| count(records) + " records", "The keys are spread unevenly over the parts."),
        false => (bytes, "A compressed file cannot be split; several smaller ones can be read at once."),
    };
    (most > 4 * median && longest > LOST_MS && longest > timed.took_ms() / 2).then(|| {
        format!("One task of {} read {}, and a typical one {}. {advice}", timed.stage.name, spell(most), spell(median))
    })
}

fn spilling(stages: &[Timed<'_>]) -> Option<String> {
    let total = |counter| stages.iter().map(|timed| timed.stage.total(counter)).sum::<u64>();
    let [spilled, sent] = [Counter::BYTES_SPILLED, Counter::BYTES_SENT].map(total);
    (spilled > 1 << 20 && spilled > sent / 2).then(|| {
        format!("Heavy spilling: {} went to scratch files for want of memory, in a shuffle of {}. Give the job, or its workers, more --memory.", bytes(spilled), bytes(sent))
    })
}

/// Compares each attempt with what the other workers took for a task of the same stage and size.
fn slow_workers(stages: &[Timed<'_>]) -> Vec<String> {
    // The time that each worker took, and that the others would have.
    let mut times: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
    for timed in stages {
        let mut work: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
        for (worker, bar) in timed.attempts.iter().filter(|(_, bar)| bar.state() != State::Failed) {
            if let Some((_, report)) = &timed.stage.tasks[bar.task as usize] {
                let [took, size] = work.entry(worker).or_default();
                (*took, *size) = (*took + (bar.end_ms - bar.start_ms) as f64, *size + timed.size(report).max(1) as f64);
            }
        }
        let [all_took, all_size] = [0, 1].map(|which| work.values().map(|totals| totals[which]).sum::<f64>());
        for (worker, &[took, size]) in work.iter().filter(|_| work.len() > 1) {
            let [real, expected] = times.entry(worker).or_default();
            (*real, *expected) = (*real + took, *expected + size * (all_took - took) / (all_size - size));
        }
    }
    let finding = |(worker, [real, expected]): (&str, [f64; 2])| {
        (real > 2.5 * expected && real - expected > LOST_MS as f64).then(|| {
            format!("A slow worker: {worker} spent {} on tasks that the others would do in {}. Look at its load, disks and network.", duration(real as u64), duration(expected as u64))
        })
    };
    times.into_iter().filter_map(finding).take(3).collect()
}
