//! The master: a [`scheduler`] that local mode uses too and, behind the feature `service`, the daemon around it.

#[cfg(feature = "service")]
pub mod pages;
pub mod scheduler;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "service")]
pub mod web;
