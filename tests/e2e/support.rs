//! A folder to run `mr` in, and ways to look at what it did.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub const MR: &str = env!("CARGO_BIN_EXE_mr");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// File contents by path.
pub type Tree = BTreeMap<String, String>;

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Sandbox {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let content = if name.ends_with(".gz") { gzip(content.as_ref()) } else { content.as_ref().to_vec() };
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    /// A command that runs here, with nothing of the developer's Hadoop set-up.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TMPDIR", self.path("tmp")).env("MR", MR);
        for name in ["HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_USER_NAME", "MR_MASTER", "RUST_BACKTRACE"] {
            command.env_remove(name);
        }
        command
    }

    /// `mr` with the words of `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(MR);
        command.args(line.split_whitespace());
        command
    }

    pub fn mr(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// Runs a shell script, in which `$MR` is the binary.
    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.program("sh").args(["-c", script]))
    }

    /// Every file under a folder, with gzip undone and a character for each byte that is not UTF-8.
    pub fn tree(&self, name: &str) -> Tree {
        let mut tree = Tree::new();
        read_tree(&self.path(name), "", &mut tree);
        tree
    }

    /// What `cat FOLDER/part-*` prints.
    pub fn parts(&self, name: &str) -> String {
        self.tree(name).into_iter().filter(|(path, _)| path.starts_with("part-")).map(|(_, text)| text).collect()
    }

    /// The names in a folder, hidden ones too.
    pub fn names(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
    }
}

fn read_tree(folder: &Path, prefix: &str, tree: &mut Tree) {
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            read_tree(&entry.path(), &format!("{name}/"), tree);
            continue;
        }
        let mut bytes = fs::read(entry.path()).unwrap();
        if name.ends_with(".gz") {
            flate2::read::MultiGzDecoder::new(&std::mem::take(&mut bytes)[..]).read_to_end(&mut bytes).unwrap();
        }
        let by_byte = |error: std::string::FromUtf8Error| error.as_bytes().iter().map(|&b| char::from(b)).collect();
        tree.insert(name, String::from_utf8(bytes).unwrap_or_else(by_byte));
    }
}

/// The files of an output that hold data.
pub fn data(mut tree: Tree) -> Tree {
    tree.retain(|path, _| !path.starts_with('_'));
    tree
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline =
        Instant::now() + Duration::from_secs(std::env::var("PATIENCE").map_or(60, |seconds| seconds.parse().unwrap()));
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The seeds that a property test tries: `count` of them, or the one in `SEED`.
pub fn seeds(count: u64) -> impl Iterator<Item = fastrand::Rng> {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    chosen
        .map_or(0..count, |seed: u64| seed..seed + 1)
        .inspect(|seed| println!("SEED={seed}"))
        .map(fastrand::Rng::with_seed)
}

/// A finished command.
#[must_use]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Ran {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: status.code(), stdout, stderr }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        println!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        command.output().unwrap().into()
    }

    /// Checks the exit status, and that stderr has each of `phrases`.
    #[track_caller]
    pub fn exits(&self, code: i32, phrases: &[&str]) -> &Ran {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "`{phrase}` is not in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Ran {
        self.exits(0, &[])
    }

    #[track_caller]
    pub fn fails(&self, phrases: &[&str]) -> &Ran {
        self.exits(1, phrases)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// A total in the output of `--json`.
    pub fn counter(&self, group: &str, name: &str) -> u64 {
        self.json()["counters"][group][name].as_u64().unwrap_or(0)
    }
}
