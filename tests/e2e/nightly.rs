//! Running again: `--overwrite`, and date-split's modes.

use crate::daemons::{Background, Cluster};
use crate::support::{ROOT, Ran, Sandbox, data, sorted};

fn split(here: &Sandbox, arguments: &str) -> Ran {
    here.mr(&format!("run date-split --field 2 {arguments} tree"))
}

/// The first letter of each row, day by day.
fn days(here: &Sandbox) -> Vec<String> {
    data(here.tree("tree")).values().map(|rows| rows.lines().map(|row| &row[..1]).collect()).collect()
}

fn rows(letters_and_days: &str) -> String {
    letters_and_days.split(' ').map(|row| format!("{}\t2018-01-0{}\n", &row[..1], &row[1..])).collect()
}

#[test]
fn append_adds_each_file_once_whatever_its_name_or_form() {
    let here = Sandbox::new();
    here.write("in/1", rows("a1 b2"));
    split(&here, "in").succeeds();
    here.write("in/2", rows("c2 d3"))
        .write("in/copy.gz", format!("name\tday\n{}", rows("a1 b2")).replace('\n', "\r\n"));
    split(&here, "in --mode append").exits(0, &["/in/1, which the tree already holds", "copy.gz, which"]);
    let once = here.tree("tree");
    split(&here, "in --mode append").exits(0, &["/in/2, which"]);
    assert_eq!((here.tree("tree"), days(&here)), (once, vec!["a".into(), "bc".into(), "d".into()]));
    split(&here, "in/2 --mode append --again").succeeds();
    here.write("same-start", rows("a1 e1"));
    split(&here, "same-start --mode append").succeeds();
    assert_eq!(days(&here), ["aae", "bcc", "dd"]);
}

#[test]
fn append_refuses_a_file_that_grew_or_whose_days_were_replaced() {
    let here = Sandbox::new();
    here.write("log", rows("a1 b2") + "c\t2018-01-03\tcut sh");
    split(&here, "log --mode append").succeeds();
    let held = std::fs::read_to_string(here.path("log")).unwrap();
    for (name, more) in [("log", "ort\n"), ("renamed", "\nd\t2018-01-04\n")] {
        here.write(name, held.clone() + more);
        split(&here, &format!("{name} --mode append")).fails(&["has grown", "--again"]);
    }
    here.write("log", held).write("fix", rows("x2 y5"));
    split(&here, "fix --mode replace-days").succeeds();
    split(&here, "log --mode append").fails(&["replaced", "--again"]);
    split(&here, "fix --mode append").exits(0, &["already holds"]);
    assert_eq!(days(&here), ["a", "x", "c", "y"]);
}

#[test]
fn a_tree_keeps_its_form_and_its_rejected_rows() {
    let here = Sandbox::new();
    here.write("1", rows("a1 z2") + "bad\n").write("2", rows("b1") + "worse\n").write("csv", "c,2018-01-01\n");
    split(&here, "1 --compress gzip --max-rejects 1").succeeds();
    for mode in ["append", "replace-days"] {
        for (arguments, cause) in [
            ("2 --compress none", "--compress gzip"),
            ("2 --compress gzip --layout hive", "--layout date"),
            ("2 --compress gzip --crlf", "leave out --crlf"),
            ("csv --compress gzip", "separator is tab"),
            ("tree --compress gzip", "holds the input"),
        ] {
            split(&here, &format!("{arguments} --mode {mode}")).fails(&[cause]);
        }
    }
    split(&here, "2 --compress gzip --max-rejects 1 --mode append").succeeds();
    assert_eq!(days(&here), ["ab", "z"]);
    split(&here, "2 --compress gzip --max-rejects 1 --mode replace-days").succeeds();
    assert_eq!(
        sorted(here.parts("tree/_rejected").lines().map(|line| line.rsplit('\t').next().unwrap())),
        ["bad", "worse"]
    );
    here.write("foreign/_SUCCESS", "").mr("run date-split 2 foreign --mode append").fails(&["did not write it"]);
}

#[test]
fn a_tree_of_format_1_opens() {
    let here = Sandbox::new();
    here.shell(&format!("cp -r {ROOT}/tests/cases/date-split/tree-1 tree")).succeeds();
    here.write("old", rows("a1 b2")).write("new", rows("c2"));
    split(&here, "old,new --mode append").exits(0, &["/old, which the tree already holds"]);
    assert_eq!(days(&here), ["a", "bc"]);
}

#[test]
fn overwrite_replaces_only_an_output_that_holds_no_input() {
    let here = Sandbox::new();
    here.write("in", "1:a\n").write("precious/file", "x").write("bad", "no colon\n");
    here.mr("run sort in out --reducers 3 --overwrite").succeeds();
    std::os::unix::fs::symlink("out", here.path("link")).unwrap();
    here.mr("run id-merge in link --overwrite").succeeds();
    assert_eq!(here.names("out"), ["_SUCCESS", "part-r-00000"]);
    for (line, cause) in [
        ("sort in precious", "has no _SUCCESS"),
        ("sort in in", "has no _SUCCESS"),
        ("sort link out", "holds the input"),
        ("sort . out", "holds the input"),
        ("id-merge in out --history tmp/../out", "holds the input"),
        ("id-merge bad out", "no colon"),
    ] {
        here.mr(&format!("run {line} --overwrite")).fails(&[cause]);
    }
    assert_eq!((here.parts("out"), here.tree("precious").len()), ("1:a\n".into(), 1));
}

#[test]
fn of_writers_at_once_each_adds_all_its_rows_or_is_refused() {
    let here = Sandbox::new();
    let (mut added, mut refused) = (String::new(), 0);
    for round in ["abcd", "efgh", "ijkl", "mnop", "qrst"] {
        round.chars().for_each(|letter| {
            _ = here.write(&letter.to_string(), rows(&format!("{letter}1 {letter}2")).repeat(20_000))
        });
        let start = |letter| {
            (
                letter,
                Background::start(&mut here.command(&format!("run date-split --field 2 --mode append {letter} tree"))),
            )
        };
        let before = added.len();
        for (letter, mut writer) in round.chars().map(start).collect::<Vec<_>>() {
            match writer.finish() {
                ran if ran.code == Some(0) => added.push(letter),
                ran => refused += ran.fails(&["another run is writing"]).code.unwrap(),
            }
        }
        assert!(added.len() > before, "all were refused");
    }
    assert!(refused > 0);
    assert!(days(&here).iter().all(|day| sorted(day.chars()) == sorted(added.repeat(20_000).chars())));
}

#[test]
fn the_modes_work_on_a_cluster() {
    let cluster = Cluster::new(2);
    cluster.here.write("1", rows("a1 b2")).write("2", rows("c2 d3")).write("3", rows("e3"));
    for arguments in ["3", "1 --overwrite", "1,2 --mode append", "3 --mode replace-days"] {
        cluster.mr(&format!("run date-split --field 2 {arguments} tree")).succeeds();
    }
    assert_eq!(days(&cluster.here), ["a", "bc", "e"]);
    cluster.mr("diff 1,2 tree").exits(1, &[]);
    cluster.assert_clean();
}
