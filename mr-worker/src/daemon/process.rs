//! A run's program as a child process, and the end of what it prints.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use mr_core::Result;
use mr_proto::{CHILD_ARGUMENT, Frames, GREETING, pb};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

const LOG_BYTES: usize = 16 << 10;
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Process {
    pub frames: Frames,
    child: Child,
    output: Output,
}

struct Output {
    pipe: Option<pipe::Receiver>,
    log: VecDeque<u8>,
    /// Whether all of it goes to this process's stderr too.
    echoes: bool,
}

impl Process {
    /// Starts `program` in `folder`, in a process group of its own. It acts by its tokens, or else as `user`.
    pub async fn start(program: &Path, folder: &Path, user: Option<&String>, echoes: bool) -> Result<Process> {
        let ((ours, theirs), (output, printed)) = (UnixStream::pair()?, std::io::pipe()?);
        let mut command = Command::new(program);
        command.arg(CHILD_ARGUMENT).current_dir(folder.join("work")).env("TMPDIR", folder.join("tmp"));
        command
            .env_remove("MR_MASTER")
            .env_remove("MR_DB_PASSWORD")
            .env_remove("HADOOP_USER_NAME")
            .envs(user.map(|user| ("HADOOP_USER_NAME", user)));
        command.env("HADOOP_TOKEN_FILE_LOCATION", folder.join("tokens")).process_group(0);
        command.stdin(OwnedFd::from(theirs)).stdout(printed.try_clone()?).stderr(printed);
        let child = loop {
            match command.spawn() {
                // Another child was forked while the program was open for writing, and is about to let go.
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => tokio::task::yield_now().await,
                spawned => break spawned,
            }
        };
        drop(command);
        let explain = || crate::check_program(program).context("the program cannot run on this worker");
        let child = child.or_else(|error| explain().and(Err(error.into())))?;
        let output = Output { pipe: Some(pipe::Receiver::from_owned_fd(output.into())?), log: VecDeque::new(), echoes };
        let mut process = Process { frames: Frames::new(ours)?, child, output };
        if timeout(START_TIMEOUT, process.frames.receive::<String>()).await.ok().flatten().as_deref() != Some(GREETING)
        {
            let status = process.stop().await;
            explain()?;
            bail!("the program cannot run on this worker ({status}): {}", process.log().await.trim());
        }
        Ok(process)
    }

    /// What it says next, unless it is gone.
    pub async fn next(&mut self) -> Option<pb::FromWorker> {
        loop {
            tokio::select! {
                said = self.frames.receive() => return said,
                true = self.output.read() => {}
            }
        }
    }

    /// The end of what it has printed by now.
    pub async fn log(&mut self) -> String {
        let rest = async { while self.output.read().await {} };
        let _ = timeout(Duration::from_millis(20), rest).await;
        String::from_utf8_lossy(self.output.log.make_contiguous()).into()
    }

    /// Kills it and all that it started, and says how it ended.
    pub async fn stop(&mut self) -> String {
        self.kill();
        self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    fn kill(&self) {
        self.child.id().and_then(|id| Pid::from_raw(id as i32)).map(|group| kill_process_group(group, Signal::KILL));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Output {
    /// Returns whether there was more.
    async fn read(&mut self) -> bool {
        let (Some(pipe), mut buffer) = (&mut self.pipe, [0; 8 << 10]) else { return false };
        let Ok(length @ 1..) = pipe.read(&mut buffer).await else { return self.pipe.take().is_none() };
        if self.echoes {
            let _ = std::io::stderr().write_all(&buffer[..length]);
        }
        self.log.extend(&buffer[..length]);
        self.log.drain(..self.log.len().saturating_sub(LOG_BYTES));
        true
    }
}
