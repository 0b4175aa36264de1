//! `mr streaming`, and the other faces that `mr` shows to Hadoop's users.

use std::process::Command;

use fastrand::Rng;

use crate::daemons::{Background, Cluster};
use crate::support::{MR, Ran, Sandbox, data, sorted, wait_until};
use crate::{generate, reference};

const MAP: &str = "#!/bin/sh\ntr -s ' \\t' '\\n\\n' | sed '/^$/d; s/$/\\t1/'\necho reporter:counter:Mine,maps,1 >&2\n";
const SUM: &str = "#!/usr/bin/awk -f\nBEGIN { FS = OFS = \"\\t\" } $1 != k { if (n) print k, n; k = $1; n = 0 } { n += $2 } END { if (n) print k, n }\n";

/// Streams `in` to `out`, with options as a shell would split them.
fn stream(here: &Sandbox, options: &str) -> Ran {
    let _ = std::fs::remove_dir_all(here.path("out"));
    here.shell(&format!("$MR streaming -input in -output out {options}"))
}

#[track_caller]
fn output(input: &str, options: &str) -> String {
    let here = Sandbox::new();
    stream(here.write("in", input), options).succeeds();
    here.parts("out")
}

#[test]
fn scripts_count_words_locally_and_on_a_cluster() {
    let (cluster, text) = (Cluster::new(2), generate::text(&mut Rng::with_seed(1), 30_000).replace('\0', "z"));
    let here = cluster.here.write("in", &text).write("map", MAP).write("scripts/sum", SUM);
    for options in ["", "-combiner sum --master @state/join -numReduceTasks 3"] {
        let ran = stream(here, &format!("-files map -mapper map -file scripts/sum -reducer scripts/sum {options}"));
        ran.exits(0, &["\tMine\n\t\tmaps=2", "Map input records=30000", "INFO mapreduce.Job: Output directory: out\n"]);
        assert!(sorted(here.parts("out").lines()) == sorted(reference::wordcount(&text).lines()));
    }
    assert_eq!(here.names("out"), ["_SUCCESS", "part-00000", "part-00001", "part-00002"]);
    cluster.assert_clean();
    assert!(here.names("tmp").is_empty());
}

#[test]
fn lines_keys_and_formats_are_hadoops() {
    assert_eq!(output("b\ra\tx\ty\r\n", "-mapper cat -reducer cat"), "a\tx\ty\nb\t\n");
    assert_eq!(output("b\na\n", "-mapper cat -reducer NONE"), "b\t\na\t\n");
    assert_eq!(
        output("b\na\n", "-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -mapper cat -numReduceTasks 0"),
        "0\tb\n2\ta\n"
    );
    assert_eq!(
        output(
            "b,1\na,2\n",
            "-D key.value.separator.in.input.line=, -D mapred.textoutputformat.separator=' ' -inputformat KeyValueTextInputFormat"
        ),
        "a 2\nb 1\n"
    );
    assert_eq!(
        output("b\n1||a", "-D textinputformat.record.delimiter='||' -mapper 'tr \\n -' -D mapred.map.tasks=1"),
        "b-1-a-\t\n"
    );
    assert_eq!(
        output(
            "a.9.x\na.10.y\n",
            "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2 -mapper cat"
        ),
        "a.10\ty\na.9\tx\n"
    );
    assert_eq!(
        output("ab\n", "-io rawbytes -D stream.map.input.ignoreKey=false -mapper cat -reducer cat"),
        "00 00 00 00 00 00 00 00\t61 62\n"
    );
    assert_eq!(
        output("ab\nc\n", "-io typedbytes -D stream.map.input.ignoreKey=false -mapper cat -reducer cat"),
        "0\tab\n3\tc\n"
    );
    let nested = r"-D stream.map.output=typedbytes -D mapred.map.tasks=1 -mapper 'printf \011\002\001\001\005\377\012\0\0\0\001\001\001\001\002'";
    assert_eq!(output("\n", nested), "[true, 5]\t{1=2}\n");
    let keys = "LongValueSum:a\t2\nLongValueSum:a\t-5\nDoubleValueSum:b\t1e7\nStringValueMin:c\ty\nStringValueMin:c\tx\nUniqValueCount:d\tp\nValueHistogram:e\tp\t3\nValueHistogram:e\tq\n";
    assert_eq!(
        output(keys, "-mapper cat -reducer aggregate"),
        "b\t1.0E7\na\t-3\nc\tx\nd\t1\ne\t2\t1\t3\t3\t2.0\t1.0\n"
    );
    let variables = output("x\n", "-D my.name=v -cmdenv A=b -D mapred.map.tasks=1 -mapper env");
    for line in ["my_name=v", "A=b", "map_input_file=file:/", "mapreduce_task_partition=0", "mapred_task_is_map=true"] {
        assert!(variables.lines().any(|known| known.starts_with(line)), "{line}");
    }
}

