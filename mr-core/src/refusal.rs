//! The errors that Hadoop's commands give exit statuses of their own.

/// Why a run could not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("{0}")]
    MissingFile(String),
    #[error("{0}")]
    Configuration(String),
    #[error("{0}")]
    OutputExists(String),
    #[error("{0}")]
    MissingInput(String),
}
