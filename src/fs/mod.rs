//! `mr fs`: the commands of `hadoop fs`, with its output and exit statuses.

mod change;
mod look;

use std::io::{BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use mr_api::storage::{Location, Status, Storage};
use mr_api::{ConfigOptions, Result, anyhow, ensure};

#[derive(clap::Args)]
#[command(after_help = usage())]
pub struct Fs {
    #[command(flatten)]
    config: ConfigOptions,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMMAND")]
    words: Vec<String>,
}

type Action = fn(&mut Shell, &[String]) -> Result;

/// Each command's names, its flags, how many arguments it needs, and what they are.
const COMMANDS: &[(&str, &str, usize, &str, Action)] = &[
    ("-ls", "-C -d -h -R -r -S -t", 0, "[PATH...]", Shell::ls),
    ("-cat", "-ignoreCrc", 1, "PATH...", Shell::cat),
    ("-text", "-ignoreCrc", 1, "PATH...", Shell::text),
    ("-head", "", 1, "FILE", Shell::head),
    ("-tail", "", 1, "FILE", Shell::tail),
    ("-du", "-h -s -x", 0, "[PATH...]", Shell::du),
    ("-count", "-h", 1, "PATH...", Shell::count),
    ("-stat", "", 1, "[FORMAT] PATH...", Shell::stat),
    ("-test", "-d -e -f -s -z", 1, "PATH", Shell::test),
    ("-put -copyFromLocal", "-d -f", 1, "LOCAL... DESTINATION", Shell::put),
    ("-get -copyToLocal", "-f -ignoreCrc", 1, "PATH... LOCAL", Shell::get),
    ("-cp", "-d -f", 2, "PATH... DESTINATION", Shell::cp),
    ("-getmerge", "-nl -skip-empty-file", 2, "PATH... LOCAL", Shell::getmerge),
    ("-mv", "", 2, "PATH... DESTINATION", Shell::mv),
    ("-mkdir", "-p", 1, "PATH...", Shell::mkdir),
    ("-touchz", "", 1, "PATH...", Shell::touchz),
    ("-rm", "-f -r -R -skipTrash", 1, "PATH...", Shell::rm),
    ("-rmr", "-skipTrash", 1, "PATH...", Shell::rm),
];

fn usage() -> String {
    let line = |(names, flags, _, arguments, _): &(&str, &str, _, &str, _)| {
        format!(
            "\n  {} {}{arguments}",
            names.replace(' ', " | "),
            flags.split_whitespace().map(|flag| format!("[{flag}] ")).collect::<String>()
        )
    };
    format!("Commands:{}", COMMANDS.iter().map(line).collect::<String>())
}

/// One command at work.
struct Shell {
    storage: Storage,
    name: String,
    flags: Vec<String>,
    out: BufWriter<StdoutLock<'static>>,
    failed: bool,
}

/// Something that exists, and its path in the form that the user typed.
#[derive(Clone)]
struct Item {
    shown: String,
    location: Location,
    status: Status,
}

impl Fs {
    pub fn run(self) -> ExitCode {
        let (name, rest) = (&self.words[0], &self.words[1..]);
        let (flags, arguments) =
            rest.split_at(rest.iter().take_while(|word| word.starts_with('-') && word.len() > 1).count());
        let misuse = |problem: String| {
            eprintln!("{name}: {problem}\n{}", usage());
            ExitCode::from(255)
        };
        let Some(&(_, known, needed, _, action)) =
            COMMANDS.iter().find(|(names, ..)| names.split(' ').any(|known| known == name))
        else {
            return misuse("Unknown command".into());
        };
        match flags.iter().find(|flag| *flag != "--" && !known.split(' ').any(|known| known == *flag)) {
            Some(flag) => return misuse(format!("Illegal option {flag}")),
            None if arguments.len() < needed => {
                return misuse(format!("Not enough arguments: expected {needed} but got {}", arguments.len()));
            }
            None if name == "-test" && flags.len() != 1 => return misuse("One test flag is needed".into()),
            None => {}
        }
        let Ok(config) = self.config.config().inspect_err(|error| eprintln!("{}: {error:#}", &name[1..])) else {
            return ExitCode::FAILURE;
        };
        let (storage, out) =
            (Storage::new(config, 64 << 20), BufWriter::with_capacity(256 << 10, std::io::stdout().lock()));
        let mut shell = Shell { storage, name: name[1..].into(), flags: flags.into(), out, failed: false };
        let outcome = action(&mut shell, arguments).and_then(|()| Ok(shell.out.flush()?));
        shell.report(outcome);
        u8::from(shell.failed).into()
    }
}

impl Shell {
    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    /// Notes a failure, after which the command goes on with its other paths.
    fn report(&mut self, outcome: Result) {
        let Err(error) = outcome else { return };
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            std::process::exit(1);
        }
        let _ = self.out.flush();
        eprintln!("{}: {error:#}", self.name);
        self.failed = true;
    }

    /// What a path or a glob names, if anything.
    fn find(&self, typed: &str) -> Result<Vec<Item>> {
        let is_pattern = typed.contains(['*', '?', '[', '{', '\\']);
        let base = if typed.starts_with('/') { "/" } else { "." };
        let item = |location: Location| {
            let shown = match typed.split_once(":/") {
                Some(_) => location.uri(),
                None if is_pattern || base == "/" => {
                    let (whole, base) = (location.to_string(), self.storage.locate(base)?.join("").to_string());
                    whole.strip_prefix(&base).map_or(whole.clone(), |rest| {
                        if typed.starts_with('/') { format!("/{rest}") } else { rest.into() }
                    })
                }
                None => typed.trim_end_matches('/').trim_start_matches("./").into(),
            };
            Ok(Item { shown, status: self.storage.status(&location)?, location })
        };
        self.storage.expand(typed)?.into_iter().map(item).collect()
    }

    fn existing(&self, typed: &str) -> Result<Vec<Item>> {
        Some(self.find(typed)?).filter(|items| !items.is_empty()).ok_or_else(|| missing(typed))
    }

    /// Calls `action` on all that `paths` name, or else on the working folder.
    fn each(&mut self, paths: &[String], mut action: impl FnMut(&mut Shell, Item) -> Result) -> Result {
        for typed in paths.iter().map(String::as_str).chain(paths.is_empty().then_some(".")) {
            for item in self.existing(typed).map_err(|error| self.report(Err(error))).unwrap_or_default() {
                let outcome = action(self, item);
                self.report(outcome);
            }
        }
        Ok(())
    }

    fn children(&self, folder: &Item) -> Result<Vec<Item>> {
        let prefix = if folder.shown == "." {
            String::new()
        } else {
            format!("{}/", folder.shown.strip_suffix('/').unwrap_or(&folder.shown))
        };
        let child = |status: Status| Item {
            shown: format!("{prefix}{}", status.name),
            location: folder.location.join(&status.name),
            status,
        };
        Ok(self.storage.statuses(&folder.location)?.into_iter().map(child).collect())
    }

    fn open(&self, file: &Item, start: u64) -> Result<Box<dyn std::io::Read>> {
        ensure!(!file.status.is_folder, "`{}': Is a directory", file.shown);
        self.storage.read(&file.location, start..u64::MAX)
    }
}

fn missing(typed: &str) -> mr_api::Error {
    anyhow!("`{typed}': No such file or directory")
}
