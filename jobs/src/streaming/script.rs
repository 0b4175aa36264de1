//! What a user's command is given, and what is made of what it prints.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use mr_api::config::{DEPRECATED, TASK_TIMEOUT};
use mr_api::formats::Class;
use mr_api::prelude::*;
use mr_api::{Config, Context, anyhow, bail, ensure};

use super::process::Process;
use super::{Datum, Spec, typed};

const BATCH_BYTES: usize = 128 << 10;
const MAX_RECORD: usize = 64 << 20;
/// How much of a command's stderr is passed on, and how much of its end goes into an error.
const LOG_BYTES: [usize; 2] = [64 << 10, 2 << 10];

/// How pairs lie in a pipe.
#[derive(Clone, Serialize, Deserialize)]
pub enum Framing {
    /// With the separator, and how many fields a key has.
    Text(Vec<u8>, usize),
    KeyOnly,
    Raw,
    Typed,
}

impl Framing {
    pub fn of(config: &Config, stage: &str, direction: &str) -> Result<Framing> {
        let separator =
            config.get_exact(&format!("stream.{stage}.{direction}.field.separator")).filter(|text| !text.is_empty());
        let fields = config.parse(&format!("stream.num.{stage}.output.key.fields"))?.unwrap_or(1).max(1);
        Ok(match &*config.get(&format!("stream.{stage}.{direction}")).unwrap_or("text".into()).to_ascii_lowercase() {
            "text" => Framing::Text(separator.unwrap_or("\t".into()).into(), fields),
            "keyonlytext" => Framing::KeyOnly,
            "rawbytes" => Framing::Raw,
            "typedbytes" => Framing::Typed,
            other => bail!("{other} is not text, keyonlytext, rawbytes or typedbytes"),
        })
    }

    pub fn class(&self) -> Class {
        match self {
            Framing::Text(..) | Framing::KeyOnly => Class::Text,
            Framing::Raw => Class::Bytes,
            Framing::Typed => Class::TypedBytes,
        }
    }

    #[inline]
    fn write(&self, key: Option<Datum<'_>>, value: Datum<'_>, out: &mut Vec<u8>) -> Result {
        match (self, key) {
            (Framing::Raw, _) => {
                key.into_iter().chain([value]).for_each(|(_, content)| Class::Bytes.serialise(content, out))
            }
            (Framing::Typed, _) => key.into_iter().chain([value]).try_for_each(|side| typed::write(side, out))?,
            (Framing::Text(separator, _), Some(key)) => {
                typed::write_text(key, out).map(|()| out.extend(separator))?;
                typed::write_text(value, out).map(|()| out.push(b'\n'))?;
            }
            (_, key) => typed::write_text(key.unwrap_or(value), out).map(|()| out.push(b'\n'))?,
        }
        Ok(())
    }

    /// Takes a pair off the front of `bytes`, if all of one is there.
    #[inline]
    fn take<'b>(&self, bytes: &mut &'b [u8], has_ended: bool) -> Result<Option<[Datum<'b>; 2]>> {
        let mut rest = *bytes;
        let pair = match self {
            Framing::Text(separator, fields) => take_line(&mut rest, has_ended).map(|line| {
                let cut = match (&separator[..], fields) {
                    (&[byte], 1) => memchr::memchr(byte, line),
                    _ => memchr::memmem::find_iter(line, separator).nth(fields - 1),
                };
                cut.map_or([line, &[]], |at| [&line[..at], &line[at + separator.len()..]])
                    .map(|side| (Class::Text, side))
            }),
            Framing::KeyOnly => take_line(&mut rest, has_ended).map(|line| [(Class::Text, line), (Class::Null, &[])]),
            Framing::Raw => {
                let mut side = || {
                    typed::take_length(&mut rest)
                        .and_then(|length| rest.split_off(..length))
                        .map(|side| (Class::Bytes, side))
                };
                side().and_then(|key| Some([key, side()?]))
            }
            Framing::Typed => {
                let mut side = || {
                    let start = rest;
                    anyhow::Ok(
                        typed::take(&mut rest, &mut None, 0)?
                            .then(|| (Class::TypedBytes, &start[..start.len() - rest.len()])),
                    )
                };
                side()?.map(|key| side().map(|value| Some([key, value?]))).transpose()?.flatten()
            }
        };
        Ok(pair.inspect(|_| *bytes = rest))
    }
}