#[test]
fn failures_have_hadoops_exit_statuses() {
    let here = Sandbox::new();
    here.write("in", "a\n");
    for (options, code, cause) in [
        (
            "-mapper \"sh -c 'echo oh no >&2; exit 3'\"",
            1,
            "subprocess failed with code 3\nThe end of its stderr:\noh no",
        ),
        ("-mapper no-such-command", 1, "cannot start no-such-command"),
        ("-mapper com.example.MyMapper", 1, "com.example.MyMapper is not one that mr knows"),
        ("-partitioner com.example.Mine", 1, "com.example.Mine is not one"),
        ("-what", 1, "unexpected argument"),
        ("-files missing", 2, "cannot ship missing"),
        ("-D mapreduce.map.failures.maxpercent=5", 3, "does not honour"),
        ("-input missing", 5, "does not exist"),
    ] {
        stream(&here, options).exits(code, &[cause, "Streaming Command Failed!"]);
    }
    here.mr("streaming -input in -output in").exits(4, &["already exists"]);
    stream(&here, "-D mapred.child.java.opts=-Xmx1g -D io.sort.mb=9")
        .exits(0, &["no effect here: mapred.child.java.opts, mapreduce.task.io.sort.mb"]);
    here.mr("run sort in sorted -D mapred.text.key.comparator.options=-r").fails(&["only mr streaming honours"]);
}

#[test]
fn a_wayward_script_causes_no_hang_and_no_stray_process() {
    let here = Sandbox::new();
    here.write("in", "line\n".repeat(1_000_000));
    let sleep = format!("sleep 9999.{}", std::process::id());
    let is_asleep = || Ran::of(Command::new("pgrep").args(["-fx", &sleep])).code == Some(0);
    let script = |text: &str| {
        stream(here.write("s", format!("#!/bin/sh\n{text}\n")), "-files s -mapper s -D mapred.task.timeout=2500")
    };
    script(&sleep).fails(&["neither read nor wrote for 2.5 s"]);
    script("head -1").fails(&["stopped reading"]);
    assert!(script("yes | head -c 50000000 >&2; wc -l").succeeds().stderr.len() < 1 << 20);
    script(&format!("{sleep} & wc -l")).succeeds();
    assert_eq!(here.parts("out"), "499999\t\n500001\t\n");
    wait_until("no script is left", || !is_asleep());

    let busy = format!("sh -c 'read line; {sleep}'");
    let mut killed = Background::start(here.command("streaming -input in -output other -mapper").arg(busy));
    wait_until("the script runs", is_asleep);
    killed.kill();
    wait_until("no script is left", || !is_asleep());
}

#[test]
fn every_codec_is_read_as_it_is_written() {
    let (here, text) = (Sandbox::new(), generate::text(&mut Rng::with_seed(1), 20_000));
    here.write("in", &text);
    for codec in ["deflate", "gzip", "bzip2", "zstd", "snappy", "lz4"] {
        here.mr(&format!("run sort in {codec} --compress {codec}")).succeeds();
        here.mr(&format!("diff in {codec}")).succeeds();
    }
}

