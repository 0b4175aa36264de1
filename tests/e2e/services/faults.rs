//! A lost, frozen or cut-off machine costs time and nothing else. Each process here is on a machine of its own, and
//! only HDFS is shared.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use rustix::process::Signal;

use super::Services;
use super::network::{DISK, Machine};
use crate::daemons::{Background, shuffle_files};
use crate::examples::example;
use crate::generate;
use crate::support::{MR, Ran, Sandbox, wait_until};

const SHUFFLE_PORT: u16 = 7000;
const OPTIONS: &str = "-D mapreduce.input.fileinputformat.split.maxsize=100000 --reducers 12 -D dfs.replication=2";
const DATE_SPLIT: usize = 0;
const SECONDARY_SORT: usize = 1;
const ID_MERGE: usize = 2;
const PROGRAM: usize = 3;

fn job(which: usize) -> String {
    match which {
        DATE_SPLIT => "run date-split /in/dated".into(),
        SECONDARY_SORT => "run secondary-sort /in/stays".into(),
        ID_MERGE => "run id-merge -D mr.id-merge.union-find.bytes=100000 /in/records".into(),
        _ => format!("jar {} /in/text", example("wordcount").display()),
    }
}

struct Lab {
    hdfs: Services,
    hub: Machine,
    /// It has local mode's output of each job.
    here: Sandbox,
}

static LAB: LazyLock<Mutex<Lab>> = LazyLock::new(|| {
    let (hub, here, rng) = (Machine::hub(), Sandbox::new(), &mut Rng::with_seed(1));
    let hdfs = Services::start(hub.prefix(), &hub.address, &[("DATANODES", "3")]);
    here.write("in/dated", generate::dated(rng, 60_000)).write("in/stays", generate::stays(rng, 60_000));
    here.write("in/records", generate::records(rng, 60_000, 150_000)).write("in/text", generate::text(rng, 60_000));
    hdfs.fs(&here, "-D dfs.blocksize=262144 -D dfs.replication=2 -put in /in");
    for which in 0..=PROGRAM {
        here.mr(&format!("{} out{which} {OPTIONS}", job(which).replace(" /in/", " in/"))).succeeds();
    }
    Mutex::new(Lab { hdfs, hub, here })
});

/// A master and three workers.
struct Site {
    workers: Vec<(Background, Machine)>,
    master: (Background, Machine),
    client: Machine,
    /// Each job that was run, and its output.
    outputs: Vec<(usize, String)>,
    lab: MutexGuard<'static, Lab>,
}

impl Lab {
    fn command(&self, machine: &Machine, line: &str) -> std::process::Command {
        let mut command = self.here.program("env");
        command.args(machine.prefix()).arg(MR).args(line.split_whitespace()).env("TMPDIR", DISK);
        command
    }

    fn master(&self, machine: &Machine) -> Background {
        let master = Background::start(
            &mut self.command(machine, &format!("master --state {DISK}/state --listen {}:7070", machine.address)),
        );
        master.wait_for("Listening");
        master
    }
}

impl Site {
    fn new() -> Site {
        let lab = LAB.lock().unwrap_or_else(PoisonError::into_inner);
        let (machine, client) = (lab.hub.plug_in(), lab.hub.plug_in());
        let mut site =
            Site { workers: Vec::new(), master: (lab.master(&machine), machine), client, outputs: Vec::new(), lab };
        site.mend();
        site
    }

    fn command(&self, machine: &Machine, line: &str) -> std::process::Command {
        let mut command = self.lab.command(machine, line);
        command.env("MR_MASTER", fs::read_to_string(self.master.1.disk().join("state/join")).unwrap());
        command
    }

    /// Replaces the workers that are dead.
    fn mend(&mut self) {
        self.workers.retain_mut(|(worker, _)| worker.is_running());
        while self.workers.len() < 3 {
            let machine = self.lab.hub.plug_in();
            let line = format!("worker --slots 1 --memory 64M --listen {}:{SHUFFLE_PORT}", machine.address);
            self.workers
                .push_mut((Background::start(&mut self.command(&machine, &line)), machine))
                .0
                .wait_for("Joined");
        }
    }

