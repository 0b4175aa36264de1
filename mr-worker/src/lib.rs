//! Runs tasks. Each attempt is [`Work`] on a thread of its own, rebuilt from the program's [`Catalog`] of jobs.
//!
//! On a cluster the [`daemon`] starts a run's program as its [`child`], which does that work. The child leaves its
//! shuffle data in files that the daemon serves, and fetches what it needs from other daemons.

mod attempt;
mod budget;
pub mod child;
pub mod daemon;
mod executable;
mod fetch;
mod shipped;

pub use attempt::{Catalog, News, Output, Work};
pub use budget::{Budget, parse_memory};
pub use executable::check_program;
pub use shipped::install;
