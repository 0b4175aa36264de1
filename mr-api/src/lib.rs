//! Write a MapReduce job, and get a program that runs it.
//!
//! A [`Mapper`] turns rows into records and a [`Reducer`] turns groups of records into more. A [`Job`] joins them in a
//! [`Plan`], from a source such as [`Lines`](input::Lines), through a [`Dataset`], to a sink such as
//! [`Text`](output::Text). [`main`] makes a command of it. A [`Driver`] runs several jobs, or one in a loop.
//!
//! ```no_run
#![doc = include_str!("../../examples/wordcount.rs")]
//! ```

mod driver;
mod engine;
mod hadoop;
mod launch;
mod options;
mod program;
mod report;
mod shipping;
pub mod test;

pub use anyhow::{Context, Error, anyhow, bail, ensure};
pub use driver::{Driver, Run};
pub use hadoop::{hadoop_arguments, is_hadoop};
pub use mr_core::shuffle::Batch;
pub use mr_core::{
    Codec, Combiner, Config, Counter, Counters, Dataset, Emit, FRAMEWORK, Fold, Hashed, Job, Mapper, Partitioner,
    Placement, Plan, Ranges, Reducer, Ref, Refusal, Result, Secret, Serde, Sink, SinkWriter, Source, Splits, Stage,
    Sum, Task, Values, config, formats, input, output, positions, storage, types, words,
};
pub use mr_worker::Catalog;
pub use options::ConfigOptions;
pub use program::{Program, main, serve_if_child};
pub use report::Cancelled;

/// What most jobs need.
pub mod prelude {
    pub use clap::Args;
    pub use serde::{Deserialize, Serialize};

    pub use crate::formats::{Record, SequenceFile, SequenceFiles};
    pub use crate::input::{BadRow, Column, Kind, Lines, Row, RowFormat, Rows};
    pub use crate::output::Text;
    pub use crate::{
        Catalog, Combiner, Counter, Dataset, Driver, Emit, Fold, Hashed, Job, Mapper, Partitioner, Plan, Program,
        Ranges, Reducer, Result, Run, Serde, Sum, Task, Values, words,
    };
}

/// It reuses memory, and asks for huge pages: touching fresh small ones can cost more than a job's own work.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
