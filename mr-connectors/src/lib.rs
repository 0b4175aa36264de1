//! Sources and sinks with heavy dependencies. Each is behind a feature, so that a word count does not compile them.

#[cfg(feature = "parquet")]
pub mod parquet;
