//! Runs on real YARN, with two NodeManagers and the CapacityScheduler. YARN's own tools say what became of them.

use std::fs::{File, read_to_string};
use std::sync::LazyLock;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::Value;

use super::Services;
use crate::daemons::Background;
use crate::examples::example;
use crate::generate;
use crate::support::{Ran, Sandbox, data, wait_until};

const QUICK: (&str, &str) = (
    "YARN_SITE",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=100 yarn.nodemanager.container-monitor.interval-ms=200 yarn.scheduler.maximum-allocation-mb=4096",
);
const SMALL_SPLITS: &str = "-D mapreduce.input.fileinputformat.split.maxsize=100000";

pub static YARN: LazyLock<Services> = LazyLock::new(two_nodes);

fn two_nodes() -> Services {
    Services::serve("hdfs yarn", Vec::new(), "127.0.0.1", &[QUICK, ("NODEMANAGERS", "2")])
}

fn get(here: &Sandbox, url: &str) -> String {
    Ran::of(here.program("curl").args(["-sL", "--noproxy", "*", url])).stdout
}

fn application(run: &Background) -> String {
    run.job().replace("job", "application")
}

/// What the ResourceManager's REST API says.
fn report(here: &Sandbox, id: &str) -> Value {
    serde_json::from_str::<Value>(&get(here, &format!("http://127.0.0.1:{}/ws/v1/cluster/apps/{id}", YARN.port + 14)))
        .unwrap_or_default()["app"]
        .take()
}

/// The process ids and folders of the programs in containers.
fn containers(here: &Sandbox, yarn: &Services) -> Vec<(String, String)> {
    let folder =
        |id: &str| Some((id.to_owned(), std::fs::read_link(format!("/proc/{id}/cwd")).ok()?.display().to_string()));
    here.shell("pgrep -f '^./mr-program --mr-yarn'")
        .stdout
        .lines()
        .filter_map(folder)
        .filter(|(_, folder)| folder.starts_with(&yarn.folder))
        .collect()
}

fn is_master((_, folder): &(String, String)) -> bool {
    folder.ends_with("_000001")
}

#[track_caller]
fn assert_clean(here: &Sandbox, yarn: &Services) {
    wait_until("the containers are gone", || containers(here, yarn).is_empty());
    let names = yarn.mr(here, "fs -ls -C .mr-staging .").succeeds().stdout.clone();
    assert!(!names.contains("application_") && names.matches(".mr").count() == 2, "{names}");
}

/// Starts `faulty` with a map for each line, and a reducer that waits at the gate.
fn gated(here: &Sandbox, yarn: &Services, name: &str, options: &str) -> Background {
    for (number, line) in
        ["one".into(), "two".into(), format!("reduce-waits {}", here.path(name).display())].iter().enumerate()
    {
        here.write(&format!("{name}-in/{number}"), format!("{line}\n"));
    }
    yarn.mr(here, &format!("fs -put {name}-in /{name}-in")).succeeds();
    let line = format!(
        "jar {} /{name}-in {name} --master yarn -D mapreduce.input.fileinputformat.split.maxsize=1000 {options}",
        example("faulty").display()
    );
    let run = Background::start(&mut yarn.command(here, &line));
    wait_until("the reducer runs", || here.path(&format!("{name}.reached")).exists());
    run
}

#[track_caller]
fn complete(here: &Sandbox, yarn: &Services, name: &str, mut run: Background) {
    File::create(here.path(name)).unwrap();
    run.finish().exits(0, &["3 read = 3 used"]);
    assert_eq!(yarn.mr(here, &format!("fs -cat {name}/part*")).succeeds().stdout.lines().count(), 3);
    assert_clean(here, yarn);
}

