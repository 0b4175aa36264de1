//! Tests against real servers, which they start themselves. `scripts/test` installs what they need.

mod browser;
mod compatible;
mod databases;
mod docs;
mod faults;
mod hbase;
mod hdfs;
mod loads;
mod network;
mod new_crate;
mod pages;
mod production;
mod python;
mod sql;
mod yarn;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{MR, ROOT, Ran, Sandbox};

/// Java's programs are too brief here to repay its optimising compiler.
const BRIEF_JVM: (&str, &str) = ("JVM_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");

/// Daemons that stop, and whose data goes, when this is dropped or the test process ends.
pub struct Services {
    keeper: Child,
    pub folder: String,
    /// What a command needs before it to get on their network.
    prefix: Vec<String>,
    pub address: String,
    pub port: u16,
}

impl Services {
    /// Starts HDFS at `host`, with `settings` for `scripts/services/services`.
    pub fn start(prefix: Vec<String>, host: &str, settings: &[(&str, &str)]) -> Services {
        Services::serve("hdfs", prefix, host, settings)
    }

    /// Starts any of that script's `services`.
    pub fn serve(services: &str, prefix: Vec<String>, host: &str, settings: &[(&str, &str)]) -> Services {
        let folder = tempfile::tempdir().unwrap().keep().display().to_string();
        // It takes 32 in a row, below those that the system hands out.
        let is_free =
            |first: &u16| (0..32).all(|next| std::net::TcpListener::bind(("127.0.0.1", first + next)).is_ok());
        let port = std::iter::repeat_with(|| 32 * fastrand::u16(350..940)).find(is_free).unwrap();
        let mut keeper = Command::new("env");
        keeper.args(&prefix).arg(format!("{ROOT}/scripts/services/services"));
        keeper.env("SERVICES_DIR", &folder).env("SERVICES_HOST", host).env("SERVICES_PORT", port.to_string());
        keeper
            .envs(settings.iter().copied().chain([BRIEF_JVM]))
            .arg("hold")
            .args(services.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut keeper = keeper.spawn().unwrap();
        let is_ready = BufReader::new(keeper.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "ready");
        assert!(is_ready, "{services} did not start; scripts/test installs what it needs");
        Services { keeper, folder, prefix, port, address: format!("hdfs://{host}:{port}") }
    }

    pub fn conf(&self) -> String {
        format!("{}/conf", self.folder)
    }

    /// That script, for these servers.
    pub fn script(&self, here: &Sandbox) -> Command {
        let mut command = here.program("env");
        command.args(&self.prefix).arg(format!("{ROOT}/scripts/services/services"));
        command.env("SERVICES_DIR", &self.folder).env("SERVICES_PORT", self.port.to_string()).envs([BRIEF_JVM]);
        command
    }

    /// Runs one of Hadoop's own classes.
    pub fn java(&self, here: &Sandbox, line: &str) -> Ran {
        Ran::of(self.script(here).arg("hadoop").args(line.split_whitespace()))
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

impl Drop for Services {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
