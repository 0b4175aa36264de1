//! A master and workers on loopback. `services::faults` has the faults of real machines.

use fastrand::Rng;
use rustix::process::Signal;

use crate::daemons::{Background, Cluster, shuffle_files};
use crate::generate::{self, lines};
use crate::support::{Sandbox, sorted, wait_until};

const SMALL_TASKS: &str = "-D mapreduce.input.fileinputformat.split.maxsize=20000 --reducers 6";

fn assert_copied(cluster: &Cluster) {
    let input = std::fs::read_to_string(cluster.here.path("in")).unwrap();
    assert!(sorted(cluster.here.parts("out").lines()) == sorted(input.lines()));
}

#[test]
fn every_job_gives_the_bytes_and_counters_of_local_mode() {
    let (cluster, rng) = (Cluster::new(2), &mut Rng::with_seed(1));
    let here = &cluster.here;
    here.write("text", generate::text(rng, 40_000)).write("dated", generate::dated(rng, 3000) + "bad row\n");
    here.write("stays.gz", generate::stays(rng, 3000)).write("records", generate::records(rng, 3000, 6000));
    here.write("tiny", "more parts than keys\n");
    let merge = "id-merge --threshold 12 -D mr.id-merge.union-find.bytes=9000 records";
    for job in [
        "wordcount text",
        "sort text",
        "date-split --max-rejects 1 dated",
        "secondary-sort stays.gz",
        merge,
        "sort tiny",
    ] {
        let [local, remote] = [
            here.mr(&format!("run {job} a --json {SMALL_TASKS}")),
            cluster.mr(&format!("run {job} b --json {SMALL_TASKS}")),
        ];
        assert_eq!(local.succeeds().json()["rows"], remote.succeeds().json()["rows"]);
        assert!(here.tree("a") == here.tree("b"), "{job}");
        ["a", "b"].into_iter().for_each(|out| here.remove(out));
    }
    cluster.assert_clean();
}

#[test]
fn a_master_can_bring_its_own_workers() {
    let here = Sandbox::new();
    let mut master =
        Background::start(&mut here.command("master --state state --listen 127.0.0.1:0 --local-workers 2"));
    master.wait_for("Listening");
    here.write("in", "b\na\n").mr("run sort in out --master @state/join").succeeds();
    assert_eq!(here.parts("out"), "a\nb\n");
    here.mr("master --state state --listen 127.0.0.1:0").fails(&["another master"]);
    master.signal(Signal::TERM);
    master.finish().succeeds();
    assert!(here.names("tmp").is_empty());
}

#[test]
fn user_code_that_panics_aborts_or_hangs_is_tried_again_and_then_named() {
    let cluster = Cluster::new(2);
    for (order, phrases) in [
        ("panic", ["/in, line 2", "as it was told"]),
        ("abort", ["SIGABRT", "last words"]),
        ("hang", ["no progress for 1 s", "mapreduce.task.timeout"]),
    ] {
        let options = "-D mapreduce.task.timeout=1000 -D mapreduce.map.maxattempts=2";
        let mut driver = cluster.faulty(&format!("a\n{order}\n"), options);
        driver.finish().fails(&phrases).fails(&["map task 0 (Obey) failed on 127.0.0.1:", "Nothing was published"]);
        assert!(cluster.mr(&format!("job -logs {}", driver.job())).succeeds().stdout.contains(phrases[1]));
        assert!(!cluster.here.path("out").exists());

        let ran = cluster.faulty(&format!("a\nonce ~{order} {order}\n"), &format!("{options} --json")).finish();
        assert_eq!(ran.exits(0, &["Status : FAILED"]).counter("Faulty", "lines"), 2);
        assert_copied(&cluster);
        cluster.here.remove("out");
    }
    cluster.assert_clean();
}

#[test]
fn a_slow_task_gets_a_second_attempt() {
    let cluster = Cluster::new(2);
    cluster.faulty(&(lines(9000, |at| at.to_string()) + "once ~slow hang\n"), SMALL_TASKS).finish().succeeds();
    assert!(cluster.here.path("slow").exists());
    assert_copied(&cluster);
    cluster.assert_clean();
}