#[test]
fn jobs_give_local_modes_bytes_and_show_in_yarns_tools() {
    let (here, rng) = (Sandbox::new(), &mut Rng::with_seed(1));
    here.write("in/dated", generate::dated(rng, 20_000))
        .write("in/stays", generate::stays(rng, 20_000))
        .write("in/ids", generate::records(rng, 20_000, 60_000));
    here.write("mapper.sh", "#!/bin/sh\necho said in a container >&2; cut -c1-3");
    YARN.mr(&here, "fs -put in /in").succeeds();
    let mut last = String::new();
    for (name, job) in [
        ("days", "run date-split ~in/dated".into()),
        ("stays", "run secondary-sort ~in/stays".into()),
        ("people", "run id-merge --threshold 12 ~in/ids".into()),
        ("words", format!("jar {} ~in/ids", example("wordcount").display())),
        ("streamed", "streaming -files mapper.sh -mapper ./mapper.sh -reducer uniq -input ~in/ids -output".into()),
    ] {
        here.mr(&format!("{} {name} {SMALL_SPLITS}", job.replace('~', ""))).succeeds();
        let settings = "--master yarn --workers 3 -D mapreduce.job.name=nightly -D mapreduce.job.priority=HIGH -D mapreduce.map.memory.mb=1024";
        let mut run = Background::start(
            &mut YARN.command(&here, &format!("{} /out/{name} {SMALL_SPLITS} {settings}", job.replace('~', "/"))),
        );
        assert!(!run.finish().exits(0, &["The url to track the job: http"]).stderr.contains("no effect"));
        last = application(&run);
    }
    YARN.fs(&here, "-get /out out");
    for name in ["days", "stays", "people", "words", "streamed"] {
        assert!(
            data(here.tree(name)) == data(here.tree(&format!("out/{name}"))) && !data(here.tree(name)).is_empty(),
            "{name}"
        );
    }
    let report = report(&here, &last);
    assert_eq!(
        [&report["name"], &report["finalStatus"], &report["priority"]].map(ToString::to_string),
        ["\"nightly\"", "\"SUCCEEDED\"", "4"]
    );
    let logs = here.shell(&format!("cat {}/yarn-logs*/{last}/*/stderr", YARN.folder)).stdout;
    assert!(
        logs.contains("said in a container") && (1..=3).contains(&logs.matches("Starting a worker").count()),
        "{logs}"
    );
    assert_clean(&here, &YARN);
}

#[test]
fn refusals_have_yarns_reasons_and_a_full_queue_says_so() {
    let here = Sandbox::new();
    YARN.mr(here.write("few", "a b\n"), "fs -put few /few").succeeds();
    let run = |options: &str| {
        Background::start(
            &mut YARN.command(&here, &format!("run wordcount /few never{} --master yarn {options}", fastrand::u32(..))),
        )
    };
    run("-D mapreduce.job.queuename=nowhere").finish().fails(&["unknown queue: nowhere"]);
    run("-D yarn.app.mapreduce.am.resource.mb=99999").finish().fails(&["YARN refuses", "maximum allowed allocation"]);
    run("--memory 99G").finish().fails(&["YARN refuses", "maximum allowed allocation"]);
    let mut first = run("-D mapreduce.job.queuename=small");
    first.wait_for("Waiting: the queue root.small has no room for a worker yet");
    let mut second = run("-D mapreduce.job.queuename=small");
    second.wait_for("Waiting: YARN has not started the application in the queue root.small");
    for run in [&mut second, &mut first] {
        run.signal(Signal::INT);
        run.finish().fails(&["cancelled"]);
        assert_eq!(report(&here, &application(run))["finalStatus"], "KILLED");
    }
    let mut failing =
        Background::start(&mut YARN.command(&here, "streaming -input /few -output never -mapper false --master yarn"));
    failing.finish().fails(&[]);
    let report = report(&here, &application(&failing));
    assert!(
        report["finalStatus"] == "FAILED" && report["diagnostics"].as_str().unwrap().contains("map task"),
        "{report}"
    );
    assert_clean(&here, &YARN);
}

