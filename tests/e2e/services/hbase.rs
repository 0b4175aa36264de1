//! blacklist-sync on real HBase, whose own Java client fills the table and upsets it.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::Signal;

use super::Services;
use super::sql::{MARIADB, MYSQL, PASSWORD};
use crate::daemons::Background;
use crate::support::{ROOT, Sandbox, sorted, wait_until};

const USERS: u32 = 6000;

#[test]
fn each_new_user_is_added_once_whatever_becomes_of_the_regions() {
    let site = "hbase.client.scanner.timeout.period=2000 hbase.server.thread.wakefrequency=200 hbase.regionserver.msginterval=200 hbase.security.authorization=true \
        hbase.coprocessor.master.classes=org.apache.hadoop.hbase.security.access.AccessController hbase.coprocessor.region.classes=org.apache.hadoop.hbase.security.access.AccessController";
    let (hbase, here) = (Services::serve("hbase", Vec::new(), "127.0.0.1", &[("HBASE_SITE", site)]), Sandbox::new());
    let mut admin = hbase.script(&here);
    admin
        .args(["hbase", &format!("{ROOT}/tests/programs/Users.java")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut admin = admin.spawn().unwrap();
    let (mut orders, mut answers) = (admin.stdin.take().unwrap(), BufReader::new(admin.stdout.take().unwrap()).lines());
    let mut order = move |line: &str| {
        writeln!(orders, "{line}").unwrap();
        assert!(answers.any(|answer| answer.unwrap().starts_with("done")), "{line} failed");
    };
    // As Users.java fills it.
    let new = sorted((0..USERS).filter(|n| n % 4 < 2).map(|n| format!("u{n:08}\t20180120\tNULL\t0\tsystem")));

    let configure = |server: &super::sql::Server, table: &str| {
        let keys = [
            ("hbase.tbale", "users"),
            ("zookeeper.quorum", "127.0.0.1"),
            ("zookeeper.port", &(hbase.port + 8).to_string()),
            ("zookeeper.znode", "/hbase"),
            ("mysql.url", &format!("jdbc:{}?useUnicode=true", server.url().replace("mr@", ""))),
            ("mysql.user", "mr"),
            ("mysql.password", PASSWORD),
            ("mysql.dbtable", table),
        ];
        here.write(table, keys.map(|(key, value)| format!("anticheat.blacklist.{key}={value}\n")).concat());
    };
    let sync = |table: &str, options: &str| {
        Background::start(
            &mut here.command(&format!("run blacklist-sync 2018-01-20 --config {table} --json {options}")),
        )
    };
    for upset in ["expire", "move", "split", "merge"] {
        // The halves of a split could merge only after a compaction.
        if ["expire", "merge"].contains(&upset) {
            order(&format!("fill {USERS}"));
        }
        configure(&MARIADB, upset);
        // A cell for each answer: every row comes in pieces, and the scan is slow enough to be caught in the middle.
        let mut run = sync(upset, "-D hbase.client.scanner.max.result.size=1 --threads 1");
        let calls = || {
            std::fs::read_dir(format!("/proc/{}/task", run.id()))
                .unwrap()
                .flatten()
                .filter(|thread| std::fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"task\n"))
                .filter_map(|thread| {
                    let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
                    status
                        .lines()
                        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?
                        .trim()
                        .parse::<u32>()
                        .ok()
                })
                .sum::<u32>()
        };
        wait_until("the scan is under way", || calls() > 100);
        run.signal(Signal::STOP);
        order(upset);
        run.signal(Signal::CONT);
        let ran = run.finish();
        assert!(ran.succeeds().counter("HBase", "scanners reopened") > 0, "{upset}");
        assert_eq!((ran.counter("Rows", "read"), MARIADB.rows(&here, upset)), (USERS.into(), new.clone()), "{upset}");
    }

    for server in [&*MARIADB, &*MYSQL] {
        server.sql(&here, "CREATE TABLE blacklist (id int AUTO_INCREMENT PRIMARY KEY, userid varchar(32), dt int, update_time datetime, delete_flag tinyint, operator varchar(9));
            INSERT INTO blacklist (userid, delete_flag) VALUES ('U00000001', 1), (NULL, 0)");
        configure(server, "blacklist");
        [(); 2].map(|()| sync("blacklist", "")).into_iter().for_each(|mut run| _ = run.finish().succeeds());
        assert_eq!(
            server.sql(&here, "SELECT count(*), count(DISTINCT userid), sum(delete_flag) FROM blacklist"),
            [format!("{}\t{}\t1", new.len() + 1, new.len())]
        );
    }
    let mut stranger = here.command("run blacklist-sync 20180120 --config blacklist");
    crate::support::Ran::of(stranger.env("HADOOP_USER_NAME", "stranger")).fails(&["this HBase is secured"]);
    here.shell("sed -i s/=users/=nobody/ blacklist; $MR run blacklist-sync 20180120 --config blacklist")
        .fails(&["nobody: there is no such table"]);
    drop(order);
    admin.wait().unwrap();
}
