//! `mr jar`: a job program is its own driver, so this checks it and becomes it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use mr_api::{Context, Result};

#[derive(clap::Args)]
pub struct Jar {
    /// An executable that is built on mr-api
    program: PathBuf,
    /// The job's name, if the program has several, and its options and arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

impl Jar {
    pub fn run(self) -> Result {
        let run = || {
            mr_worker::check_program(&self.program)?;
            Result::Err(Command::new(std::path::absolute(&self.program)?).args(&self.arguments).exec().into())
        };
        run().with_context(|| format!("cannot run {}", self.program.display()))
    }
}
