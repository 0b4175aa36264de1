//! 1,000 workers run 100,000 maps and 2,000 reducers: `cargo bench -p mr-master`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mr_master::scheduler::*;

const WORKERS: u64 = 1000;

fn main() {
    let (started, mut scheduler) = (Instant::now(), Scheduler::new(0));
    let host = |number: u64| format!("host{}", number % WORKERS);
    let replicas = (0..100_000).map(|map| (0..3).map(|copy| host(map * 7 + copy * 131)).collect()).collect();
    let mut events: VecDeque<Event> =
        (0..WORKERS).map(|worker| Event::Join { worker, host: host(worker), slots: 4 }).collect();
    events.extend([
        Event::Open(0, Policy { max_attempts: 4, speculate: true }),
        Event::Submit(0, StageOrder { reads: vec![], writes: vec![0], hosts: replicas, width: 0 }),
        Event::Submit(0, StageOrder { reads: vec![0], writes: vec![], hosts: vec![Vec::new(); 2000], width: 0 }),
        Event::Release(0, 0),
    ]);
    let mut decisions = 0u64;
    while let Some(event) = events.pop_front() {
        for effect in scheduler.handle(event) {
            let Effect::Start { on, .. } = effect else { continue };
            decisions += 1;
            events.push_back(Event::Heartbeat { worker: on.worker, attempts: vec![on.attempt] });
            events.push_back(Event::Ended(on, Outcome::Done { digest: 0 }));
            events.extend(decisions.is_multiple_of(WORKERS).then(|| Event::Tick(Duration::from_micros(decisions))));
        }
    }
    assert_eq!(decisions, 102_000);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    println!("{:.0} decisions a second; peak memory {peak}", decisions as f64 / started.elapsed().as_secs_f64());
}
