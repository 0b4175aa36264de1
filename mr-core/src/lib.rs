//! The heart of `mr`: what a job is, and what one task of it does. Job authors use it through `mr-api`.
//!
//! A [`Job`] lays out a [`Plan`] of stages. A stage runs a [`Mapper`] over a [`Source`], or a [`Reducer`] over a
//! [`Dataset`], into a [`Sink`]. Each of its tasks is described by a [`task::TaskSpec`], runs as a [`Task`], and ends in
//! a [`task::Report`]. Nothing here schedules tasks or talks to another process.

mod codec;
pub mod config;
mod counters;
mod dataset;
mod ends;
pub mod formats;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod fuzz;
pub mod input;
mod job;
pub mod output;
mod parallel;
mod plan;
mod refusal;
mod scan;
mod secret;
pub mod shuffle;
pub mod storage;
pub mod task;
pub mod test;
pub mod types;

pub use codec::Codec;
pub use config::Config;
pub use counters::{Counter, Counters, FRAMEWORK};
pub use dataset::{Combining, Dataset, DatasetId, DatasetSpec, Hashed, Placement, Ranges};
pub use ends::{Sink, SinkWriter, Source, Splits};
pub use job::{Combiner, Emit, Fold, Job, Mapper, Partitioner, Reducer, Sum, Values};
#[doc(hidden)]
pub use parallel::map as in_parallel;
pub use plan::{Plan, Rebuild, Stage};
pub use refusal::Refusal;
pub use scan::{positions, words};
pub use secret::Secret;
pub use task::Task;
pub use types::{Ref, Serde};

/// Any error, with the chain of its causes.
pub type Result<T = ()> = anyhow::Result<T>;
