//! What a command line has in common with Hadoop's.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Whether this process was started by a link named as one of Hadoop's commands.
#[doc(hidden)]
pub fn is_hadoop() -> bool {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    ["hadoop", "mapred", "hdfs", "yarn"].iter().any(|name| path.ends_with(name))
}

/// Respells a process's `arguments`. As in Hadoop, a long option of `command` or its subcommands may have a single dash.
#[doc(hidden)]
pub fn hadoop_arguments(mut command: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    for argument in arguments.iter_mut().skip(1).take_while(|argument| *argument != "--") {
        let name = argument.to_str().and_then(|text| text.strip_prefix('-'));
        match name.filter(|&name| name == "help" || command.get_arguments().any(|known| has_long(known, name))) {
            Some(name) => *argument = format!("--{name}").into(),
            None => command = command.find_subcommand(&*argument).unwrap_or(command),
        }
    }
    arguments
}

fn has_long(option: &Arg, name: &str) -> bool {
    option.get_long() == Some(name) || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
}
