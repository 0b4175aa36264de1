//! Several machines on this one: each has a network namespace and a disk of its own, and a link to one switch.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use crate::support::Ran;

/// Namespaces that last until this is dropped or the test process ends.
pub struct Machine {
    keeper: Child,
    pub address: String,
}

/// Where a machine has its own disk.
pub const DISK: &str = "/mnt";

impl Machine {
    fn start(prefix: Vec<String>, namespaces: &str, address: String) -> Machine {
        let script = format!("ip link set lo up && mount -t tmpfs none {DISK} && echo ready && cat");
        let mut keeper = Command::new("env");
        keeper
            .args(prefix)
            .args(["unshare", namespaces, "sh", "-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut keeper = keeper.spawn().unwrap();
        assert!(
            BufReader::new(keeper.stdout.take().unwrap()).lines().next().is_some(),
            "namespaces are not allowed here"
        );
        Machine { keeper, address }
    }

    /// The machine that has the switch.
    pub fn hub() -> Machine {
        let hub = Machine::start(Vec::new(), "-rnm", "10.0.0.1".into());
        hub.shell("ip link add switch address 02:00:00:00:00:01 type bridge; ip address add 10.0.0.1/24 dev switch; ip link set switch up");
        hub
    }

    /// Another machine on this one's switch.
    pub fn plug_in(&self) -> Machine {
        static NEXT: AtomicU8 = AtomicU8::new(2);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let new = Machine::start(self.prefix(), "-nm", format!("10.0.0.{number}"));
        self.shell(&format!(
            "ip link add port{number} master switch up type veth peer name eth0 netns {}",
            new.keeper.id()
        ));
        new.shell(&format!("ip address add {}/24 dev eth0; ip link set eth0 up", new.address));
        new
    }

    /// What a command needs before it to run there.
    pub fn prefix(&self) -> Vec<String> {
        let words = format!("nsenter --target {} --user --net --mount --preserve-credentials --wd=.", self.keeper.id());
        words.split(' ').map(String::from).collect()
    }

    pub fn shell(&self, script: &str) {
        Ran::of(Command::new("env").args(self.prefix()).args(["sh", "-ec", script])).succeeds();
    }

    /// Its disk, as seen from outside.
    pub fn disk(&self) -> PathBuf {
        format!("/proc/{}/root{DISK}", self.keeper.id()).into()
    }

    /// How many connections to `port` it has accepted, and still has.
    pub fn callers(&self, port: u16) -> usize {
        let table = std::fs::read_to_string(format!("/proc/{}/net/tcp", self.keeper.id())).unwrap();
        let is_caller = |fields: &Vec<&str>| fields[1].ends_with(&format!(":{port:04X}")) && fields[3] == "01";
        table.lines().map(|line| line.split_whitespace().collect()).filter(is_caller).count()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
