//! Faults for crash tests, in builds for testing alone. `MR_FAULT="KIND N"` strikes the `N`th change to storage.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Signal, getpid, kill_process};

use super::hdfs::Fault;
use crate::Result;

static PLANNED: LazyLock<Option<(String, u32)>> = LazyLock::new(|| {
    let planned = std::env::var("MR_FAULT").ok()?;
    planned.split_once(' ').and_then(|(kind, number)| Some((kind.into(), number.parse().ok()?)))
});

pub(super) fn around<T>(verb: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
    static CHANGES: AtomicU32 = AtomicU32::new(0);
    let counts = |kind: &str| match kind {
        "lost-reply" => verb == "rename to",
        _ => matches!(verb, "create" | "rename to" | "remove" | "lock"),
    };
    let is_due = |(kind, number): &&(String, u32)| counts(kind) && CHANGES.fetch_add(1, Ordering::Relaxed) == *number;
    let Some((kind, _)) = PLANNED.as_ref().filter(is_due) else { return call() };
    eprintln!("The fault strikes: {kind}");
    let signal = |signal| kill_process(getpid(), signal);
    match &**kind {
        "kill-before" => signal(Signal::KILL).map_err(Into::into).and_then(|()| call()),
        "kill-after" => call().inspect(|_| _ = signal(Signal::KILL)),
        "terminate" => signal(Signal::TERM).map_err(Into::into).and_then(|()| call()),
        "freeze" => signal(Signal::STOP).map_err(Into::into).and_then(|()| call()),
        "lost-reply" => call().and(Err(Fault { message: "no answer".into(), transient: true }.into())),
        _ => Err(std::io::Error::from(rustix::io::Errno::NOSPC).into()),
    }
}
