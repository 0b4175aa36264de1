//! A load arrives once or not at all, whatever fails, and whatever the files are like.

use std::sync::atomic::Ordering::SeqCst;

use super::sql::{POSTGRES, Proxy, Strike, on_each};
use crate::daemons::{Background, Cluster};
use crate::support::{Ran, sorted, wait_until};

/// Whether a message changes anything on the server. A fault at any other leaves what one at the next of these does.
fn is_step(message: &[u8]) -> bool {
    let words = ["CREATE", "COPY", "LOAD DATA", "INSERT", "DELETE", "COMMIT", "RENAME", "DROP"];
    words.iter().any(|word| memchr::memmem::find(message, word.as_bytes()).is_some())
}

#[test]
fn a_load_arrives_once_or_not_at_all_whichever_step_is_cut_or_killed() {
    on_each(|server, here| {
        here.write("in.csv", "id,name\n1,a\n2,b\n");
        let stagings = "SELECT count(*) FROM information_schema.tables WHERE table_name LIKE '_mr_stage%'";
        let (old, new) = (["9\told"], ["1\ta", "2\tb"]);
        for (mode, exists) in
            [("error", false), ("ignore", false), ("append", false), ("append", true), ("overwrite", true)]
        {
            let (before, after) = (
                &old[..usize::from(exists)],
                sorted(new.iter().chain(&old[..usize::from(exists && mode == "append")]).copied()),
            );
            for strike in [Strike::Before, Strike::After, Strike::Stall] {
                for step in 0.. {
                    let table = format!("{mode}_{exists}_{strike:?}_{step}").to_lowercase();
                    let create = format!("CREATE TABLE IF NOT EXISTS {table} (id int, name text)");
                    if exists {
                        server.sql(here, &format!("{create}; INSERT INTO {table} VALUES (9, 'old')"));
                    }
                    let (proxy, export) = (
                        Proxy::start(server.port, strike, step, is_step),
                        format!("db-export in.csv --table {table} --mode {mode}"),
                    );
                    let mut first = Background::start(
                        &mut server
                            .command(here, &format!("{export} --url {}?sslmode=disable", server.url_at(proxy.port))),
                    );
                    wait_until("the run ends or stalls", || {
                        !first.is_running() || (strike == Strike::Stall && proxy.has_struck.load(SeqCst))
                    });
                    first.kill();
                    let seen = Ran::of(server.services.script(here).args([
                        "sql",
                        server.name,
                        if server.is_postgres() { "-c" } else { "-e" },
                        &format!("SELECT * FROM {table}"),
                    ]));
                    let (seen, said) = (sorted(seen.stdout.lines()), first.finish());
                    assert!(seen == after || (seen == before && said.code != Some(0)), "{table}: {seen:?}");
                    assert!(seen == before || !said.stderr.contains("Nothing was published"), "{table}");
                    let again = server.mr(here, &export);
                    assert!(
                        again.code == Some(0) || (mode == "error" && again.stderr.contains("exists")),
                        "{}",
                        again.stderr
                    );
                    let mut rows = server.sql(here, &format!("SELECT * FROM {table} ORDER BY id; {stagings}"));
                    assert_eq!(
                        (rows.pop().unwrap(), rows),
                        ("0".into(), after.iter().map(|row| row.to_string()).collect()),
                        "{table}"
                    );
                    if !proxy.has_struck.load(SeqCst) {
                        assert!(step >= 7, "only {step} steps were struck");
                        break;
                    }
                }
            }
        }
    });
}

#[test]
fn a_task_whose_commit_went_unheard_adds_no_rows_the_second_time() {
    on_each(|server, _| {
        let cluster = Cluster::new(2);
        let here = &cluster.here;
        here.write("in", (0..5000).map(|n| format!("{n},x\n")).collect::<String>());
        let proxy =
            Proxy::start(server.port, Strike::After, 1, |message| memchr::memmem::find(message, b"COMMIT").is_some());
        let export = format!(
            "db-export in --table retried --master @state/join -D mapreduce.input.fileinputformat.split.maxsize=9000 --url {}?sslmode=disable",
            server.url_at(proxy.port)
        );
        server.mr(here, &export).exits(0, &["Status : FAILED", "Loaded 5000 rows"]);
        assert_eq!(server.sql(here, "SELECT count(*), count(DISTINCT c1) FROM retried"), ["5000\t5000"]);
    });
}

