//! Processes that run beside a test, and a cluster of them on loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, wait_until};

/// A process that is killed when this is dropped.
pub struct Background {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Background {
        println!("{:?} {:?} &", command.get_program(), command.get_args().collect::<Vec<_>>());
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Background { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, phrase: &str) {
        wait_until(phrase, || self.log().contains(phrase));
    }

    /// The name of the run that it drives.
    pub fn job(&self) -> String {
        self.wait_for("Running job: ");
        self.log().split("Running job: ").nth(1).unwrap().lines().next().unwrap().into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn finish(&mut self) -> Ran {
        wait_until("the process ends", || !self.is_running());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: fs::read_to_string(&self.stdout).unwrap(),
            stderr: self.log(),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("Process {} said:\n{}", self.id(), self.log());
        }
    }
}

/// The shuffle files under a worker's `--scratch`.
pub fn shuffle_files(scratch: &Path) -> Vec<PathBuf> {
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let runs = children(scratch.into()).flat_map(children);
    runs.flat_map(|run| children(run.join("shuffle"))).flat_map(children).collect()
}

pub struct Cluster {
    pub workers: Vec<Background>,
    pub master: Background,
    pub here: Sandbox,
}

impl Cluster {
    pub fn new(workers: usize) -> Cluster {
        let here = Sandbox::new();
        let mut cluster = Cluster { workers: Vec::new(), master: Cluster::master(&here), here };
        (0..workers).for_each(|_| cluster.add_worker());
        cluster
    }

    fn master(here: &Sandbox) -> Background {
        let master =
            Background::start(&mut here.command("master --state state --listen 127.0.0.1:0 --web 127.0.0.1:0"));
        master.wait_for("The pages are at");
        master
    }

    pub fn restart_master(&mut self) {
        self.master.kill();
        self.master = Cluster::master(&self.here);
    }

    pub fn add_worker(&mut self) {
        let options = format!("--slots 1 --memory 64M --scratch scratch{}", self.workers.len());
        self.workers.push_mut(Background::start(&mut self.command(&format!("worker {options}")))).wait_for("Joined");
    }

    pub fn join_string(&self) -> String {
        fs::read_to_string(self.here.path("state/join")).unwrap().trim().into()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.here.command(line);
        command.env("MR_MASTER", "@state/join");
        command
    }

    pub fn mr(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// Starts the job of `tests/programs/faulty.rs` on `lines`, in which `~` stands for the sandbox.
    pub fn faulty(&self, lines: &str, options: &str) -> Background {
        self.here.write("in", lines.replace('~', self.here.path("").to_str().unwrap()));
        Background::start(
            &mut self.command(&format!("jar {} in out {options}", crate::examples::example("faulty").display())),
        )
    }

    /// Waits until a task stands at `gate`.
    pub fn reach(&self, gate: &str) {
        wait_until(gate, || self.here.path(&format!("{gate}.reached")).exists());
    }

    pub fn open(&self, gate: &str) {
        File::create(self.here.path(gate)).unwrap();
    }

    /// Waits until no worker has a folder or a child for any run, and checks that no staging folder is left.
    #[track_caller]
    pub fn assert_clean(&self) {
        for (number, worker) in self.workers.iter().enumerate() {
            let has_run = |own: &String| self.here.names(&format!("scratch{number}/{own}")) != ["blobs"];
            wait_until("a worker has cleaned up", || !self.here.names(&format!("scratch{number}")).iter().any(has_run));
            let threads = fs::read_dir(format!("/proc/{}/task", worker.id())).into_iter().flatten().flatten();
            assert!(
                threads.filter_map(|thread| fs::read(thread.path().join("children")).ok()).all(|ids| ids.is_empty())
            );
        }
        assert!(!self.here.names("").iter().any(|name| name.starts_with(".mr")));
    }
}
