//! What the user sees on stderr: a bar on a terminal and Hadoop's log lines otherwise, and then a summary.

mod summary;
mod timeline;

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mr_core::{Counters, Result};
use mr_proto::pb;
pub use summary::Cancelled;
pub(crate) use summary::{Summary, state};
pub(crate) use timeline::Timeline;

/// Logs keep every line, so they get few.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Reporter {
    name: String,
    /// What pages and YARN call the run.
    pub title: String,
    id: Option<String>,
    started: Instant,
    bar: Option<ProgressBar>,
    /// Whether a script parses what it says, even from a terminal.
    only_logs: bool,
    jobs: u32,
    logged: (Instant, [u32; 2]),
    status: pb::Status,
    waiting_for: String,
    pub expected_jobs: u32,
    /// For the page of `--report`.
    pub last_status: Option<pb::Status>,
    failures: Vec<pb::Failure>,
}

/// A closed pipe is no reason to fail a job.
fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

impl Reporter {
    pub fn new(name: &str, only_logs: bool) -> Reporter {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg} {elapsed}").expect("a valid template");
        let bar = (std::io::stderr().is_terminal() && !only_logs).then(|| ProgressBar::new(200).with_style(style));
        let started = Instant::now();
        Reporter {
            name: name.into(),
            title: name.into(),
            id: None,
            started,
            bar,
            only_logs,
            jobs: 0,
            logged: (started, [0; 2]),
            status: pb::Status::default(),
            waiting_for: String::new(),
            expected_jobs: 0,
            last_status: None,
            failures: Vec::new(),
        }
    }

    pub fn silent() -> Reporter {
        Reporter { bar: Some(ProgressBar::hidden()), ..Reporter::new("", false) }
    }

    fn log(&self, message: impl Display) {
        if self.bar.is_none() {
            say(format_args!("{} INFO mapreduce.Job: {message}", jiff::ZonedDateTime::now().strftime("%F %T,%3f")));
        }
    }

    pub fn begin(&mut self, id: &str) {
        self.log(format_args!("Submitted application {}", id.replacen("job", "application", 1)));
        self.log(format_args!("Running job: {id}"));
        self.id = Some(id.into());
    }

    pub fn begin_job(&mut self, name: &str) {
        self.jobs += 1;
        let title = if name == self.name { name.into() } else { format!("Step {}: {name}", self.jobs) };
        if name != self.name {
            self.log(&title);
        }
        self.bar.iter().for_each(|bar| bar.set_prefix(title.clone()));
        self.logged.1 = [u32::MAX; 2];
        self.status = pb::Status { step: title, progress: self.overall(0.0), ..pb::Status::default() };
    }

    /// How far the run is, when its current job is this far. A run that outlasts what was expected never quite ends.
    fn overall(&self, job: f32) -> f32 {
        let jobs =
            if self.jobs <= self.expected_jobs || self.jobs == 1 { self.expected_jobs.max(1) } else { self.jobs + 1 };
        self.status.progress.min(0.99).max(((self.jobs - 1) as f32 + job) / jobs as f32)
    }

    /// Says something that is worth a line on a terminal too.
    pub fn announce(&self, message: String) {
        self.log(&message);
        self.bar.iter().for_each(|bar| bar.println(&message));
    }

    pub fn attempt_failed(&mut self, failure: pb::Failure, cause: &str) {
        if !failure.last {
            let name = failure.name(self.id.as_deref().unwrap_or_default());
            self.announce(format!("Task Id : {name}, Status : FAILED\n{cause}"));
        }
        self.failures.truncate(mr_master::service::KEPT_FAILURES - 1);
        self.failures.insert(0, failure);
    }

    pub fn waiting(&mut self, reason: String) {
        if !reason.is_empty() && reason != self.waiting_for {
            self.announce(format!("Waiting: {reason}"));
            self.waiting_for = reason;
        }
    }

    pub fn status(&self, counters: &Counters) -> pb::Status {
        let counters = counters.groups().flat_map(|(group, totals)| {
            totals.iter().map(|(name, &total)| pb::Counter { group: group.into(), name: name.clone(), total })
        });
        pb::Status { counters: counters.collect(), ..self.status.clone() }
    }

    pub fn progress(&mut self, [map, reduce, job]: [f32; 3]) {
        self.status.progress = self.overall(job);
        (self.status.map, self.status.reduce, self.waiting_for) = (map, reduce, String::new());
        let percents @ [map, reduce] = [map, reduce].map(|share| (share * 100.0) as u32);
        if let Some(bar) = &self.bar {
            bar.set_position((map + reduce).into());
            bar.set_message(format!("map {map:3}% reduce {reduce:3}%"));
        } else if percents != self.logged.1 && (percents == [100; 2] || self.logged.0.elapsed() > LOG_INTERVAL) {
            self.log(format_args!(" map {map}% reduce {reduce}%"));
            self.logged = (Instant::now(), percents);
        }
    }

    /// The run's page, as one file.
    pub fn page(&mut self, outcome: &Result) -> String {
        let finished_ms = jiff::Timestamp::now().as_millisecond();
        mr_master::pages::report(&pb::RunInfo {
            run: 0,
            id: self.id.clone().unwrap_or_default(),
            name: self.title.clone(),
            user: whoami::username().unwrap_or_default(),
            state: state(outcome).into(),
            started_ms: finished_ms - self.started.elapsed().as_millis() as i64,
            finished_ms,
            status: self.last_status.take(),
            error: outcome.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default(),
            failures: std::mem::take(&mut self.failures),
        })
    }

    pub fn conclude(self, summary: &Summary, outcome: &Result, json: bool) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        let (elapsed, state) = (self.started.elapsed(), state(outcome).as_str_name());
        match (&self.id, outcome) {
            (None, _) => {}
            (Some(id), Ok(())) => {
                self.log(format_args!("Job {id} completed successfully"));
                self.log(summary.hadoop_counters());
            }
            (Some(id), Err(error)) => {
                let reason = format!("{error:#}");
                self.log(format_args!(
                    "Job {id} failed with state {state} due to: {}",
                    reason.lines().next().unwrap_or_default()
                ));
            }
        }
        let text = summary.text(&self.name, elapsed, outcome);
        // What a dry run found is its result.
        let is_result = summary.is_dry && outcome.is_ok() && !json;
        let result = match () {
            () if json => format!("{:#}\n", summary.json(&self.name, self.id.as_deref(), elapsed, outcome)),
            () if is_result => format!("{text}\n"),
            () => summary.answer.0.clone(),
        };
        match () {
            () if is_result => {}
            () if self.only_logs && outcome.is_ok() => text.lines().for_each(|line| self.log(line.trim_start())),
            () => say(text),
        }
        let _ = std::io::stdout().write_all(result.as_bytes());
    }
}