#[test]
fn grep_and_the_tera_jobs() {
    let here = Sandbox::new();
    here.write("in", "ab1 ab2 é ab1\nab3\n").mr(r"run grep in found \w+(\d) 1").succeeds();
    assert_eq!(here.parts("found"), "2\t1\n1\t2\n1\t3\n");
    here.mr("run teragen 10k rows -D mapred.map.tasks=3").exits(0, &["CHECKSUM=21555350172850"]);
    here.mr("run terasort rows sorted --reducers 3").succeeds();
    here.mr("run teravalidate sorted report").succeeds();
    assert_eq!(here.parts("report"), "checksum\t139abefd74b2\n");
    here.mr("run teravalidate rows complaint").exits(1, &[]);
    assert!(here.parts("complaint").contains("error\tmisorder in part-m-00000 between "));
}

#[test]
fn a_link_named_hadoop_takes_its_commands() {
    let here = Sandbox::new();
    std::os::unix::fs::symlink(MR, here.write("in", "b a\n").path("hadoop")).unwrap();
    assert!(here.shell("./hadoop version").succeeds().stdout.starts_with("Hadoop 3.4.1\n"));
    here.shell("./hadoop jar lib/hadoop-mapreduce-examples-3.4.1.jar wordcount in counts").succeeds();
    here.shell("./hadoop jar hadoop-streaming-3.4.1.jar -input counts -output copy -mapper cat").succeeds();
    assert_eq!(here.shell("./hadoop fs -cat 'copy/part-*'").succeeds().stdout, "a\t1\nb\t1\n");
    assert_eq!(data(here.tree("counts")).len(), 1);
    here.shell("./hadoop jar mine.jar Main").exits(255, &["mine.jar is Java code"]);
}

#[test]
fn runs_that_maps_sort_keep_ties_in_input_order() {
    let (cluster, mut rng) = (Cluster::new(2), Rng::with_seed(1));
    let mut lines = Vec::from_iter((0..300_000).map(|line| format!("https://a/{:020}\t{line:040}\n", rng.u32(..9000))));
    let here = cluster.here.write("in", lines.concat());
    lines.sort_by(|a, b| a[..30].cmp(&b[..30]));
    for options in ["", "--memory 1M", "--master @state/join"] {
        stream(here, &format!("-mapper cat -reducer cat {options}")).succeeds();
        assert!(here.parts("out") == lines.concat(), "{options}");
    }
    stream(here, "-mapper cat -numReduceTasks 2").succeeds();
    let mut parts = Vec::from_iter(here.parts("out").lines().map(|line| format!("{line}\n")));
    assert_eq!(parts.windows(2).filter(|pair| pair[0] > pair[1]).count(), 1);
    parts.sort();
    assert!(parts == lines);
}

#[test]
fn a_shipped_file_stays_as_it_was_when_the_run_started() {
    let mut cluster = Cluster::new(0);
    cluster.here.write("in", "x\n").write("note", "old\n");
    let mut command = cluster.command("streaming -files note -input in -output out -reducer NONE -mapper");
    let mut driver = Background::start(command.arg("cat note"));
    driver.wait_for("no workers");
    cluster.here.write("note", "new\n");
    cluster.restart_master();
    cluster.master.wait_for("Resuming");
    cluster.add_worker();
    driver.finish().succeeds();
    assert_eq!(cluster.here.parts("out").lines().next(), Some("old\t"));
}

#[test]
fn other_users_cannot_see_shipped_files_or_a_scripts_own() {
    let here = Sandbox::new();
    here.write("in", "x\n").write("s", "#!/bin/sh\ncat > /dev/null; stat -c %a $TMPDIR/../.tmp*\n");
    here.shell("umask 022; $MR streaming -files s -input in -output out -mapper s -reducer NONE").succeeds();
    assert_eq!(here.parts("out"), "700\t\n".repeat(3));
}
