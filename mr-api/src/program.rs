//! A program of named jobs: its command line, and one run from start to exit status.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use mr_core::task::catch_panic;
use mr_core::{Config, Job, Result};
use mr_worker::{Budget, Catalog};
use mr_yarn::{Application, Sizes};

use crate::driver::{Driver, Run};
use crate::engine::{Cluster, Engine, Home, Local};
use crate::options::{Options, YARN};
use crate::report::{Reporter, Summary};
use crate::shipping::Shipment;

/// The whole `main` of a program with one job.
pub fn main<J: Job + Args>() -> ExitCode {
    Program::new().job::<J>().main()
}

/// Whether this process was started by a link named as one of Hadoop's commands.
#[doc(hidden)]
pub fn is_hadoop() -> bool {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    ["hadoop", "mapred", "hdfs", "yarn"].iter().any(|name| path.ends_with(name))
}

/// Respells a process's `arguments`. As in Hadoop, a long option of `command` or its subcommands may have a single dash.
#[doc(hidden)]
pub fn hadoop_arguments(mut command: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    for argument in arguments.iter_mut().skip(1).take_while(|argument| *argument != "--") {
        let name = argument.to_str().and_then(|text| text.strip_prefix('-'));
        match name.filter(|name| {
            command.get_arguments().any(|known| {
                known
                    .get_long_and_visible_aliases()
                    .into_iter()
                    .flatten()
                    .chain(known.get_all_aliases().into_iter().flatten())
                    .any(|long| long == *name)
            }) || *name == "help"
        }) {
            Some(name) => *argument = format!("--{name}").into(),
            None => command = command.find_subcommand(&*argument).unwrap_or(command),
        }
    }
    arguments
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

struct Entry {
    name: &'static str,
    streams: bool,
    failure: fn(&anyhow::Error) -> u8,
    configure: fn(&ArgMatches, &mut Config, &mut Options) -> Result,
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
        let mut options = Options::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
        let (mut reporter, mut summary) = (
            Reporter::new(name, entry.streams || is_hadoop()),
            Summary { is_dry: options.dry_run, ..Summary::default() },
        );
        let (mut report, mut title) = (None, None);
        let mut run = || {
            // The name keeps a slip of the hand from replacing an input, and making it now finds a wrong path before any work.
            if let Some(path) = &options.report {
                anyhow::ensure!(
                    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm"),
                    "the name of a --report ends in .html"
                );
                report = Some(File::create(path).with_context(|| format!("cannot write {}", path.display()))?);
            }
            let budget = Budget::new(options.memory, options.threads)?;
            let mut config = options.config()?;
            (entry.configure)(matches, &mut config, &mut options)?;
            title = config.get("mapreduce.job.name");
            let idle = options.check(&config, entry.streams)?;
            summary.notes.extend(
                (!idle.is_empty())
                    .then(|| format!("These tune Hadoop's JVMs, and have no effect here: {}", idle.join(", "))),
            );
            let mut environment = budget.environment(config);
            let mut files = Shipment::gather(&options.files, &options.archives, &environment.storage)?;
            let master = options
                .master
                .clone()
                .filter(|master| !options.dry_run && options.jt.is_none() && !matches!(&**master, "" | "local"));
            if master.is_none() {
                environment.shipped = files.install()?;
            }
            let environment = Arc::new(environment);
            let (title, config) = (title.as_deref().unwrap_or(name), &*environment.config);
            let engine: Box<dyn Engine> = match master {
                Some(master) if master == YARN => {
                    let sizes = Sizes {
                        workers: options.workers.unwrap_or(50),
                        memory: options.memory,
                        threads: options.threads,
                    };
                    let application = Application::new(title, sizes, config, environment.storage.clone())?;
                    Box::new(Cluster::new(Home::Yarn(application.into()), title, config, files)?)
                }
                Some(master) => Box::new(Cluster::new(Home::Standing(master.into()), title, config, files)?),
                None => Box::new(Local::new(environment.clone(), budget.threads, &self.catalog)),
            };
            let mut run = Run::new(
                engine,
                environment,
                budget.threads,
                options.overwrite,
                &self.catalog,
                &mut reporter,
                &mut summary,
            )?;
            let outcome = catch_panic(|| (entry.drive)(matches, &mut run));
            run.end(outcome)
        };
        let outcome = run();
        if let Some(Err(error)) = report.map(|mut file| file.write_all(reporter.page(title, &outcome).as_bytes())) {
            summary.notes.push(format!("The report could not be written: {error}"));
        }
        reporter.conclude(&summary, &outcome, options.json);
        outcome.map_or_else(|error| (entry.failure)(&error), |()| summary.answer.1).into()
    }
}
