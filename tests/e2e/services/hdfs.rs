//! Jobs from HDFS to HDFS. Hadoop's own client writes their input and reads their output.

use std::sync::LazyLock;

use fastrand::Rng;

use super::Services;
use crate::daemons::Background;
use crate::generate;
use crate::reference::{self, Night};
use crate::support::{Ran, Sandbox, data};

pub static HDFS: LazyLock<Services> = LazyLock::new(|| Services::start(Vec::new(), "127.0.0.1", &[]));

#[test]
fn the_three_jobs_read_and_write_files_of_several_blocks() {
    let (here, rng) = (Sandbox::new(), &mut Rng::with_seed(1));
    let (dated, stays) = (generate::dated(rng, 20_000), generate::stays(rng, 20_000));
    let nights = [(); 2].map(|()| generate::records(rng, 20_000, 60_000));
    here.write("in/dated", &dated).write("in/stays", &stays).write("in/1", &nights[0]).write("in/2.gz", &nights[1]);
    HDFS.fs(&here, "-D dfs.blocksize=65536 -put in /jobs");
    for job in [
        "date-split /jobs/dated /jobs/out/days",
        "secondary-sort /jobs/sta* /jobs/out/stays",
        "id-merge /jobs/1 /jobs/out/1 --threshold 12",
        "id-merge /jobs/2.gz /jobs/out/2 --threshold 12 --history /jobs/out/1 --compress gzip",
    ] {
        let small = "-D dfs.blocksize=65536 -D mapreduce.input.fileinputformat.split.maxsize=100000";
        HDFS.mr(&here, &format!("run {job} {small}")).succeeds();
    }
    HDFS.fs(&here, "-get /jobs back");

    assert_eq!(here.names("back"), ["1", "2.gz", "dated", "out", "stays"]);
    assert_eq!(here.names("back/out"), ["1", "2", "days", "stays"]);
    assert_eq!(here.names("back/out/stays"), ["_SUCCESS", "part-r-00000"]);
    assert!(data(here.tree("back/out/days")) == reference::date_split(&dated));
    assert!(here.parts("back/out/stays") == reference::secondary_sort(&stays, None));
    let expected = nights.iter().fold(Night::default(), |history, new| reference::id_merge(&history, new, 12, &[]));
    assert!(Night::read(&here, "back/out/2") == expected);
    assert_eq!(HDFS.fs(&here, "-stat %o /jobs/out/stays/part-r-00000"), "65536\n");
}

#[test]
fn a_wrong_address_a_missing_path_and_a_denied_permission_are_named() {
    let here = Sandbox::new();
    here.write("in", "a\n");
    let (hdfs, local) = (&HDFS.address, here.path("in").display().to_string());
    here.mr(&format!("run sort in {hdfs}/private/data")).succeeds();
    HDFS.fs(&here, "-chmod 700 /private");
    // The client library would try a wrong address for minutes.
    let mr = |user: &str, arguments: String| {
        let mut command = here.program("timeout");
        Ran::of(
            command
                .env("HADOOP_USER_NAME", user)
                .args(["60", crate::support::MR, "run", "sort"])
                .args(arguments.split(' ')),
        )
    };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    mr("guest", format!("hdfs://{address}/in out -D ipc.client.connect.timeout=500"))
        .fails(&[&format!("cannot reach hdfs://{address}"), "no answer"]);
    drop(silent);
    mr("guest", format!("hdfs://{address}/in out")).fails(&[&address.to_string(), "Connection refused"]);
    mr("guest", format!("{hdfs}/missing out")).fails(&["/missing does not exist"]);
    mr("guest", format!("{hdfs}/private/data out")).fails(&["/private/data", "Permission denied: user=guest"]);
    mr("guest", format!("{local} {hdfs}/out")).fails(&["cannot write the output", "Permission denied: user=guest"]);
    assert_eq!(here.names(""), ["in", "tmp"]);
}

#[test]
fn a_run_that_is_stopped_at_any_step_and_run_again_gives_a_clean_runs_result() {
    crate::crashes::try_every_step(&HDFS.address, 24);
}

#[test]
fn a_live_writer_keeps_its_lock_and_a_frozen_one_loses_it_harmlessly() {
    let (here, tree) = (Sandbox::new(), format!("{}/locked/tree", HDFS.address));
    here.write("a", "a\t2018-01-20\n").write("b", "b\t2018-01-20\n").write("c", "c\t2018-01-20\n");
    let append = |file: &str| {
        here.command(&format!("run date-split {file} {tree} --field 2 --mode append -D mr.lock.timeout=3000"))
    };
    Ran::of(&mut append("a")).succeeds();
    let mut frozen = Background::start(append("b").env("MR_FAULT", "freeze 6"));
    frozen.wait_for("The fault strikes");
    Ran::of(&mut append("c")).exits(0, &["Waiting: another run has locked"]);
    frozen.signal(rustix::process::Signal::CONT);
    frozen.finish().fails(&["Nothing was published"]);
    assert_eq!(HDFS.fs(&here, "-cat /locked/tree/2018/01/20/*"), "a\t2018-01-20\nc\t2018-01-20\n");

    here.write("in", format!("map-waits {}\n", here.path("gate").display()));
    let mut live =
        Background::start(here.program(crate::examples::example("faulty")).args(["in", &tree, "--overwrite"]));
    crate::support::wait_until("it is under way", || here.path("gate.reached").exists());
    Ran::of(&mut append("b")).fails(&["another run is writing"]);
    here.write("gate", "");
    live.finish().succeeds();
    assert_eq!(HDFS.fs(&here, "-ls -C /locked"), "/locked/tree\n");
}

#[test]
fn more_files_are_written_than_the_datanode_has_room_to_begin_at_once() {
    let (here, disk) = (Sandbox::new(), rustix::fs::statvfs(&HDFS.folder).unwrap());
    here.write("in", (0..300).map(|n| format!("{}-01-01,x\n", 1700 + n)).collect::<String>());
    let block = (disk.f_bavail * disk.f_frsize / 8) >> 20 << 20;
    HDFS.mr(
        &here,
        &format!("run date-split file://{} /crowded --field 1 -D dfs.blocksize={block}", here.path("in").display()),
    )
    .exits(0, &["days 300"]);
}
