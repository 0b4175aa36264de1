//! Sources and sinks that not every job needs. Each is behind a feature of its own, so a word count compiles none.

#[cfg(feature = "db")]
pub mod db;
#[cfg(any(feature = "db", feature = "parquet"))]
mod escapes;
#[cfg(feature = "hbase")]
pub mod hbase;
#[cfg(feature = "parquet")]
pub mod parquet;