    fn submit(&mut self, which: usize) -> Background {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let output = format!("/out{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let mut command = self.command(&self.client, &format!("{} {output} {OPTIONS}", job(which)));
        self.outputs.push((which, output));
        Background::start(command.env("HADOOP_CONF_DIR", self.lab.hdfs.conf()))
    }

    /// Waits until `holds` of some worker's machine, and returns which.
    #[track_caller]
    fn first(&self, what: &str, holds: impl Fn(&Machine) -> bool) -> usize {
        let mut found = None;
        wait_until(what, || {
            found = self.workers.iter().position(|(_, machine)| holds(machine));
            found.is_some()
        });
        found.unwrap()
    }

    fn first_with_data(&self) -> usize {
        self.first("a worker has shuffle data", |machine| shuffle_files(&machine.disk()).len() > 1)
    }

    /// Checks that the master gave a worker up while the run went on, and that the run succeeded.
    #[track_caller]
    fn survives_loss(&mut self, mut driver: Background, victim: usize) {
        driver.finish().succeeds();
        let (log, job) = (self.master.0.log(), driver.job());
        let during = log.split(&format!("Running {job}")).nth(1).unwrap().split(&format!("{job} is")).next().unwrap();
        assert!(
            during.contains(&format!("The worker at {}:", self.workers[victim].1.address)),
            "the fault came late:\n{log}"
        );
        self.mend();
    }

    fn kill_worker(&mut self, driver: Background, victim: usize) {
        self.workers[victim].0.kill();
        self.survives_loss(driver, victim);
    }

    fn hdfs_log(&self, name: &str) -> String {
        fs::read_to_string(format!("{}/{name}.log", self.lab.hdfs.folder)).unwrap()
    }

    /// Compares every output, as Hadoop's client reads it, with local mode's.
    fn check(self) {
        let back = Sandbox::new();
        self.lab
            .hdfs
            .fs(&back, &format!("-get {} .", Vec::from_iter(self.outputs.iter().map(|(_, out)| &**out)).join(" ")));
        for (which, output) in &self.outputs {
            assert!(back.tree(&output[1..]) == self.lab.here.tree(&format!("out{which}")), "{}", job(*which));
        }
    }
}

#[test]
fn a_worker_is_killed_in_map() {
    let mut site = Site::new();
    for which in 0..=PROGRAM {
        let (driver, victim) = (site.submit(which), site.first_with_data());
        site.kill_worker(driver, victim);
    }
    site.check();
}

#[test]
fn a_worker_is_killed_in_shuffle() {
    let mut site = Site::new();
    for which in 0..=PROGRAM {
        let (driver, victim) =
            (site.submit(which), site.first("a reducer fetches", |machine| machine.callers(SHUFFLE_PORT) > 0));
        site.kill_worker(driver, victim);
    }
    site.check();
}

#[test]
fn a_worker_is_killed_in_reduce() {
    let mut site = Site::new();
    for which in 0..=PROGRAM {
        // Only the first DataNode of a pipeline names the writer, and any of them may be that.
        let logs = ["datanode1", "datanode2", "datanode3"].map(|name| (name, site.hdfs_log(name).len()));
        let driver = site.submit(which);
        let is_writing = |machine: &Machine| {
            logs.iter()
                .any(|&(name, seen)| site.hdfs_log(name)[seen..].contains(&format!(" src: /{}:", machine.address)))
        };
        let victim = site.first("a reducer writes", is_writing);
        site.kill_worker(driver, victim);
    }
    site.check();
}

#[test]
fn a_worker_is_killed_between_rounds() {
    let mut site = Site::new();
    let driver = site.submit(ID_MERGE);
    driver.wait_for("Step 3: id-merge-contract");
    let victim = site.first_with_data();
    site.kill_worker(driver, victim);
    site.check();
}

#[test]
fn a_worker_is_frozen_or_cut_off_and_then_comes_back() {
    let mut site = Site::new();
    for which in 0..=PROGRAM {
        let (seen, driver, victim) = (site.master.0.log().len(), site.submit(which), site.first_with_data());
        let ((worker, machine), is_cut) = (&site.workers[victim], which % 2 == 0);
        let since = |phrase: &str| site.master.0.log()[seen..].contains(&format!("{phrase} {}:", machine.address));
        if is_cut {
            machine.shell("ip link set eth0 down")
        } else {
            worker.signal(Signal::STOP)
        }
        wait_until("the master notices", || since("The worker at"));
        if is_cut {
            machine.shell("ip link set eth0 up")
        } else {
            worker.signal(Signal::CONT)
        }
        wait_until("the worker is back", || since("joined from"));
        site.survives_loss(driver, victim);
        wait_until("the workers have cleaned up", || {
            site.workers.iter().all(|(_, at)| shuffle_files(&at.disk()).is_empty())
        });
    }
    site.check();
}

#[test]
fn the_master_is_killed_in_mid_run_and_in_mid_commit() {
    let mut site = Site::new();
    for (which, in_commit) in [(ID_MERGE, false), (PROGRAM, false), (SECONDARY_SORT, true), (DATE_SPLIT, true)] {
        let (seen, mut driver) = (site.hdfs_log("namenode").len(), site.submit(which));
        if in_commit {
            // The driver is held until the master is dead, to be sure that it has not finished.
            driver.wait_for(" map 100% reduce 100%");
            driver.signal(Signal::STOP);
        } else {
            site.first_with_data();
        }
        site.master.0.kill();
        driver.signal(Signal::CONT);
        assert!(!site.master.0.log().contains(&format!("{} is", driver.job())), "the fault came late");
        wait_until("the commit goes on", || !in_commit || site.hdfs_log("namenode")[seen..].contains("_SUCCESS"));
        site.master.0 = site.lab.master(&site.master.1);
        driver.finish().succeeds();
        site.master.0.wait_for(&format!("{} is SUCCEEDED", driver.job()));
    }
    site.check();
}

#[test]
fn a_datanode_is_killed() {
    let mut site = Site::new();
    let mut drivers = [DATE_SPLIT, SECONDARY_SORT, ID_MERGE, PROGRAM].map(|which| site.submit(which));
    site.first_with_data();
    site.lab.hub.shell(&format!("kill -KILL $(cat {}/datanode3.pid)", site.lab.hdfs.folder));
    assert!(drivers.iter_mut().all(Background::is_running));
    drivers.iter_mut().for_each(|driver| _ = driver.finish().succeeds());
    site.check();
}

#[test]
fn a_shuffle_file_is_corrupted() {
    let mut site = Site::new();
    for which in 0..=PROGRAM {
        let mut driver = site.submit(which);
        let victim = site.first("some maps are done", |machine| shuffle_files(&machine.disk()).len() > 4);
        for path in shuffle_files(&site.workers[victim].1.disk()) {
            let _ = fs::File::options()
                .write(true)
                .open(path)
                .and_then(|file| file.write_all_at(&[0x55; 64], file.metadata()?.len() / 2));
        }
        driver.finish().exits(0, &["shuffle data is damaged"]);
        wait_until("the workers have cleaned up", || {
            site.workers.iter().all(|(_, at)| shuffle_files(&at.disk()).is_empty())
        });
    }
    site.check();
}

#[test]
fn a_scratch_disk_is_full() {
    let mut site = Site::new();
    site.submit(PROGRAM).finish().succeeds();
    site.submit(DATE_SPLIT).finish().succeeds();
    let fill = |machine: &Machine| {
        machine.shell(&format!("mount -o remount,size=200m {DISK}; cat /dev/zero > {DISK}/filler || true"))
    };
    let is_clean = |site: &Site| site.workers.iter().all(|(_, at)| shuffle_files(&at.disk()).is_empty());
    wait_until("the workers have cleaned up", || is_clean(&site));
    fill(&site.workers[0].1);
    (0..=PROGRAM).for_each(|which| _ = site.submit(which).finish().exits(0, &["No space left on device"]));

    wait_until("the workers have cleaned up", || is_clean(&site));
    site.workers[1..].iter().for_each(|(_, machine)| fill(machine));
    site.submit(DATE_SPLIT).finish().fails(&["--scratch", "No space left on device", "Nothing was published"]);
    let (_, output) = site.outputs.pop().unwrap();
    assert!(!site.lab.hdfs.fs(&site.lab.here, "-ls -C /").lines().any(|path| path == output));
    site.check();
}

#[test]
fn local_files_that_a_worker_cannot_see_are_refused_before_any_work() {
    let site = Site::new();
    site.client.shell(&format!("echo a > {DISK}/in"));
    for paths in [format!("{DISK}/in {}/never", site.lab.hdfs.address), format!("in/text {DISK}/out")] {
        Ran::of(&mut site.command(&site.client, &format!("run sort {paths}")))
            .fails(&["cannot see /mnt/", "same local files"]);
    }
}

#[test]
fn the_hosts_of_a_files_blocks_are_found() {
    let here = Sandbox::new();
    here.write("in", "x".repeat(3000));
    super::hdfs::HDFS.fs(&here, "-D dfs.blocksize=2048 -put in /located");
    let storage = mr_api::storage::Storage::new(Default::default(), 0);
    let blocks = storage.replicas(&storage.locate(&format!("{}/located", super::hdfs::HDFS.address)).unwrap());
    assert_eq!(blocks, [0, 2048].map(|start| (start, vec!["127.0.0.1".to_owned(); 2])));
}
