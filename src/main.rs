//! The `mr` command.

mod daemons;
mod export;
mod fs;
mod hadoop;
mod jar;
mod job;
mod master;
mod new;
mod web;

use std::process::ExitCode;

use clap::{Command, FromArgMatches, Subcommand};

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one")]
enum Tool {
    /// Runs a job program of your own
    Jar(jar::Jar),
    /// Starts a crate for a job of your own
    New(new::New),
    /// Works on files as `hadoop fs` does
    Fs(fs::Fs),
    /// Prints the version of Hadoop that mr stands in for
    Version,
    /// Lists, shows and kills the runs on a cluster
    Job(job::Job),
    /// Prints the link that signs in to a master's pages
    Web(web::Web),
    /// Runs a cluster's master
    Master(daemons::Master),
    /// Runs tasks for a master
    Worker(mr_worker::daemon::Options),
    /// Prints the script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Writes a man page for each command
    Manual {
        /// The folder for them, such as ~/.local/share/man/man1
        folder: std::path::PathBuf,
    },
}

fn main() -> ExitCode {
    let (jobs, tools) = (mr_jobs::program(), mr_jobs::tools());
    mr_api::serve_if_child(&[&jobs, &tools]);
    let command = Command::new("mr").subcommand(jobs.commands(Command::new("run").about("Runs a built-in job")));
    let command = Tool::augment_subcommands(tools.add_to(command))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"));
    let mut command = command.subcommand_required(true).arg_required_else_help(true);
    let arguments = match hadoop::translate(std::env::args_os().collect(), &jobs.commands(Command::new("run"))) {
        Ok(arguments) => mr_api::hadoop_arguments(&command, arguments),
        Err(refusal) => {
            eprintln!("{refusal}");
            return 255.into();
        }
    };
    let matches = match command.try_get_matches_from_mut(&arguments) {
        Ok(matches) => matches,
        Err(error) => {
            let _ = error.print();
            return match arguments.get(1).and_then(|name| name.to_str()) {
                _ if !error.use_stderr() => 0,
                Some("streaming") => {
                    eprintln!("Streaming Command Failed!");
                    1
                }
                Some("fs") => 255,
                _ => 2,
            }
            .into();
        }
    };
    match matches.subcommand() {
        Some(("run", matches)) => return jobs.run(matches),
        Some((name, _)) if !Tool::has_subcommand(name) => return tools.run(&matches),
        _ => {}
    }
    let outcome = match Tool::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Tool::Jar(jar) => jar.run(),
        Tool::Fs(fs) => return fs.run(),
        Tool::Version => {
            println!("{}\nThis is mr {}, which stands in for it.", hadoop::VERSION, env!("CARGO_PKG_VERSION"));
            Ok(())
        }
        Tool::New(new) => new.run(),
        Tool::Job(job) => job.run(),
        Tool::Web(web) => web.run(),
        Tool::Master(master) => master.run(),
        Tool::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "mr", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script).map_err(Into::into)
        }
        Tool::Manual { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .map_err(Into::into),
        Tool::Worker(options) => daemons::worker(options),
    };
    outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
