//! The master: a [`scheduler`] that local mode uses too and, behind the feature `service`, the daemon around it.

pub mod scheduler;
#[cfg(feature = "service")]
pub mod service;
