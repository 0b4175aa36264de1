//! `mr job`: the runs on a cluster, in the words of `mapred job`.

use std::fmt::Write;

use mr_api::{Context, Result, ensure};
use mr_proto::{MasterClient, pb};

use crate::master::{Address, ask};

#[derive(clap::Args)]
pub struct Job {
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    action: Action,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Action {
    /// Lists the runs that are going on, or all that the master remembers (also -list, as with the others)
    #[arg(long, value_name = "all", value_parser = ["all"], hide_possible_values = true)]
    list: Option<Option<String>>,
    /// Shows a run's state, progress and counters
    #[arg(long, value_name = "ID")]
    status: Option<String>,
    /// Cancels a run
    #[arg(long, value_name = "ID")]
    kill: Option<String>,
    /// Prints one counter
    #[arg(long, num_args = 3, value_names = ["ID", "GROUP", "NAME"])]
    counter: Vec<String>,
    /// Prints the error and output of a run's failed attempts, or of one
    #[arg(long, num_args = 1..=2, value_names = ["ID", "ATTEMPT"])]
    logs: Vec<String>,
}

impl Job {
    pub fn run(self) -> Result {
        let join = self.address.master.read()?;
        let text = ask(&join, async |master| self.action.ask(master).await)?;
        // A closed pipe only means that the reader has seen enough.
        let _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
        Ok(())
    }
}

impl Action {
    async fn ask(&self, mut master: MasterClient) -> Result<String> {
        let id = self.status.iter().chain(&self.kill).chain(&self.counter).chain(&self.logs).next();
        let query = pb::Query { id: id.cloned().unwrap_or_default() };
        let runs = master.list(query).await?.into_inner().runs;
        let Some(id) = id else { return Ok(list(runs, matches!(self.list, Some(Some(_))))) };
        let run = runs.into_iter().find(|run| run.id == *id).with_context(|| format!("it knows no job {id}"))?;
        if self.kill.is_some() {
            ensure!(run.state() == pb::State::Running, "{id} is already over: {}", run.state().as_str_name());
            let ending = pb::Ending {
                run: run.run,
                state: pb::State::Killed.into(),
                error: "it was killed by `mr job -kill`".into(),
                status: None,
            };
            master.finish(ending).await?;
            return Ok(format!("Killed job {id}\n"));
        }
        if let [_, group, name] = &self.counter[..] {
            let mut counters = run.status.iter().flat_map(|status| &status.counters);
            // Hadoop's own counters also go by the names of their Java constants.
            let is_constant = |counter: &pb::Counter| {
                group.starts_with("org.apache.hadoop.") && counter.name.to_uppercase().replace(' ', "_") == *name
            };
            let total =
                counters.find(|counter| (&counter.group, &counter.name) == (group, name) || is_constant(counter));
            return Ok(format!("{}\n", total.with_context(|| format!("{id} has no counter {name} in {group}"))?.total));
        }
        if self.logs.is_empty() { status(&run) } else { logs(&run, self.logs.get(1)) }
    }
}

fn list(mut runs: Vec<pb::RunInfo>, all: bool) -> String {
    runs.retain(|run| all || run.state() == pb::State::Running);
    let mut text = format!("Total jobs:{}\nJobId\tJobName\tState\tStartTime\tUserName\n", runs.len());
    for run in runs {
        let (name, state) = (run.name.escape_debug(), run.state().as_str_name());
        text += &format!("{}\t{name}\t{state}\t{}\t{}\n", run.id, run.started_ms, run.user.escape_debug());
    }
    text
}

fn status(run: &pb::RunInfo) -> Result<String> {
    let pb::Status { step, map, reduce, counters, .. } = run.status.clone().unwrap_or_default();
    let mut text = format!("Job: {}\nJob name: {}\nJob state: {}\n", run.id, run.name, run.state().as_str_name());
    writeln!(text, "Step: {step}\nmap() completion: {map:?}\nreduce() completion: {reduce:?}")?;
    writeln!(text, "reason for failure: {}\nCounters: {}", run.error, counters.len())?;
    for group in counters.chunk_by(|a, b| a.group == b.group) {
        writeln!(text, "\t{}", group[0].group)?;
        group.iter().try_for_each(|counter| writeln!(text, "\t\t{}={}", counter.name, counter.total))?;
    }
    Ok(text)
}

fn logs(run: &pb::RunInfo, wanted: Option<&String>) -> Result<String> {
    let mut text = String::new();
    for failure in run.failures.iter().rev().filter(|failure| wanted.is_none_or(|id| *id == failure.name(&run.id))) {
        writeln!(text, "{} failed on {}: {}\n{}", failure.name(&run.id), failure.host, failure.message, failure.log)?;
    }
    ensure!(
        wanted.is_none() || !text.is_empty(),
        "it has no log of that attempt; it keeps those of the last 20 that failed"
    );
    Ok(if text.is_empty() { format!("No attempt of {} has failed.\n", run.id) } else { text })
}