/// A job whose reducers have done part of their work, and wait at `gate`.
fn in_mid_reduce(cluster: &Cluster, kind: &str) -> Background {
    let gates = lines(3, |at| format!("reduce-waits ~{}gate", "./".repeat(at)));
    let driver = cluster.faulty(
        &(lines(20_000, |at| format!("{kind} {at}")) + &gates),
        "-D mapreduce.input.fileinputformat.split.maxsize=20000 --reducers 40",
    );
    cluster.reach("gate");
    driver
}

#[test]
fn if_a_rerun_differs_whatever_consumed_it_runs_again() {
    let mut cluster = Cluster::new(2);
    let mut driver = in_mid_reduce(&cluster, "random");
    let holder = (0..2).find(|n| !shuffle_files(&cluster.here.path(&format!("scratch{n}"))).is_empty()).unwrap();
    cluster.workers[holder].kill();
    cluster.open("gate");
    driver.finish().succeeds();
    assert_copied(&cluster);
}

#[test]
fn a_restarted_master_resumes_its_runs_without_redoing_their_maps() {
    let mut cluster = Cluster::new(2);
    let mut driver = in_mid_reduce(&cluster, "line");
    // A map that ran again would fail.
    let input = std::fs::read(cluster.here.path("in")).unwrap();
    cluster.here.write("in", "");
    cluster.restart_master();
    cluster.master.wait_for("Resuming");
    cluster.open("gate");
    driver.finish().succeeds();
    cluster.here.write("in", input);
    assert_copied(&cluster);
    cluster.assert_clean();
    cluster.restart_master();
    assert!(cluster.mr("job -list all").succeeds().stdout.contains(&format!("{}\tfaulty\tSUCCEEDED", driver.job())));
    assert_eq!(cluster.mr(&format!("job -counter {} Faulty lines", driver.job())).succeeds().stdout, "20003\n");
}

#[test]
fn a_run_can_be_watched_and_killed() {
    let cluster = Cluster::new(1);
    let mut driver = in_mid_reduce(&cluster, "line");
    let (id, job) = (driver.job(), |line: String| cluster.mr(&format!("job {line}")).succeeds().stdout.clone());
    assert!(job("-list".into()).contains(&format!("{id}\tfaulty\tRUNNING")));
    wait_until("the maps show as done", || job(format!("-status {id}")).contains("map() completion: 1.0"));
    job(format!("-kill {id}"));
    driver.finish().fails(&["KILLED", "mr job -kill", "Nothing was published"]);
    assert!(job(format!("-status {id}")).contains("Job state: KILLED") && !job("-list".into()).contains(&id));
    cluster.mr("job -status job_0_0001").fails(&["knows no job job_0_0001"]);
    cluster.assert_clean();
}

#[test]
fn a_vanished_drivers_run_is_cancelled_unpublished() {
    let cluster = Cluster::new(1);
    let mut driver = in_mid_reduce(&cluster, "line");
    driver.signal(Signal::STOP);
    cluster.master.wait_for("is KILLED");
    driver.signal(Signal::CONT);
    driver.finish().fails(&["its driver vanished", "Nothing was published"]);
    cluster.assert_clean();
}

#[test]
fn a_draining_worker_serves_its_data_and_then_leaves() {
    let mut cluster = Cluster::new(1);
    let mut driver = in_mid_reduce(&cluster, "line");
    let input = std::fs::read(cluster.here.path("in")).unwrap();
    cluster.here.write("in", "");
    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].wait_for("Draining");
    cluster.add_worker();
    cluster.open("gate");
    driver.finish().succeeds();
    cluster.workers[0].finish().succeeds();
    cluster.here.write("in", input);
    assert_copied(&cluster);
    assert!(cluster.here.names("scratch0").is_empty());
}

#[test]
fn nothing_waits_forever() {
    let mut cluster = Cluster::new(0);
    cluster.faulty("a\n", "-D mr.master.timeout=500").finish().fails(&["no workers", "mr.master.timeout"]);
    cluster.master.kill();
    cluster.mr("run sort in out").fails(&["cannot submit to the master at 127.0.0.1:", "refused"]);
}
