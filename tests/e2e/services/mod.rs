//! Tests against real Hadoop daemons, which they start themselves. They need Java 17 and Maven.

mod compatible;
mod faults;
mod hdfs;
mod network;
mod new_crate;
mod production;
mod python;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{MR, ROOT, Ran, Sandbox};

/// Daemons that stop, and whose data goes, when this is dropped or the test process ends.
pub struct Hadoop {
    keeper: Child,
    pub folder: String,
    /// What a command needs before it to get on their network.
    prefix: Vec<String>,
    pub address: String,
}

impl Hadoop {
    /// Starts HDFS at `host`, with `settings` for `scripts/services/services`.
    pub fn start(prefix: Vec<String>, host: &str, settings: &[(&str, &str)]) -> Hadoop {
        let folder = tempfile::tempdir().unwrap().keep().display().to_string();
        // It takes five in a row, below those that the system hands out.
        let is_free = |first: &u16| (0..5).all(|next| std::net::TcpListener::bind(("127.0.0.1", first + next)).is_ok());
        let port = std::iter::repeat_with(|| 5 * fastrand::u16(2200..6000)).find(is_free).unwrap();
        let mut keeper = Command::new("env");
        keeper.args(&prefix).arg(format!("{ROOT}/scripts/services/services"));
        keeper.env("SERVICES_DIR", &folder).env("SERVICES_HOST", host).env("NAMENODE_PORT", port.to_string());
        keeper.envs(settings.iter().copied()).args(["hold", "hdfs"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut keeper = keeper.spawn().unwrap();
        let is_ready = BufReader::new(keeper.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "ready");
        assert!(is_ready, "HDFS did not start; scripts/test installs what it needs");
        Hadoop { keeper, folder, prefix, address: format!("hdfs://{host}:{port}") }
    }

    pub fn conf(&self) -> String {
        format!("{}/conf", self.folder)
    }

    /// Runs one of Hadoop's own classes.
    pub fn java(&self, here: &Sandbox, line: &str) -> Ran {
        let mut command = here.program("env");
        command.args(&self.prefix).arg(format!("{ROOT}/scripts/services/services"));
        Ran::of(command.env("SERVICES_DIR", &self.folder).arg("hadoop").args(line.split_whitespace()))
    }

    /// Runs `hadoop fs`, which must succeed.
    #[track_caller]
    pub fn fs(&self, here: &Sandbox, line: &str) -> String {
        self.java(here, &format!("org.apache.hadoop.fs.FsShell {line}")).succeeds().stdout.clone()
    }

    /// `mr`, configured for this HDFS.
    pub fn command(&self, here: &Sandbox, line: &str) -> Command {
        let mut command = here.program("env");
        command.args(&self.prefix).arg(MR).args(line.split_whitespace()).env("HADOOP_CONF_DIR", self.conf());
        command
            .env("KRB5_CONFIG", format!("{}/krb5.conf", self.conf()))
            .env("KRB5CCNAME", format!("{}/ticket", self.folder));
        command
    }

    pub fn mr(&self, here: &Sandbox, line: &str) -> Ran {
        Ran::of(&mut self.command(here, line))
    }
}

impl Drop for Hadoop {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
