//! The programs in `examples/`, which `cargo test` builds.

use std::path::{Path, PathBuf};

use crate::support::{MR, ROOT, Ran, Sandbox};

pub fn example(name: &str) -> PathBuf {
    Path::new(MR).with_file_name("examples").join(name)
}

#[test]
fn wordcount() {
    let here = Sandbox::new();
    Ran::of(here.write("in", "to be or\nnot to be").program(example("wordcount")).args(["in", "out"])).succeeds();
    assert_eq!(here.parts("out"), "be\t2\nnot\t1\nor\t1\nto\t2\n");
}

#[test]
fn join() {
    let (here, inputs) =
        (Sandbox::new(), ["customers", "orders"].map(|name| format!("{ROOT}/examples/data/{name}.csv")));
    Ran::of(here.program(example("join")).args(inputs).arg("out")).exits(0, &["orders without a customer 1"]);
    assert_eq!(here.parts("out"), "North Depot\t2\t1399\nHarbour Stores, Ltd\t3\t6265\nCorner Cafe\t0\t0\n");
    assert_eq!(here.parts("out/_orphans"), "9\t75\n");
}
