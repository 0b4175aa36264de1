//! A program of named jobs: its command line, and one run from start to exit status.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use mr_core::task::catch_panic;
use mr_core::{Job, Result};
use mr_worker::{Budget, Catalog};

use crate::driver::{Driver, Run};
use crate::engine::Local;
use crate::options::Options;
use crate::report::{Reporter, Summary};

/// The whole `main` of a program with one job.
pub fn main<J: Job + Args>() -> ExitCode {
    Program::new().job::<J>().main()
}

/// The process's arguments, with Hadoop's single-dash options spelt as the others are.
#[doc(hidden)]
pub fn hadoop_arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
        if let Some(option @ ("-conf" | "-fs")) = argument.to_str() {
            *argument = format!("-{option}").into();
        }
    }
    arguments
}

/// The jobs and drivers that users can start by name. A `main` is `Program::new().job::<A>().driver::<B>().main()`.
#[derive(Default)]
pub struct Program {
    entries: Vec<Entry>,
    catalog: Catalog,
}

struct Entry {
    name: &'static str,
    add_arguments: fn(Command) -> Command,
    drive: fn(&ArgMatches, &mut Run<'_>) -> Result,
}

impl Program {
    /// A program with nothing in it.
    pub fn new() -> Program {
        Program::default()
    }

    /// Adds a job, whose fields are its arguments.
    pub fn job<J: Job + Args>(mut self) -> Program {
        self.catalog.add::<J>();
        let drive = |matches: &ArgMatches, run: &mut Run<'_>| run.job(J::from_arg_matches(matches)?).map(drop);
        self.entries.push(Entry { name: J::NAME, add_arguments: J::augment_args, drive });
        self
    }

    /// Adds a driver, whose fields are its arguments.
    pub fn driver<D: Driver>(mut self) -> Program {
        D::jobs(&mut self.catalog);
        let drive = |matches: &ArgMatches, run: &mut Run<'_>| D::from_arg_matches(matches)?.drive(run);
        self.entries.push(Entry { name: D::NAME, add_arguments: D::augment_args, drive });
        self
    }

    /// Runs what the command line asks for. The name of a program's only job may be left out.
    pub fn main(self) -> ExitCode {
        let mut arguments = hadoop_arguments();
        if let [only] = &self.entries[..]
            && arguments.get(1).is_none_or(|first| first != only.name)
        {
            arguments.insert(arguments.len().min(1), only.name.into());
        }
        self.run(&self.commands(Command::new("job")).get_matches_from(arguments))
    }

    /// Adds a subcommand for each job and driver.
    #[doc(hidden)]
    pub fn commands(&self, parent: Command) -> Command {
        let command = |entry: &Entry| {
            let own = (entry.add_arguments)(Command::new(entry.name));
            let (about, long_about) = (own.get_about().cloned(), own.get_long_about().cloned());
            Options::augment_args(own)
                .about(about.unwrap_or_default())
                .long_about(long_about.map_or(clap::builder::Resettable::Reset, Into::into))
        };
        let parent = parent.subcommands(self.entries.iter().map(command)).subcommand_required(true);
        parent
            .arg_required_else_help(true)
            .subcommand_value_name("JOB")
            .subcommand_help_heading("Jobs")
            .disable_help_subcommand(true)
    }

    /// Runs the subcommand in `matches`.
    #[doc(hidden)]
    pub fn run(&self, matches: &ArgMatches) -> ExitCode {
        let (name, matches) = matches.subcommand().expect("a job is required");
        let entry = self.entries.iter().find(|entry| entry.name == name).expect("it was parsed as one of these");
        let options = Options::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
        let (mut reporter, mut summary) = (Reporter::new(name), Summary::default());
        let mut run = || {
            let budget = Budget::new(options.memory, options.threads)?;
            let environment = Arc::new(budget.environment(options.config()?));
            let engine = Box::new(Local::new(environment.clone(), budget.threads, &self.catalog)?);
            let mut run = Run::new(engine, environment, budget.threads, &self.catalog, &mut reporter, &mut summary)?;
            let outcome = catch_panic(|| (entry.drive)(matches, &mut run));
            run.end(outcome)
        };
        let outcome = run();
        reporter.conclude(&summary, &outcome, options.json);
        if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