#[test]
fn an_interrupted_load_leaves_no_table() {
    on_each(|server, here| {
        here.write("in", "1,some text\n".repeat(3_000_000));
        let tables = || {
            server.sql(here, "SELECT table_name FROM information_schema.tables WHERE table_name LIKE '_mr_stage%' OR table_name = 'stopped'")
        };
        let mut run = Background::start(&mut server.command(here, "db-export in --table stopped"));
        wait_until("rows are being staged", || !tables().is_empty());
        run.signal(rustix::process::Signal::INT);
        run.finish().fails(&["cancelled"]);
        assert!(tables().is_empty());
    });
}

#[test]
fn connections_are_capped() {
    let (here, server) = (crate::support::Sandbox::new(), &*POSTGRES);
    let admin = |sql: &str| {
        _ = Ran::of(server.services.script(&here).args(["sql", "postgres", "-U", "admin", "-c", sql])).succeeds()
    };
    admin("CREATE USER few PASSWORD 'x' CONNECTION LIMIT 5; CREATE SCHEMA few AUTHORIZATION few");
    here.write("in", (0..200_000).map(|n| format!("{n},x\n")).collect::<String>());
    // The server takes a moment to notice that a session has ended, so the limit has room for two.
    let url = server.url().replace("mr@", "few:x@");
    server.mr(&here, &format!("db-export in --table t --url {url} --connections 2 --threads 16 -D mapreduce.input.fileinputformat.split.maxsize=100000")).exits(0, &["200000 rows into the new table few.t"]);
}

#[test]
fn modes_keep_their_promises() {
    on_each(|server, here| {
        server.sql(here, "CREATE TABLE kept (id int PRIMARY KEY, name varchar(3), twice int GENERATED ALWAYS AS (id * 2) STORED); CREATE TABLE parent (id int PRIMARY KEY, name text);
            CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES parent (id)); CREATE VIEW seen AS SELECT * FROM parent; CREATE TABLE log (id int, name text)");
        here.write("a", "1,a\n2,b\n").write("twins", "3,c\n3,d\n").write("empty", "").write("reordered", "2,b\n1,a\n");
        let export = |line: &str| server.mr(here, &format!("db-export {line}"));
        export("a --table kept").fails(&["exists", "--mode"]);
        export("a --table kept --mode ignore").exits(0, &["left alone"]);
        export("a --table kept --mode append --dry-run").succeeds();
        assert!(server.rows(here, "kept").is_empty());
        export("a --table kept --mode append").succeeds();
        export("twins --table kept --mode overwrite").fails(&["uplicate", "Nothing was published"]);
        export("empty --table kept --mode overwrite").fails(&["--allow-empty"]);
        export("a --table kept --mode append --max-rejects 1").fails(&["always fails"]);
        assert_eq!(server.rows(here, "kept"), ["1\ta\t2", "2\tb\t4"]);
        server.mr(here, "db-import --table kept whole").succeeds();
        export("empty --table kept --mode overwrite --allow-empty").exits(0, &["Loaded 0 rows"]);
        export("whole --table kept --mode append").exits(0, &["Loaded 2 rows"]);
        export("a --table parent --mode overwrite").fails(&["foreign key of child"]);
        export("a --table seen --mode append").fails(&["without transactions"]);

        for (line, says, count) in
            [("a", "Loaded", 2), ("reordered", "Skipped", 2), ("a --again", "Loaded", 4), ("twins", "Loaded", 6)]
        {
            export(&format!("{line} --table log --mode append")).exits(0, &[says]);
            assert_eq!(server.rows(here, "log").len(), count);
        }
        server.sql(here, "TRUNCATE log");
        let both =
            [(); 2].map(|()| Background::start(&mut server.command(here, "db-export a --table log --mode append")));
        both.into_iter().for_each(|mut run| _ = run.finish().succeeds());
        assert_eq!(server.rows(here, "log").len(), 2);
        if !server.is_postgres() {
            server.sql(here, "CREATE TABLE loose (id int, name text) ENGINE = MyISAM");
            export("a --table loose --mode append").fails(&["without transactions"]);
        }
    });
}

