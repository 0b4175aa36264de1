//! HDFS as production runs it: two NameNodes, erasure coding and Kerberos.

use fastrand::Rng;

use super::Services;
use crate::daemons::{Background, Cluster};
use crate::examples::example;
use crate::generate;
use crate::support::{Ran, Sandbox, sorted, wait_until};

/// A job that has begun to write, and waits at the file `gate`.
fn gated(hdfs: &Services, here: &Sandbox, options: &str) -> (Background, String) {
    let text = generate::lines(3000, |at| at.to_string()) + &format!("reduce-waits {}\n", here.path("gate").display());
    hdfs.fs(here.write("in", &text), "-put in /in");
    let driver = Background::start(
        &mut hdfs.command(here, &format!("jar {} /in /out --reducers 9 {options}", example("faulty").display())),
    );
    wait_until("the job writes", || here.path("gate.reached").exists());
    (driver, text)
}

#[test]
fn a_job_survives_a_failover_and_reads_erasure_coded_files() {
    let (here, hdfs) = (Sandbox::new(), Services::start(Vec::new(), "127.0.0.1", &[("HA", "1"), ("DATANODES", "5")]));
    let (mut driver, text) = gated(&hdfs, &here, "--threads 1");
    here.shell(&format!("kill -KILL $(cat {}/namenode.pid)", hdfs.folder)).succeeds();
    here.write("gate", "");
    hdfs.java(&here, "org.apache.hadoop.hdfs.tools.DFSHAAdmin -transitionToActive --forceactive nn2").succeeds();
    driver.finish().succeeds();
    assert!(sorted(hdfs.fs(&here, "-cat /out/part-*").lines()) == sorted(text.lines()));

    hdfs.fs(here.write("text", generate::text(&mut Rng::with_seed(1), 120_000)), "-mkdir /coded");
    for command in ["-enablePolicy", "-setPolicy -path /coded"] {
        hdfs.java(&here, &format!("org.apache.hadoop.hdfs.tools.ECAdmin {command} -policy RS-3-2-1024k")).succeeds();
    }
    hdfs.mr(&here, "fs -mkdir /xor").succeeds();
    for command in ["-enablePolicy", "-setPolicy -path /xor"] {
        hdfs.java(&here, &format!("org.apache.hadoop.hdfs.tools.ECAdmin {command} -policy XOR-2-1-1024k")).succeeds();
    }
    ["run sort /in /xor/new/out", "fs -put text /xor"]
        .iter()
        .for_each(|line| _ = hdfs.mr(&here, line).fails(&["policy is XOR-2-1"]));
    hdfs.fs(&here, "-put text /coded");
    here.shell(&format!("kill -KILL $(cat {}/datanode1.pid)", hdfs.folder)).succeeds();
    hdfs.mr(&here, &format!("diff /coded file://{} -D mapred.max.split.size=1500000", here.path("text").display()))
        .succeeds();
}

#[test]
fn kerberos_works_locally_and_by_token_on_a_cluster() {
    let brief_tokens = ("HDFS_SITE", "dfs.namenode.delegation.token.renew-interval=4000");
    let (cluster, hdfs) =
        (Cluster::new(2), Services::start(Vec::new(), "127.0.0.1", &[("KERBEROS", "1"), brief_tokens]));
    let here = &cluster.here;
    let (mut driver, text) = gated(&hdfs, here, "--master @state/join");
    // A worker that comes after the token's first term has to connect with it anew.
    std::thread::sleep(std::time::Duration::from_secs(6));
    let mut cluster = cluster;
    cluster.workers.clear();
    cluster.add_worker();
    cluster.open("gate");
    driver.finish().succeeds();
    let here = &cluster.here;
    hdfs.mr(here, "run sort /out /sorted").succeeds();
    assert!(hdfs.fs(here, "-cat /sorted/part-*").lines().eq(sorted(text.lines())));
    assert_eq!(hdfs.fs(here, "-stat %u /out/part-r-00000"), "hdfs\n");
    Ran::of(hdfs.command(here, "run sort /in /never").env("KRB5CCNAME", here.path("none"))).fails(&["run kinit"]);
}
