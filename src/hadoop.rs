//! What `mr` makes of the command lines of `hadoop`, `mapred`, `yarn` and `hdfs`, when it is linked under their names.

use std::ffi::OsString;
use std::path::Path;

/// The release whose behaviour `mr` follows. Clients choose their command lines by it.
pub const VERSION: &str = "Hadoop 3.4.1";

/// The same request in the words of `mr`, or why there is none.
pub fn translate(mut arguments: Vec<OsString>, examples: &clap::Command) -> Result<Vec<OsString>, String> {
    let word = |at: usize| arguments.get(at).map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
    let [command, path, first] = [1, 2, 3].map(word);
    let jar = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    let (end, words): (usize, &[&str]) = match &*command {
        "dfs" => (2, &["fs"]),
        "jar" if !jar.ends_with(".jar") => (1, &[]),
        "jar" if jar.contains("streaming") => {
            (3 + usize::from(first.starts_with("org.apache.hadoop.streaming.")), &["streaming"])
        }
        // Hadoop's examples write one part unless they are told otherwise. Its `sort` is another job than ours.
        "jar" if jar.contains("examples") && first != "sort" && examples.find_subcommand(&first).is_some() => {
            (4, &["run", &first, "-Dmapreduce.job.reduces=1"])
        }
        "jar" if jar.contains("examples") => {
            return Err(format!(
                "Unknown program '{first}' chosen. mr has wordcount, grep, teragen, terasort and teravalidate."
            ));
        }
        "jar" => {
            return Err(format!(
                "{path} is Java code, which does not run in mr. Use Streaming, or a job written in Rust."
            ));
        }
        _ => (1, &[]),
    };
    arguments.splice(1.min(arguments.len())..end.min(arguments.len()), words.iter().map(OsString::from));
    Ok(arguments)
}
