//! Runs tasks. A [`Pool`] of threads rebuilds each one's stage from the program's [`Catalog`] of jobs.

mod budget;
mod pool;

pub use budget::{Budget, parse_memory};
pub use pool::{Catalog, News, Output, Pool, Work};
