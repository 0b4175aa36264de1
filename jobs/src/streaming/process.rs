//! A user's command as a child process. One thread serves its three pipes, so none can fill up and stop the others.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use mr_api::{Result, Task, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::keeper::Group;

const PATIENCE: Duration = Duration::from_millis(50);
/// How long the pipes of a command that has exited may be silent, while something that it left behind holds them open.
const LINGER: Duration = Duration::from_secs(1);

pub struct Process {
    child: Child,
    group: Option<Group>,
    pub input: Vec<u8>,
    written: usize,
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
    /// Whether it closed its stdin before it had all of `input`.
    pub stopped_reading: bool,
    timeout: Duration,
    last_sign: Instant,
}

impl Process {
    pub fn start(command: &mut Command, timeout: Duration) -> Result<Process> {
        let (child, group) = Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let (input, output, errors) = Default::default();
        let process = Process {
            child,
            group: Some(group),
            input,
            written: 0,
            output,
            errors,
            stopped_reading: false,
            timeout,
            last_sign: Instant::now(),
        };
        for (pipe, _) in process.pipes() {
            rustix::io::ioctl_fionbio(pipe, true)?;
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, 256 << 10);
        }
        Ok(process)
    }

    fn pipes(&self) -> impl Iterator<Item = (std::os::fd::BorrowedFd<'_>, PollFlags)> {
        let Child { stdin, stdout, stderr, .. } = &self.child;
        let readable = [stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)].into_iter().flatten();
        readable.map(|pipe| (pipe, PollFlags::IN)).chain(stdin.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::OUT)))
    }

    /// Waits a moment for a pipe, and moves what can be moved. Once it `is_last` and written, the input ends.
    pub fn pump(&mut self, is_last: bool, task: &mut Task) -> Result {
        let mut waits: Vec<PollFd<'_>> =
            self.pipes().map(|(pipe, event)| PollFd::from_borrowed_fd(pipe, event)).collect();
        // Without pipes, it is most likely about to exit.
        let patience = if waits.is_empty() { PATIENCE.min(self.last_sign.elapsed() / 8) } else { PATIENCE };
        let _ = poll(&mut waits, Some(&patience.try_into()?));

        let mut moved =
            read(&mut self.child.stdout, &mut self.output)? + read(&mut self.child.stderr, &mut self.errors)?;
        match self.child.stdin.as_mut().map(|stdin| stdin.write(&self.input[self.written..])) {
            Some(Ok(length)) => (self.written, moved) = (self.written + length, moved + length),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(Err(_)) => (self.child.stdin, self.stopped_reading) = (None, true),
            None => {}
        }
        if self.written == self.input.len() || self.stopped_reading {
            self.input.clear();
            self.written = 0;
            self.child.stdin.take_if(|_| is_last);
        }
        if moved > 0 {
            self.last_sign = Instant::now();
        } else if self.last_sign.elapsed() > LINGER && self.child.try_wait()?.is_some() {
            self.stopped_reading |= self.child.stdin.take().is_some();
            (self.child.stdout, self.child.stderr) = (None, None);
        }
        let is_late = !self.timeout.is_zero() && self.last_sign.elapsed() > self.timeout;
        ensure!(
            !is_late,
            "it neither read nor wrote for {} s, the limit in mapreduce.task.timeout",
            self.timeout.as_secs_f32()
        );
        task.beat()
    }

    /// Its exit status as a shell would give it, once it has ended and its pipes have too.
    pub fn status(&mut self) -> Result<Option<i32>> {
        let status = if self.pipes().next().is_none() { self.child.try_wait()? } else { None };
        Ok(status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0))))
    }
}

/// Appends what a pipe has now, and returns how much that is.
fn read(pipe: &mut Option<impl Read>, buffer: &mut Vec<u8>) -> Result<usize> {
    const MOST: usize = 256 << 10;
    let before = buffer.len();
    match pipe.as_mut().map(|pipe| pipe.take(MOST as u64).read_to_end(buffer)) {
        Some(Ok(..MOST)) => *pipe = None,
        Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
        _ => {}
    }
    Ok(buffer.len() - before)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group = None;
        let _ = (self.child.kill(), self.child.wait());
    }
}
