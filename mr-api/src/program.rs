//! A program of named jobs, and its command line.

use std::process::ExitCode;

use clap::{ArgMatches, Args, Command};
use mr_core::{Config, Job};
use mr_worker::Catalog;

use crate::driver::{Driver, Run};
use crate::hadoop::hadoop_arguments;
use crate::launch::Entry;
use crate::options::Options;

/// The whole `main` of a program with one job.
pub fn main<J: Job + Args>() -> ExitCode {
    Program::new().job::<J>().main()
}

/// If a worker started this process, runs the tasks of `programs` and exits. If YARN did, plays its part there.
#[doc(hidden)]
pub fn serve_if_child(programs: &[&Program]) {
    mr_yarn::serve_if_container();
    if std::env::args_os().nth(1).is_some_and(|first| first == mr_proto::CHILD_ARGUMENT) {
        if let Err(error) = mr_worker::child::serve(&programs.iter().map(|program| &program.catalog).collect()) {
            eprintln!("error: {error:#}");
        }
        mr_worker::child::end_with_offspring();
    }
}

/// The jobs and drivers that users can start by name. A `main` is `Program::new().job::<A>().driver::<B>().main()`.
#[derive(Default)]
pub struct Program {
    entries: Vec<Entry>,
    catalog: Catalog,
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
        self.entries.push(Entry {
            name: J::NAME,
            streams: false,
            failure: |_| 1,
            configure: |_, _, _| Ok(()),
            add_arguments: J::augment_args,
            drive,
        });
        self
    }

    /// Adds a driver, whose fields are its arguments.
    pub fn driver<D: Driver>(mut self) -> Program {
        D::jobs(&mut self.catalog);
        let configure = |matches: &ArgMatches, config: &mut Config, options: &mut Options| {
            D::from_arg_matches(matches)?.configure(config, &mut options.files, &mut options.archives)
        };
        let drive = |matches: &ArgMatches, run: &mut Run<'_>| D::from_arg_matches(matches)?.drive(run);
        self.entries.push(Entry {
            name: D::NAME,
            streams: D::STREAMS,
            failure: D::failure,
            configure,
            add_arguments: D::augment_args,
            drive,
        });
        self
    }

    /// Runs what the command line asks for. The name of a program's only job may be left out.
    pub fn main(self) -> ExitCode {
        serve_if_child(&[&self]);
        let command = self.commands(Command::new("job"));
        let implied = match &self.entries[..] {
            [only] if std::env::args_os().nth(1).is_none_or(|first| first != only.name) => {
                command.find_subcommand(only.name)
            }
            _ => None,
        };
        let mut arguments = hadoop_arguments(implied.unwrap_or(&command), std::env::args_os().collect());
        implied.iter().for_each(|only| arguments.insert(arguments.len().min(1), only.get_name().into()));
        self.run(&command.get_matches_from(arguments))
    }

    /// Adds a subcommand for each job and driver.
    #[doc(hidden)]
    pub fn add_to(&self, parent: Command) -> Command {
        let command = |entry: &Entry| {
            let own = (entry.add_arguments)(Command::new(entry.name));
            let (about, long_about) = (own.get_about().cloned(), own.get_long_about().cloned());
            Options::augment_args(own)
                .about(about.unwrap_or_default())
                .long_about(long_about.map_or(clap::builder::Resettable::Reset, Into::into))
        };
        parent.subcommands(self.entries.iter().map(command))
    }

    /// Makes `parent` the command that runs one of the jobs.
    #[doc(hidden)]
    pub fn commands(&self, parent: Command) -> Command {
        self.add_to(parent)
            .subcommand_required(true)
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
        entry.launch(matches, &self.catalog)
    }
}
