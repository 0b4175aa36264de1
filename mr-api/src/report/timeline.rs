//! When and where each attempt of a run ran, and a picture of that whose size does not grow with the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Instant;

use mr_proto::pb::{Bar, Lane, Running, State};

const MAX_WORKERS: usize = 64;
const MAX_LANES: usize = 128;
/// About how many bars there may be before neighbours merge.
const MAX_BARS: usize = 1000;

pub(crate) struct Timeline {
    started: Instant,
    /// Each worker's attempts, as a bar each.
    pub workers: BTreeMap<String, BTreeMap<u64, Bar>>,
    running: BTreeSet<(String, u64)>,
}

impl Timeline {
    pub fn new() -> Timeline {
        Timeline { started: Instant::now(), workers: BTreeMap::new(), running: BTreeSet::new() }
    }

    /// Notes what has become of an attempt by now.
    pub fn enter(&mut self, Running { attempt, stage, task, host, took_ms, .. }: &Running, state: State) {
        let end_ms = self.started.elapsed().as_millis() as u64;
        let bar = Bar {
            start_ms: end_ms.saturating_sub(*took_ms),
            end_ms,
            stage: *stage,
            task: *task,
            attempt: *attempt,
            count: 1,
            state: state.into(),
        };
        self.workers.entry(host.clone()).or_default().insert(*attempt, bar);
        match state {
            State::Running => self.running.insert((host.clone(), *attempt)),
            _ => self.running.remove(&(host.clone(), *attempt)),
        };
    }

    /// Notes all that are running. One that was, and has left no word, was stopped or lost.
    pub fn observe(&mut self, running: &[Running]) {
        for (host, attempt) in std::mem::take(&mut self.running) {
            self.workers.entry(host).or_default().entry(attempt).and_modify(|bar| bar.set_state(State::Killed));
        }
        running.iter().for_each(|attempt| self.enter(attempt, State::Running));
    }

    /// Rows of bars, and the number of workers that are left out.
    pub fn lanes(&self) -> (Vec<Lane>, u32) {
        let (shown, mut lanes) = (self.workers.len().min(MAX_WORKERS), Vec::new());
        for (worker, attempts) in self.workers.iter().take(shown) {
            lanes.extend(
                pack(attempts.values().copied().collect(), MAX_LANES / shown)
                    .into_iter()
                    .map(|bars| Lane { worker: worker.clone(), bars }),
            );
        }
        if lanes.iter().map(|lane| lane.bars.len()).sum::<usize>() > MAX_BARS {
            let most = MAX_BARS.div_ceil(lanes.len());
            lanes.iter_mut().for_each(|lane| merge(&mut lane.bars, most));
        }
        (lanes, (self.workers.len() - shown) as u32)
    }
}

/// Puts each bar in the lane that is free first, or in a new one while there are fewer than `most`.
fn pack(mut bars: Vec<Bar>, most: usize) -> Vec<Vec<Bar>> {
    let (mut lanes, mut ends) = (Vec::<Vec<Bar>>::new(), BinaryHeap::new());
    bars.sort_by_key(|bar| bar.start_ms);
    for bar in bars {
        // The driver hears of an end a little late.
        let slack = 2 + (bar.end_ms - bar.start_ms) / 8;
        let is_free = ends.peek().is_some_and(|&Reverse((end, _))| end <= bar.start_ms + slack || lanes.len() == most);
        let lane = if is_free { ends.pop().map(|Reverse((_, lane))| lane) } else { None }.unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), Vec::new());
        lanes[lane].push(bar);
        ends.push(Reverse((bar.end_ms, lane)));
    }
    lanes
}

/// Joins short neighbours until about `most` are left. A few failures stay apart, since they lead to logs.
fn merge(bars: &mut Vec<Bar>, most: usize) {
    let (span, mut spared) = (bars.iter().map(|bar| bar.end_ms).max().unwrap_or(0) / most as u64, 0);
    bars.dedup_by(|next, kept| {
        let is_spared = [&*next, &*kept].iter().any(|bar| bar.state() == State::Failed) && spared < most;
        let joins = !is_spared && next.end_ms <= kept.start_ms + span.max(1);
        spared += usize::from(is_spared);
        if joins {
            (kept.end_ms, kept.count) = (kept.end_ms.max(next.end_ms), kept.count + next.count);
        }
        joins
    });
}
