//! `mr new`. It is here since it takes minutes, and may need the crates' registry.

use crate::daemons::Cluster;
use crate::support::{MR, ROOT, Ran};

#[test]
fn a_new_crate_passes_its_test_and_runs_on_a_cluster() {
    let cluster = Cluster::new(1);
    let target = std::path::Path::new(MR).with_file_name("new-crate");
    let copy = format!("mkdir mr && tar -C {ROOT} --exclude=./target --exclude=./.git -c . | tar -C mr -x && cd mr");
    cluster
        .here
        .shell(&format!(
            "{copy} && git init -q && git add . && git -c user.name=test -c user.email=test commit -qm copy"
        ))
        .succeeds();
    cluster.here.mr(&format!("new my-job --git file://{}", cluster.here.path("mr").display())).succeeds();
    let cargo = |verb| {
        let mut cargo = cluster.here.program(env!("CARGO"));
        cargo
            .current_dir(cluster.here.path("my-job"))
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        Ran::of(cargo.arg(verb)).succeeds().stdout.clone()
    };
    assert!(cargo("test").contains("1 passed"));
    cargo("build");
    cluster.here.write("in", "a bb bb\n");
    cluster.mr(&format!("jar {}/debug/my-job in out --shortest 2", target.display())).exits(0, &["too short 1"]);
    assert_eq!(cluster.here.parts("out"), "bb\t2\n");
}
