//! Other people's Python as the judge: mrjob as a client of Hadoop, and pyarrow for Parquet.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::hdfs::HDFS;
use crate::support::{MR, ROOT, Ran, Sandbox, sorted};

static VENV: LazyLock<PathBuf> = LazyLock::new(|| {
    let venv = Path::new(MR).with_file_name("test-venv");
    Ran::of(Command::new("python3").args(["-m", "venv"]).arg(&venv)).succeeds();
    Ran::of(Command::new(venv.join("bin/pip")).args([
        "install",
        "--quiet",
        "-r",
        &format!("{ROOT}/tests/programs/requirements.txt"),
    ]))
    .succeeds();
    venv
});

fn python(here: &Sandbox) -> Command {
    let mut command = here.program(VENV.join("bin/python"));
    command.env("PATH", format!("{}/bin:{}", VENV.display(), std::env::var("PATH").unwrap()));
    command
}

#[test]
fn mrjob_runs_its_examples_through_the_link() {
    let here = Sandbox::new();
    here.write("home/hadoop-streaming.jar", "")
        .write("home/bin/.keep", "")
        .write("in", "the quick fox\nthe lazy fox sleeps\nfox and fox\n");
    std::os::unix::fs::symlink(MR, here.path("home/bin/hadoop")).unwrap();
    for (example, counter) in [
        ("mr_word_freq_count", "Combine input records"),
        ("mr_most_used_word", "Map input records"),
        ("mr_next_word_stats", "Reduce input groups"),
        ("mr_wc", "Map output records"),
    ] {
        let run = |runner: &str| {
            let mut command = python(&here);
            command.env("HADOOP_HOME", here.path("home")).env("HADOOP_CONF_DIR", HDFS.conf());
            Ran::of(command.args(["-m", &format!("mrjob.examples.{example}"), "--no-conf", "-r", runner, "in"]))
        };
        let (inline, hadoop) = (run("inline"), run("hadoop"));
        assert_eq!(
            // As in Hadoop, a line without a tab gains one.
            sorted(hadoop.exits(0, &[&format!("\t\t{counter}=")]).stdout.lines().map(str::trim_end)),
            sorted(inline.succeeds().stdout.lines())
        );
        assert!(!hadoop.stdout.is_empty() && !hadoop.stderr.contains("No counters found"));
    }
}

#[test]
fn parquet_tables_are_read_and_written() {
    let here = Sandbox::new();
    let write = "import pyarrow as a, pyarrow.parquet as q, datetime as d, decimal as c
q.write_to_dataset(a.table({'n': range(3000), 's': ['a\\tb', None, 'é'] * 1000, 'x': [0.5] * 3000, 'day': [d.date(2018, 1, 20)] * 3000,
  'at': [d.datetime(2018, 1, 20, 1, 2, 3, 4000)] * 3000, 'price': [c.Decimal('-1.50')] * 3000, 'k': ['p/q', 'r'] * 1500}), 'table', ['k'], row_group_size=100, use_threads=False)";
    Ran::of(python(&here).args(["-c", write])).succeeds();
    let read = "streaming -input table -inputformat parquet -mapper cat -reducer NONE -D mapred.max.split.size=5000";
    here.mr(&format!("{read} -output text")).succeeds();
    let text = here.parts("text");
    assert_eq!(
        (text.lines().count(), text.lines().next().unwrap()),
        (3000, "0\ta\\tb\t0.5\t2018-01-20\t2018-01-20 01:02:03.004\t-1.50\tp/q")
    );

    let schema = "message m { required binary k (STRING); required int64 n; optional binary s (STRING); required int32 day (DATE); required int64 at (TIMESTAMP(MICROS,false)); }";
    Ran::of(
        here.command(&format!("{read} -output copy -outputformat parquet -D mr.parquet.columns=k,n,s,day,at"))
            .arg(format!("-Dmr.parquet.schema={schema}")),
    )
    .succeeds();
    let compare = "import pyarrow.parquet as q
a, b = (q.read_table(path, columns=['k', 'n', 's', 'day', 'at']).sort_by('n').to_pylist() for path in ['table', 'copy'])
assert a == b, (a[0], b[0])";
    Ran::of(python(&here).args(["-c", compare])).succeeds();
}
