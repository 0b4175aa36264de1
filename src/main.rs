//! The `mr` command.

use std::process::ExitCode;

use clap::Command;

fn main() -> ExitCode {
    let jobs = mr_jobs::program();
    let command = Command::new("mr").version(env!("CARGO_PKG_VERSION")).about(env!("CARGO_PKG_DESCRIPTION"));
    let command = command.subcommand_required(true).arg_required_else_help(true);
    let command = command.subcommand(jobs.commands(Command::new("run").about("Runs a built-in job")));
    match command.get_matches_from(mr_api::hadoop_arguments()).subcommand() {
        Some(("run", matches)) => jobs.run(matches),
        _ => unreachable!("a subcommand is required"),
    }
}
