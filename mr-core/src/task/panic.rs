//! Turns a panic in user code into an error that can name its task and row.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::anyhow;

use crate::Result;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `body`. If it panics, the error has the message and the place in the source, and nothing is printed.
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            CAUGHT.set(info.to_string().replacen('\n', " ", 1));
            if !CATCHING.get() || std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
                print(info);
            }
        }));
    });
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|_| Err(anyhow!(CAUGHT.take())))
}
