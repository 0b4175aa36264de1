//! The command line, paths, and the shape of the output.

use crate::generate::lines;
use crate::support::{Sandbox, data};

#[test]
fn misuse_exits_with_2() {
    let here = Sandbox::new();
    for line in
        ["run", "run nothing a b", "run sort a", "run sort a b --what", "run sort a b --memory 9", "run sort a b -D x"]
    {
        here.mr(line).exits(2, &[]);
    }
}

#[test]
fn paths_are_files_folders_globs_and_lists_in_order_of_path() {
    let here = Sandbox::new();
    for name in ["in/b", "in/a/z.gz", "in/_hidden", "in/.hidden/c", "other/x1", "other/x2", "other/y"] {
        here.write(name, format!("key\t{name}\n"));
    }
    here.mr("run sort other/{x?,none},in,in/_hidden out").succeeds();
    assert_eq!(here.parts("out").replace("key\t", ""), "in/_hidden\nin/a/z.gz\nin/b\nother/x1\nother/x2\n");
    assert_eq!(here.names("out"), ["_SUCCESS", "part-r-00000"]);
}

#[test]
fn json_has_the_summary_and_counters() {
    let here = Sandbox::new();
    let ran = here.write("in", "b a\nb\n").mr("run wordcount in out --json --compress gzip");
    let summary = ran.exits(0, &["map 100% reduce 100%", "completed successfully"]).json();
    assert_eq!(summary["state"], "SUCCEEDED");
    assert_eq!(summary["rows"], serde_json::json!({"read": 2, "used": 2, "skipped": 0, "rejected": 0}));
    assert_eq!(here.tree("out")["part-r-00000.gz"], "a\t1\nb\t2\n");
}

#[test]
fn a_terminal_gets_a_bar_instead_of_log_lines() {
    let here = Sandbox::new();
    let ran = here.write("in", "a\n").shell("TERM=xterm script -qec 'stty cols 80; $MR run sort in out' /dev/null");
    let screen = &ran.succeeds().stdout;
    assert!(screen.contains('░') && screen.contains("sort finished") && !screen.contains("INFO"), "{screen}");
}

#[test]
fn properties_come_from_files_and_options() {
    let here = Sandbox::new();
    let site = "<configuration><property><name>mapreduce.job.reduces</name><value>3</value></property></configuration>";
    here.write("in", "a\n").write("conf/mapred-site.xml", site);
    here.shell("HADOOP_CONF_DIR=conf $MR run sort in site").succeeds();
    here.mr("run sort -conf conf/mapred-site.xml in file").succeeds();
    here.mr("run sort -conf conf/mapred-site.xml -Dmapred.reduce.tasks=2 -fs file:/// in option").succeeds();
    assert_eq!(["site", "file", "option"].map(|out| data(here.tree(out)).len()), [3, 3, 2]);
}

#[test]
fn ten_thousand_days_need_few_descriptors() {
    let here = Sandbox::new();
    here.write(
        "in",
        lines(10_000, |day| format!("{}-{:02}-{:02}\tx", 1900 + day / 336, day / 28 % 12 + 1, day % 28 + 1)),
    );
    here.shell("ulimit -n 64; $MR run date-split in out --field 1 --layout hive --crlf").succeeds();
    let days = data(here.tree("out"));
    assert_eq!((days.len(), &*days["dt=1900-01-02/1900-01-02.txt"]), (10_000, "1900-01-02\tx\r\n"));
}
