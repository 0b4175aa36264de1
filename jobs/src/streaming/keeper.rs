//! Sees to it that no command, and nothing that it started, outlives its task.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Mutex;

use mr_api::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

/// It is told the live process groups a line at a time, and kills the last of them when its stdin closes. That happens
/// however this process ends.
const SCRIPT: &str = "while read line; do groups=$line; done; kill -s KILL -- $groups";

static KEEPER: Mutex<(Option<ChildStdin>, BTreeSet<u32>)> = Mutex::new((None, BTreeSet::new()));

/// The process group that a command leads. Dropping it kills all in it.
pub struct Group(u32);

impl Group {
    /// The keeper hears of the command before that gets any input.
    pub fn spawn(command: &mut Command) -> Result<(Child, Group)> {
        let child = command.process_group(0).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let group = Group(child.id());
        tell(|groups| _ = groups.insert(group.0))?;
        Ok((child, group))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        Pid::from_raw(self.0 as i32).map(|leader| kill_process_group(leader, Signal::KILL));
        let _ = tell(|groups| _ = groups.remove(&self.0));
    }
}

fn tell(change: impl FnOnce(&mut BTreeSet<u32>)) -> Result {
    let (keeper, groups) = &mut *KEEPER.lock().expect("no panic under a lock");
    change(groups);
    if keeper.is_none() {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *keeper = shell.spawn().context("cannot start /bin/sh")?.stdin;
    }
    let line: String = groups.iter().map(|group| format!("-{group} ")).chain(["\n".into()]).collect();
    // If somebody has killed it, the next change starts another.
    keeper.take_if(|keeper| keeper.write_all(line.as_bytes()).is_err());
    Ok(())
}
