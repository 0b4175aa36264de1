//! One run of a job or a driver, from its options to its exit status.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::{ArgMatches, Command, FromArgMatches};
use mr_core::task::{Environment, catch_panic};
use mr_core::{Config, Result};
use mr_worker::{Budget, Catalog};
use mr_yarn::{Application, Sizes};

use crate::driver::Run;
use crate::engine::{Cluster, Engine, Home, Local};
use crate::hadoop::is_hadoop;
use crate::options::{Options, YARN};
use crate::report::{Reporter, Summary};
use crate::shipping::Shipment;

/// A job or a driver that users can start, without its type.
pub(crate) struct Entry {
    pub name: &'static str,
    pub streams: bool,
    pub failure: fn(&anyhow::Error) -> u8,
    pub configure: fn(&ArgMatches, &mut Config, &mut Options) -> Result,
    pub add_arguments: fn(Command) -> Command,
    pub drive: fn(&ArgMatches, &mut Run<'_>) -> Result,
}

impl Entry {
    /// Runs it, and tells the user how that went.
    pub fn launch(&self, matches: &ArgMatches, catalog: &Catalog) -> ExitCode {
        let mut options = Options::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
        let mut reporter = Reporter::new(self.name, self.streams || is_hadoop());
        let mut summary = Summary { is_dry: options.dry_run, ..Summary::default() };
        let mut report = None;
        let outcome = options.report.as_deref().map(create_report).transpose().and_then(|file| {
            report = file;
            self.run(matches, &mut options, catalog, &mut reporter, &mut summary)
        });
        if let Some(Err(error)) = report.map(|mut file| file.write_all(reporter.page(&outcome).as_bytes())) {
            summary.notes.push(format!("The report could not be written: {error}"));
        }
        reporter.conclude(&summary, &outcome, options.json);
        outcome.map_or_else(|error| (self.failure)(&error), |()| summary.answer.1).into()
    }

    fn run(
        &self,
        matches: &ArgMatches,
        options: &mut Options,
        catalog: &Catalog,
        reporter: &mut Reporter,
        summary: &mut Summary,
    ) -> Result {
        let budget = Budget::new(options.memory, options.threads)?;
        let mut config = options.config()?;
        (self.configure)(matches, &mut config, options)?;
        reporter.title = config.get("mapreduce.job.name").unwrap_or(self.name.into());
        let idle = options.check(&config, self.streams)?;
        if !idle.is_empty() {
            summary.notes.push(format!("These tune Hadoop's JVMs, and have no effect here: {}", idle.join(", ")));
        }

        let mut environment = budget.environment(config);
        let mut files = Shipment::gather(&options.files, &options.archives, &environment.storage)?;
        let engine: Box<dyn Engine> = match home(options, &reporter.title, &environment)? {
            Some(home) => Box::new(Cluster::new(home, &reporter.title, &environment.config, files)?),
            None => {
                environment.shipped = files.install()?;
                Box::new(Local::new(Arc::new(environment.clone()), budget.threads, catalog))
            }
        };
        let mut run =
            Run::new(engine, environment.into(), budget.threads, options.overwrite, catalog, reporter, summary)?;
        let outcome = run.cancel_on_signals().and_then(|()| catch_panic(|| (self.drive)(matches, &mut run)));
        run.end(outcome)
    }
}

/// Where the run's master is, unless it runs in this process.
fn home(options: &Options, title: &str, environment: &Environment) -> Result<Option<Home>> {
    Ok(match options.master.as_deref().filter(|_| !options.dry_run && options.jt.is_none()) {
        None | Some("" | "local") => None,
        Some(YARN) => {
            let sizes =
                Sizes { workers: options.workers.unwrap_or(50), memory: options.memory, threads: options.threads };
            Some(Home::Yarn(Application::new(title, sizes, &environment.config, environment.storage.clone())?.into()))
        }
        Some(join) => Some(Home::Standing(join.to_owned().into())),
    })
}

/// The name keeps a slip of the hand from replacing an input, and making it now finds a wrong path before any work.
fn create_report(path: &Path) -> Result<File> {
    let is_html = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
    ensure!(is_html, "the name of a --report ends in .html");
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}