#[test]
fn files_as_people_save_them_load_alike_and_bad_rows_are_placed() {
    on_each(|server, here| {
        server.sql(here, "CREATE TABLE people (id int, full_name varchar(9), born date, due decimal(5,2)); CREATE TABLE towns (name text, land text)");
        let export = |text: &str, options: &str| {
            server.mr(here.write("in", text), &format!("db-export in --mode overwrite {options}"))
        };
        for (text, options) in [
            ("1,\"Li, \"\"W\"\"\",1990-03-04,1.5\n2,C:/n,,\\N\n", ""),
            (
                "\u{feff}Report;;;\r\n\r\nDue;ID;Full Name;born\r\n1.50;1.0;\"Li, \"\"W\"\"\";1990/3/4\r\n;;;\r\nNULL;2;C:/n;\r\n",
                "",
            ),
            ("1\tLi, \"W\"\t4 Mar 1990\t1.5\n2\tC:/n\t\t\n", ""),
            ("1, \"Li, \"\"W\"\"\", 1990-03-04, 1.5,\n2, C:/n , ,,\n", ""),
            ("no|who|when|sum\n1|Li, \"W\"|04/03/1990|1.5\n2|C:/n||\n", "--date-format %d/%m/%Y"),
        ] {
            export(text, &format!("--table people {options}")).succeeds();
            assert_eq!(
                server.rows(here, "people"),
                ["1\tLi, \"W\"\t1990-03-04\t1.50", "2\tC:/n\tNULL\tNULL"],
                "{text}"
            );
        }
        for (row, cause) in [
            ("2,b,04/03/1990,1", "--date-format"),
            ("2,b,1990-03-04,1.005", "more than 2 digits"),
            ("2.5,b,1990-03-04,1", "not a whole number"),
            ("2,b,1990-03-04,1,extra", "4 fields are expected"),
            ("2,far too long,1990-03-04,1", "full_name"),
            ("2,b,1990-03-04,1000", "due"),
        ] {
            export(&format!("1,a,,\n{row}\n3,c,,\n"), "--table people").fails(&[
                "/in, line 2",
                cause,
                "Nothing was published",
            ]);
        }
        export("id,nickname\n1,a\n", "--table people").fails(&["no column `nickname`"]);
        export("id,nickname\n1,a\n", "--table people --columns id").succeeds();
        for text in ["Oslo,\nBern,CH\n", "Towns,\nNAME,Land\nOslo,\nBern,CH\n"] {
            export(text, "--table towns").succeeds();
            assert_eq!(server.rows(here, "towns"), ["Bern\tCH", "Oslo\t"]);
        }
        export("name;country\nOslo;NO\n", "--table towns").fails(&["/in", "--header", "name;country"]);
        export("name;country\nOslo;NO\n", "--table towns --header yes --columns name,land").succeeds();
        assert_eq!(server.rows(here, "towns"), ["Oslo\tNO"]);
        export("Land,NO\nOslo,NO\n", "--table towns --header no").exits(0, &["Loaded 2 rows"]);
        export("zip,where\n0150,NO\n3001,CH\n", "--table towns").fails(&["--header", "zip,where"]);
        export("Oslo,NO\nBern,CH\n", "--table fresh").fails(&["--header"]);
        export("Oslo,NO\nBern,CH\n", "--table fresh --header no").exits(0, &["Loaded 2 rows"]);
    });
}
