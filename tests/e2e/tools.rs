//! Looking before and after a run: `--dry-run`, `mr diff` and id-explain.

use crate::support::{ROOT, Sandbox};

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}"));
}

#[test]
fn a_dry_run_says_what_it_found_and_changes_nothing() {
    let here = Sandbox::new();
    here.write("1", "a;20 Jan 2018\n").write("2", "Name;Day\nb;20 Jan 2018\nc;21 Jan 2018\n").write("ids", "1:a\n");
    here.mr("run date-split 1 tree --field 2").succeeds();
    let before = here.tree("");
    let dry = |line: &str| here.mr(&format!("run {line} --dry-run"));
    assert_has(
        &dry("date-split 2 tree --field day --mode replace-days").succeeds().stdout,
        &[
            "/2 (37 bytes)",
            "Separator: `;`",
            "header `Name;Day`",
            "like `20 Jan 2018`",
            "Parsed: day = 2018-01-21",
            "Would replace /",
            "Would write /",
        ],
    );
    let stays = format!("secondary-sort {ROOT}/tests/cases/secondary-sort/track.tsv tree --overwrite");
    assert_has(&dry(&stays).succeeds().stdout, &["Separator: tab", "staytime = `282`", "Would replace"]);
    for job in ["id-merge", "sort", "wordcount"] {
        assert_has(&dry(&format!("{job} ids new/out")).succeeds().stdout, &["Row: `1:a`", "Would create"]);
    }
    dry("id-merge 1 out").fails(&["line 1", "no colon"]);
    dry("sort 1 tree").fails(&["already exists"]);
    assert_eq!((here.tree(""), here.names("").len()), (before, 5));
}

#[test]
fn diff_compares_multisets_of_lines() {
    let here = Sandbox::new();
    here.write("a/part-0", "x\ny\n").write("a/part-1", "x\n\n").write("a/_SUCCESS", "").write("b.gz", "\ny\nx\nx");
    assert_has(&here.mr("diff a b.gz").succeeds().stdout, &["4 in both, 0 only in A, 0 only in B"]);
    let differs = here.write("c", "x\ny\nz\nz\n").mr("diff a c").exits(1, &[]).stdout.clone();
    assert!(
        differs.starts_with("< `` (1 in A, 0 in B)\n< `x` (2 in A, 1 in B)\n> `z` (0 in A, 2 in B)\n"),
        "{differs}"
    );
    assert_has(&differs, &["2 in both, 2 only in A, 2 only in B"]);
    here.mr("diff a missing").exits(2, &["does not exist"]);
}

#[test]
fn id_explain_shows_the_shortest_chain() {
    let here = Sandbox::new();
    here.write("first", "1:a\n2:a\n").write("second", "2:b null\n3:b c\n4:c d\n5:d b\n6:e null\n");
    here.mr("run id-merge first history").succeeds();
    let explain = |arguments: &str| here.mr(&format!("run id-explain second --history history {arguments}"));
    let chain = "number `a`\n  is in the history record `1:a`, with\nid `1`\n  is in the alias `2\\t1\\tincrement`, with\nid `2`\n  \
        is in the increment record `2:b null`, with\nnumber `b`\n  is in the increment record `5:d b`, with\nid `5`\n";
    assert_eq!(explain("a 5").succeeds().stdout, chain);
    assert_has(&explain("1 4 --threshold 4").succeeds().stdout, &["holds it"]);
    assert_eq!(explain("2 6").exits(1, &[]).stdout, "2 and 6 are not linked.\n");
    assert_eq!(explain("1 4 --placeholders b").exits(1, &[]).stdout, "1 and 4 are not linked.\n");
    explain("1 null").fails(&["`null` is no id or number"]);
}

#[test]
fn a_hot_word_leaves_the_ranges_to_the_others() {
    let here = Sandbox::new();
    here.write(
        "in",
        (0..100_000).map(|n| format!("{}{:05}\n", "the ".repeat(20), n * 7919 % 100_000)).collect::<String>(),
    );
    // With `--reducers`, the built-in job partitions as Hadoop does.
    crate::support::Ran::of(here.program(crate::examples::example("wordcount")).args(["in", "out", "--reducers", "4"]))
        .succeeds();
    assert!(crate::support::data(here.tree("out")).values().all(|part| part.lines().count() > 15_000));
}

#[test]
fn completions_and_man_pages_know_the_jobs() {
    let here = Sandbox::new();
    assert!(here.mr("completions bash").succeeds().stdout.contains("--split-by"));
    here.mr("manual man").succeeds();
    assert!(here.tree("man")["mr-run-db-import.1"].contains("snapshot"));
}