#[test]
fn yarn_application_kill_stops_the_run_and_cleans_up() {
    let here = Sandbox::new();
    let mut run = gated(&here, &YARN, "killed", "");
    let id = application(&run);
    wait_until("YARN shows progress", || report(&here, &id)["progress"].as_f64().unwrap() >= 50.0);
    assert!(get(&here, report(&here, &id)["trackingUrl"].as_str().unwrap()).contains("This run's page is at"));
    for (process, folder) in containers(&here, &YARN) {
        let secret = here.shell(&format!("grep -aoE '[0-9a-f]{{64}}' {folder}/container_tokens")).stdout;
        let public = here.shell(&format!("cat /proc/{process}/cmdline /proc/{process}/environ")).stdout;
        assert!(!secret.is_empty() && secret.lines().all(|secret| !public.contains(secret)));
    }
    YARN.java(&here, &format!("org.apache.hadoop.yarn.client.cli.ApplicationCLI application -kill {id}")).succeeds();
    run.finish().fails(&["cancelled", "was killed by user"]);
    assert_clean(&here, &YARN);
}

#[test]
fn a_run_outlasts_a_container_its_master_and_a_node() {
    let (here, yarn) = (Sandbox::new(), two_nodes());
    let kill = |which: &dyn Fn(&(String, String)) -> bool| {
        let doomed: Vec<String> = containers(&here, &yarn).into_iter().filter(which).map(|(id, _)| id).collect();
        here.shell(&format!("kill -KILL {}", doomed.join(" "))).succeeds();
    };
    let run = gated(&here, &yarn, "container", "");
    kill(&|container| !is_master(container));
    complete(&here, &yarn, "container", run);

    let run = gated(&here, &yarn, "master", "");
    let id = application(&run);
    wait_until("the journal has the run", || {
        yarn.mr(&here, &format!("fs -cat .mr-staging/{id}/journal")).stdout.contains("faulty")
    });
    kill(&is_master);
    complete(&here, &yarn, "master", run);
    assert!(
        here.shell(&format!("cat {}/yarn-logs*/{id}/*_02_000001/stderr", yarn.folder))
            .stdout
            .contains("The journal has job_")
    );

    // Two workers of this size cannot both be on the master's node, and YARN would take minutes to miss the other.
    let run = gated(&here, &yarn, "node", "--memory 4G --workers 3");
    let node_of = |(_, folder): &(String, String)| folder[yarn.folder.len() + "/node".len()..][..1].to_owned();
    let home = containers(&here, &yarn).into_iter().find(is_master).map(|master| node_of(&master)).unwrap();
    wait_until("the other node has a worker", || {
        containers(&here, &yarn).iter().any(|container| node_of(container) != home)
    });
    let manager =
        read_to_string(format!("{}/nodemanager{}.pid", yarn.folder, if home == "1" { 2 } else { 1 })).unwrap();
    here.shell(&format!("kill -KILL {manager}")).succeeds();
    kill(&|container| node_of(container) != home);
    complete(&here, &yarn, "node", run);
}

#[test]
fn with_kerberos_a_run_outlasts_a_resourcemanager() {
    let (here, yarn) = (
        Sandbox::new(),
        Services::serve("hdfs yarn", Vec::new(), "127.0.0.1", &[QUICK, ("KERBEROS", "1"), ("HA", "1")]),
    );
    let run = gated(&here, &yarn, "secure", "--workers 1");
    here.shell(&format!("kill -KILL $(cat {}/resourcemanager.pid)", yarn.folder)).succeeds();
    yarn.java(&here, "org.apache.hadoop.yarn.client.cli.RMAdminCLI -Dipc.client.connect.max.retries=0 -transitionToActive --forceactive rm2").succeeds();
    // Only the new one can give it another worker.
    let (worker, _) = containers(&here, &yarn).into_iter().find(|container| !is_master(container)).unwrap();
    here.shell(&format!("kill -KILL {worker}")).succeeds();
    complete(&here, &yarn, "secure", run);
    Ran::of(yarn.command(&here, "run wordcount /secure-in never --master yarn").env("KRB5CCNAME", "none"))
        .fails(&["kinit"]);
}