#[inline]
fn take_line<'b>(bytes: &mut &'b [u8], has_ended: bool) -> Option<&'b [u8]> {
    let (end, length) = match memchr::memchr2(b'\n', b'\r', bytes) {
        Some(at) if bytes[at] == b'\n' => (at, 1),
        Some(at) if has_ended || at + 1 < bytes.len() => (at, 1 + usize::from(bytes.get(at + 1) == Some(&b'\n'))),
        None if has_ended && !bytes.is_empty() => (bytes.len(), 0),
        _ => return None,
    };
    bytes.split_off(..end + length).map(|line| &line[..end])
}

/// Takes what a command prints.
pub trait Receiver {
    fn task(&mut self) -> &mut Task;
    fn receive(&mut self, pair: [Datum<'_>; 2]) -> Result;
}

pub struct Script {
    process: Process,
    name: String,
    framings: [Framing; 2],
    reporter: String,
    logged: usize,
    log: Vec<u8>,
    _folder: tempfile::TempDir,
}

impl Script {
    /// Starts a command with the framings of reducers or of maps, in a task that is one or the other.
    pub fn start(
        words: &[String],
        spec: &Spec,
        [framed_to_reduce, reduces]: [bool; 2],
        task: &mut Task,
    ) -> Result<Script> {
        let (folder, shipped) = (tempfile::tempdir()?, task.shipped(""));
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
            .envs(variables(spec, reduces, task)?)
            .env("TMPDIR", folder.path());
        let timeout = Duration::from_millis(task.config().parse(TASK_TIMEOUT.0)?.unwrap_or(TASK_TIMEOUT.1));
        let process = Process::start(command.envs(spec.environment.iter().cloned()), timeout);
        Ok(Script {
            process: process
                .context("a command must be on the PATH or shipped by -files, and a script must start with #!")?,
            name: words.join(" "),
            framings: spec.framings[usize::from(framed_to_reduce)].clone(),
            reporter: task.config().get_exact("stream.stderr.reporter.prefix").unwrap_or("reporter:".into()),
            logged: 0,
            log: Vec::new(),
            _folder: folder,
        })
    }

    #[inline]
    pub fn feed(&mut self, key: Option<Datum<'_>>, value: Datum<'_>, to: &mut impl Receiver) -> Result {
        self.framings[0].write(key, value, &mut self.process.input)?;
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
        if mr_api::storage::is_transient(&error) { error } else { anyhow!("`{}`: {error:#}{end}", self.name) }
    }

    fn digest(&mut self, has_ended: bool, to: &mut impl Receiver) -> Result {
        let mut rest = &self.process.output[..];
        while let Some(pair) = self.framings[1].take(&mut rest, has_ended)? {
            to.receive(pair)?;
        }
        ensure!(rest.len() <= MAX_RECORD, "it printed a record of over 64 MiB");
        self.process.output.drain(..self.process.output.len() - rest.len());

        let (mut rest, start) = (&self.process.errors[..], self.log.len());
        while let Some(line) = {
            let is_too_long = rest.len() > 1 << 20;
            take_line(&mut rest, has_ended || is_too_long)
        } {
            let report = line.strip_prefix(self.reporter.as_bytes()).map(String::from_utf8_lossy).unwrap_or_default();
            let fields: Vec<&str> =
                report.strip_prefix("counter:").map_or(Vec::new(), |counter| counter.trim().split(',').collect());
            match (&fields[..], fields.last().and_then(|amount| amount.parse().ok())) {
                ([group, name, _], Some(amount)) => to.task().count_named(group, name, amount)?,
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
