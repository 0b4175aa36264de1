//! Passwords, which travel apart from the plans that name them.

use std::sync::{Mutex, MutexGuard};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::types::{from_wire, to_wire};

/// A process serves one run, so these are the run's.
static TEXTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn texts() -> MutexGuard<'static, Vec<String>> {
    TEXTS.lock().expect("no panic under a lock")
}

/// A password that a job can hold as a field. Only a number is serialised or printed. The text reaches tasks over TLS,
/// and is never in a file, a log, an argument or an environment.
///
/// ```
/// let secret = mr_core::Secret::new("hunter2");
/// assert!(!format!("{secret:?}").contains("hunter2"));
/// assert_eq!(secret.reveal().unwrap(), "hunter2");
/// ```
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Secret(usize);

impl Secret {
    /// Keeps `text` for the tasks of later jobs. Call it in the driver.
    pub fn new(text: impl Into<String>) -> Secret {
        let mut texts = texts();
        texts.push(text.into());
        Secret(texts.len() - 1)
    }

    /// The text, in the driver or in a task.
    pub fn reveal(self) -> Result<String> {
        texts().get(self.0).cloned().context("a secret did not reach this task; upgrade the cluster's daemons")
    }

    #[doc(hidden)]
    pub fn pack_all() -> Result<Vec<u8>> {
        to_wire(&*texts())
    }

    #[doc(hidden)]
    pub fn unpack_all(packed: &[u8]) -> Result {
        from_wire(packed).map(|all| *texts() = all)
    }
}
