//! What a user's command is given, and what is made of what it prints.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use mr_api::config::{DEPRECATED, TASK_TIMEOUT};
use mr_api::prelude::*;
use mr_api::storage::{is_transient, private_folder_in};
use mr_api::{Context, anyhow, bail, ensure};

use super::framing::{Pipes, take_line};
use super::process::Process;
use super::{Datum, Spec};

const BATCH_BYTES: usize = 128 << 10;
const MAX_RECORD: usize = 64 << 20;
/// How much of a command's stderr is passed on, and how much of its end goes into an error.
const LOG_BYTES: [usize; 2] = [64 << 10, 2 << 10];

/// Takes what a command prints.
pub trait Receiver {
    fn task(&mut self) -> &mut Task;
    fn receive(&mut self, pair: [Datum<'_>; 2]) -> Result;
}

/// What a command is there for. A combiner runs in a map, and reads and writes as a reducer does.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Mapper,
    Combiner,
    Reducer,
}

pub struct Script {
    process: Process,
    name: String,
    pipes: Pipes,
    reporter: String,
    logged: usize,
    log: Vec<u8>,
    _folder: tempfile::TempDir,
}

impl Script {
    pub fn start(words: &[String], spec: &Spec, role: Role, task: &mut Task) -> Result<Script> {
        let (folder, shipped) = (private_folder_in(std::env::temp_dir())?, task.shipped(""));
        let mut command = Command::new(
            Some(shipped.join(&words[0]))
                .filter(|file| file.is_file())
                .map_or(Ok((&words[0]).into()), std::path::absolute)?,
        );
        // A local job that ships nothing runs where its user is.
        if !shipped.as_os_str().is_empty() {
            std::fs::read_dir(shipped)?.try_for_each(|file| {
                file.and_then(|file| symlink(file.path(), folder.path().join(file.file_name())))
            })?;
            command.current_dir(&folder);
        }
        command
            .args(&words[1..])
            .env_remove("MR_MASTER")
            .envs(variables(spec, role == Role::Reducer, task)?)
            .env("TMPDIR", folder.path());
        let timeout = Duration::from_millis(task.config().parse(TASK_TIMEOUT.0)?.unwrap_or(TASK_TIMEOUT.1));
        let process = Process::start(command.envs(spec.environment.iter().cloned()), timeout);
        Ok(Script {
            process: process
                .context("a command must be on the PATH or shipped by -files, and a script must start with #!")?,
            name: words.join(" "),
            pipes: if role == Role::Mapper { spec.map_pipes.clone() } else { spec.reduce_pipes.clone() },
            reporter: task.config().get_exact("stream.stderr.reporter.prefix").unwrap_or("reporter:".into()),
            logged: 0,
            log: Vec::new(),
            _folder: folder,
        })
    }

    #[inline]
    pub fn feed(&mut self, key: Option<Datum<'_>>, value: Datum<'_>, to: &mut impl Receiver) -> Result {
        self.pipes.input.write(key, value, &mut self.process.input)?;
        if self.process.input.len() < BATCH_BYTES { Ok(()) } else { self.send(to).map_err(|error| self.blame(error)) }
    }

    #[inline(never)]
    fn send(&mut self, to: &mut impl Receiver) -> Result {
        while !self.process.input.is_empty() && !self.process.stopped_reading {
            self.process.pump(false, to.task())?;
            self.digest(false, to)?;
        }
        if self.process.stopped_reading {
            self.wait(to)?;
            bail!("it stopped reading before the end of its input");
        }
        Ok(())
    }

    /// Ends its input, and takes the rest of what it prints.
    pub fn finish(mut self, to: &mut impl Receiver) -> Result {
        self.wait(to).map_err(|error| self.blame(error))
    }

    fn wait(&mut self, to: &mut impl Receiver) -> Result {
        loop {
            self.process.pump(true, to.task())?;
            let status = self.process.status()?;
            self.digest(status.is_some(), to)?;
            let Some(status) = status else { continue };
            let is_failure = status != 0 && to.task().config().flag("stream.non.zero.exit.is.failure").unwrap_or(true);
            ensure!(!is_failure, "PipeMapRed.waitOutputThreads(): subprocess failed with code {status}");
            ensure!(self.process.output.is_empty(), "its last record is cut short");
            return Ok(());
        }
    }

    fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        let log = String::from_utf8_lossy(&self.log[self.log.len().saturating_sub(LOG_BYTES[1])..]);
        let end = if log.is_empty() { String::new() } else { format!("\nThe end of its stderr:\n{}", log.trim_end()) };
        if is_transient(&error) { error } else { anyhow!("`{}`: {error:#}{end}", self.name) }
    }

    fn digest(&mut self, has_ended: bool, to: &mut impl Receiver) -> Result {
        let mut rest = &self.process.output[..];
        while let Some(pair) = self.pipes.output.take(&mut rest, has_ended)? {
            to.receive(pair)?;
        }
        ensure!(rest.len() <= MAX_RECORD, "it printed a record of over 64 MiB");
        self.process.output.drain(..self.process.output.len() - rest.len());
        self.digest_errors(has_ended, to.task())
    }

    /// Counts what the command reports on stderr, and passes the rest on.
    fn digest_errors(&mut self, has_ended: bool, task: &mut Task) -> Result {
        let (mut rest, start) = (&self.process.errors[..], self.log.len());
        while let Some(line) = {
            let is_too_long = rest.len() > 1 << 20;
            take_line(&mut rest, has_ended || is_too_long)
        } {
            let report = line.strip_prefix(self.reporter.as_bytes()).map(String::from_utf8_lossy).unwrap_or_default();
            let fields: Vec<&str> =
                report.strip_prefix("counter:").map_or(Vec::new(), |counter| counter.trim().split(',').collect());
            match (&fields[..], fields.last().and_then(|amount| amount.parse().ok())) {
                ([group, name, _], Some(amount)) => task.count_named(group, name, amount)?,
                _ if report.starts_with("status:") => {}
                _ => self.log.extend(line.iter().chain(b"\n")),
            }
        }
        self.process.errors.drain(..self.process.errors.len() - rest.len());
        if self.logged < LOG_BYTES[0] && self.log.len() > start {
            let _ = std::io::stderr().write_all(&self.log[start..self.log.len().min(start + LOG_BYTES[0])]);
            self.logged += self.log.len() - start;
        }
        self.log.drain(..self.log.len().saturating_sub(LOG_BYTES[1]));
        Ok(())
    }
}

/// Every property under each of its names, with `_` for all but letters and digits.
fn variables(spec: &Spec, reduces: bool, task: &Task) -> Result<Vec<(String, String)>> {
    let (mut config, range) = (task.config().clone(), task.input_range());
    let id = format!("{}_{}_{:06}", spec.id.trim_start_matches("job_"), if reduces { 'r' } else { 'm' }, task.index());
    config.set("mapreduce.job.id", &spec.id);
    config.set("mapreduce.job.reduces", spec.reducers);
    config.set("mapreduce.task.id", format!("task_{id}"));
    config.set("mapreduce.task.attempt.id", format!("attempt_{id}_{}", task.attempt() as u32));
    config.set("mapreduce.task.ismap", !reduces);
    config.set("mapreduce.task.partition", task.index());
    config.set("mapreduce.output.fileoutputformat.outputdir", &spec.output.folder);
    if let Some(file) = task.input_file() {
        config.set("mapreduce.map.input.file", file.local_path().map_or(file.uri(), |path| format!("file:{path}")));
        config.set("mapreduce.map.input.start", range.start);
        config.set("mapreduce.map.input.length", range.end - range.start);
    }
    // The kernel refuses a longer variable.
    let limit = config
        .parse::<i64>("stream.jobconf.truncate.limit")?
        .and_then(|limit| limit.try_into().ok())
        .unwrap_or(100_000);
    let names = config.iter().map(|(name, _)| name).chain(DEPRECATED.iter().map(|(old, _)| *old));
    let variable = |name: &str| {
        let value = config.get_exact(name).filter(|value| !value.contains('\0'))?;
        Some((
            name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            value[..value.floor_char_boundary(limit)].into(),
        ))
    };
    Ok(names.filter_map(variable).collect())
}
