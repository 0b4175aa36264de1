//! The worked examples in `tests/cases`.

use crate::support::{ROOT, Sandbox, sorted};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(format!("{ROOT}/tests/cases"), sandbox.path("cases")).unwrap();
    sandbox
}

#[test]
fn secondary_sort() {
    let here = sandbox();
    here.mr("run secondary-sort cases/secondary-sort/track.tsv out").exits(0, &["Skipped the header"]);
    assert_eq!(here.parts("out"), here.tree("cases/secondary-sort")["expected.txt"]);
}

#[test]
fn id_merge() {
    let here = sandbox();
    for (case, options) in [
        ("basic", "--history cases/id-merge/basic/history"),
        ("hard", "--history cases/id-merge/hard/history --threshold 5"),
        ("next-night", "--history hard --threshold 6 --placeholders r"),
    ] {
        here.mr(&format!("run id-merge {options} cases/id-merge/{case}/increment {case}")).succeeds();
        let expected = here.tree(&format!("cases/id-merge/{case}"));
        assert_eq!(here.parts(case), expected["expected.txt"]);
        for side in ["aliases", "held"].into_iter().filter(|_| case != "basic") {
            let wanted = expected.get(&format!("expected-{side}.txt")).map_or("", String::as_str);
            assert_eq!(sorted(here.parts(&format!("{case}/_{side}")).lines()), sorted(wanted.lines()));
        }
    }
}
