//! A run as a YARN application, without a JVM.
//!
//! The driver's [`Application`] puts its own program on HDFS and submits it. YARN starts that program as the application
//! master, which hosts an ordinary master and starts the program again, in containers, as ordinary workers. From there
//! on the driver talks to the master as it does on any cluster.

mod application;
mod containers;
mod journal;
mod launch;
mod master;
mod messages;
mod request;
mod rpc;
mod staging;

use std::process::exit;

pub use application::{Application, Phase};
use launch::{ARGUMENT, Role};
pub use request::Sizes;

/// If YARN started this process, plays its part and exits.
pub fn serve_if_container() {
    if std::env::args_os().nth(1).is_some_and(|first| first == ARGUMENT) {
        env_logger::Builder::new().filter_module("mr", log::LevelFilter::Info).format_target(false).init();
        let outcome = launch::received().and_then(|(role, credentials)| match role {
            Role::Master(charter) => master::serve(*charter, credentials),
            Role::Worker(brief) => containers::work(brief),
        });
        exit(outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(1, |()| 0));
    }
}
