//! The master's pages, in a real browser.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use super::browser::{Browser, ENTER, TAB};
use super::hdfs::HDFS;
use super::sql::{MARIADB, PASSWORD};
use crate::daemons::{Background, Cluster};
use crate::support::{Sandbox, wait_until};

fn sign_in(here: &Sandbox) -> Browser {
    let (browser, link) = (Browser::start(), here.mr("web --master @state/join").succeeds().stdout.clone());
    browser.open(link.split("signin").next().unwrap());
    assert_eq!(browser.text("h1"), "Sign in");
    browser.look("sign-in");
    browser.open(link.trim());
    browser
}

#[test]
fn the_form_exports_a_table_to_hdfs() {
    let (here, server) = (Sandbox::new(), &*MARIADB);
    // The view takes its time over each row, so that there is a bar to watch.
    server.sql(
        &here,
        &format!(
            "CREATE TABLE members AS SELECT n AS id, n % 32 AS reputation, 1 AS upVotes, 1 AS downVotes FROM {};
        CREATE VIEW slow_members AS SELECT *, 1 + IF(id % 1000 = 0, sleep(0.02), 0) AS views FROM members",
            server.numbers(160_000)
        ),
    );
    here.write("db.properties", format!("url={}\ntableName=slow_members\n", server.url()));
    let mut master = HDFS.command(&here, "master --state state --listen 127.0.0.1:0 --web 127.0.0.1:0 --local-workers 1 --export-config db.properties --export-folder /exports");
    let master = Background::start(master.env("MR_DB_PASSWORD", PASSWORD));
    master.wait_for("The pages are at");
    let browser = sign_in(&here);
    browser.reach("Export");
    browser.wait_for("h1", "Export user vectors");
    browser.press(&format!("../etc{TAB}0"));
    browser.wait_for("#output-complaint", "must be under");
    browser.wait_for("#parts-complaint", "from 1 to 10,000");
    browser.look("export");
    browser.press(ENTER);
    wait_until("the form is refused", || browser.eval("document.querySelector('#output').defaultValue") == "../etc");

    let submit = |output: &str| {
        browser.click("nav a[href='/export']");
        wait_until("the form is empty", || browser.eval("document.activeElement.value") == "");
        browser.press(&format!("{output}{TAB}3{ENTER}"));
        browser.wait_for("h1", "user-vectors");
    };
    submit("night 1");
    let family = here
        .shell(&format!("for id in $(pgrep -P {}); do cat /proc/$id/cmdline /proc/$id/environ; done", master.id()))
        .stdout;
    let mut seen = BTreeSet::new();
    wait_until("the export ends", || {
        seen.extend(browser.eval("Math.round(100 * document.querySelector('#progress progress').value)").as_u64());
        !browser.text("h1").contains("Running")
    });
    assert!(seen.range(1..50).count() >= 3, "the bar showed {seen:?}");
    assert!(browser.text("h1").contains("Succeeded") && browser.text("#rows").contains("160,000"));
    assert!(browser.text("#output").contains("part-r-00002\t26,666"), "{}", browser.text("#output"));
    assert_eq!(HDFS.fs(&here, "-ls -C /exports/night*").lines().count(), 4);
    browser.look("exported");
    let page = browser.eval("document.documentElement.outerHTML").to_string();
    assert!(family.contains("user-vectors") && ![family, page, master.log()].concat().contains("MARKER"));

    submit("cancelled");
    browser.reach("Cancel job");
    browser.post("alert/accept", json!({}));
    browser.wait_for("#error", "cancelled from its page");
    server.sql(&here, "TRUNCATE members");
    submit("empty");
    browser.wait_for("#error", "the table slow_members is empty");
    wait_until("only the first output is there", || {
        HDFS.mr(&here, "fs -ls -C /exports").stdout == "/exports/night 1\n"
    });
}

const MARKUP: &str = "<img/src=x/onerror=alert(1)>&amp;";

#[test]
fn a_failure_leads_to_its_log_and_a_running_job_can_be_killed() {
    let mut cluster = Cluster::new(2);
    let (here, browser) = (&cluster.here, sign_in(&cluster.here));
    here.write(&format!("lines/{}", MARKUP.replace('/', " ")), "a\n");
    let script = format!(
        "echo 'reporter:counter:{MARKUP},{MARKUP},1' >&2; echo 'log {MARKUP}' >&2; mkdir {} && exit 7; cat",
        here.path("once").display()
    );
    here.write("mapper.sh", script);
    for (output, mapper) in [("good", "sh mapper.sh"), ("bad", "sh -c 'sh mapper.sh; exit 3'")] {
        let name = format!("mapreduce.job.name={output}{MARKUP}");
        cluster
            .command("streaming -files mapper.sh -input lines -D")
            .args([&name, "-output", &format!("{output}<b>"), "-mapper", mapper])
            .output()
            .unwrap();
    }
    let mut waiting = cluster.faulty("map-waits ~gate\n", "");
    cluster.reach("gate");
    browser.wait_for("#jobs", "Running");
    browser.look("overview");
    browser.click(".reason");
    browser.wait_for("details[open]", &format!("log {MARKUP}"));
    browser.look("failed");
    assert!(
        browser.text("h1").starts_with(&format!("bad{MARKUP}"))
            && browser.eval("document.querySelectorAll('main img, main b:not([style])').length") == 0
    );

    browser.click("nav a");
    browser.reach(&format!("good{MARKUP}"));
    browser.wait_for("#counters", &format!("{MARKUP}\n{MARKUP}\t"));
    assert!(browser.text("#output").contains("good<b>") && !browser.text("#failures").contains("log <img"));
    browser.click(".lane a");
    browser.wait_for("#failures", &format!("log {MARKUP}"));

    browser.click("nav a");
    browser.reach("faulty");
    browser.wait_for("#stages", "1 running");
    browser.look("running");
    browser.click("#cancel button");
    browser.post("alert/accept", json!({}));
    waiting.finish().fails(&["cancelled from its page"]);
    browser.wait_for("h1", "Killed");

    browser.click("nav a");
    cluster.workers[0].signal(Signal::STOP);
    browser.wait_for("#workers", "Not answering");
    browser.wait_for("#workers", "Gone");
    cluster.restart_master();
    browser.wait_for("nav", "does not answer");
    browser.open(cluster.mr("web").succeeds().stdout.trim());
    browser.reach(&format!("good{MARKUP}"));
    browser.wait_for("#stages", "1 failed");
}

#[test]
fn a_report_is_one_file_with_rounds_and_rejected_rows() {
    let (here, browser) = (Sandbox::new(), Browser::start());
    here.write(
        "in",
        (0..2000).map(|n| format!("{n}:{} {}\n", n * 7 % 2001, (n + 1) * 7 % 2001)).collect::<String>() + MARKUP,
    );
    here.mr("run id-merge in out --max-rejects 1 --threshold 0 -D mr.id-merge.union-find.bytes=1 --report page.html")
        .succeeds();
    browser.open(&format!("file://{}", here.path("page.html").display()));
    assert!(browser.text("#rejects").contains(MARKUP) && browser.text("#stages").contains("round 2"));
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length + document.scripts.length"), 0);
    browser.look("report");
}
