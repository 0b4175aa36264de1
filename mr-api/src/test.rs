//! Tests of your own code: [`map`] and [`map_reduce`] need no files, and [`run`] and [`drive`] run the whole of it.

use std::sync::Arc;

pub use mr_core::test::{Outcome, map, map_reduce};
use mr_core::{Config, Counters, Job, Result};
use mr_worker::{Budget, Catalog};

use crate::engine::Local;
use crate::report::{Reporter, Summary};
use crate::{Driver, Run};

/// Runs `job` in this process, on local files, and returns its counters. [`Job`] has an example.
pub fn run<J: Job>(job: J) -> Result<Counters> {
    locally(Catalog::default().add::<J>(), |run| run.job(job).map(drop))
}

/// As [`run`], for a driver and all its jobs. [`Run`] has an example.
pub fn drive<D: Driver>(driver: D) -> Result<Counters> {
    let mut catalog = Catalog::default();
    D::jobs(&mut catalog);
    locally(&catalog, |run| driver.drive(run))
}

fn locally(catalog: &Catalog, drive: impl FnOnce(&mut Run<'_>) -> Result) -> Result<Counters> {
    let (budget, mut reporter, mut summary) = (Budget::new(None, None)?, Reporter::silent(), Summary::default());
    let environment = Arc::new(budget.environment(Config::default()));
    let engine = Box::new(Local::new(environment.clone(), budget.threads, catalog));
    let mut run = Run::new(engine, environment, budget.threads, false, catalog, &mut reporter, &mut summary)?;
    let outcome = drive(&mut run);
    run.end(outcome).map(|()| summary.counters)
}
