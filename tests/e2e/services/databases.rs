//! Tables out of and into PostgreSQL, MariaDB and MySQL. The servers' own clients say what they hold.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::hdfs::HDFS;
use super::sql::{MARIADB, MYSQL, PASSWORD, POSTGRES, Server, on_each};
use crate::daemons::{Background, Cluster};
use crate::support::{ROOT, Ran, Sandbox, sorted, wait_until};

const AWKWARD: [&str; 9] =
    ["\u{feff}mark", "", "\\N", "a\tb\nc\r\nd\re", " \"q\", 'r' \\ ", "\\.", "NULL", "中文🙂", "\u{8}\u{b}\u{c}\u{1a}"];

/// Makes a table with a row of NULLs, and the nth of each column's values in its nth row. Returns what shows it exactly.
fn create(server: &Server, here: &Sandbox, table: &str, columns: &[(&str, &[&str])]) -> String {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let literal = |text: &str| {
        if server.is_postgres() {
            format!("convert_from('\\x{}', 'UTF8')", hex(text))
        } else {
            format!("_utf8mb4 X'{}'", hex(text))
        }
    };
    let types = columns.iter().enumerate().map(|(at, (kind, _))| format!(", c{at} {kind} NULL")).collect::<String>();
    let mut sql = format!(
        "{} CREATE TABLE {table} (t text{types}); INSERT INTO {table} (t) VALUES (NULL);",
        if server.is_postgres() { "" } else { "SET sql_mode = '', time_zone = '+00:00';" }
    );
    for (row, text) in AWKWARD.iter().enumerate() {
        let values =
            columns.iter().map(|(_, values)| format!(", {}", values.get(row).unwrap_or(&"NULL"))).collect::<String>();
        sql += &format!("INSERT INTO {table} VALUES ({}{values});", literal(text));
    }
    server.sql(here, &sql);
    let show = |(at, (kind, _)): (usize, &(&str, _))| match kind {
        _ if server.is_postgres() => format!(", quote_nullable(c{at})"),
        &"float" => format!(", c{at} + 0e0"),
        _ if kind.starts_with("timestamp") => format!(", unix_timestamp(c{at})"),
        _ => format!(", hex(concat(c{at}))"),
    };
    format!("SELECT {}{} FROM", exact_text(server), columns.iter().enumerate().map(show).collect::<String>())
}

fn exact_text(server: &Server) -> &str {
    if server.is_postgres() { "md5(t)" } else { "hex(t)" }
}

const SHARED: &[(&str, &[&str])] = &[
    ("smallint", &["-32768", "32767"]),
    ("integer", &["-2147483648", "2147483647"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("decimal(16,2)", &["99999999999999.99", "-0.01", "0", "1.28"]),
    ("decimal(30,0)", &["-999999999999999999999999999999", "0"]),
    ("decimal(65,30)", &["12345678901234567890123456789012345.123456789012345678901234567891"]),
    ("double precision", &["1.7976931348623157e308", "2.2250738585072014e-308", "0.1"]),
    ("boolean", &["true", "false"]),
    ("char(3)", &["'a'", "''"]),
    ("varchar(5)", &["'trail'", "'a  '"]),
    ("date", &["'0001-01-01'", "'9999-12-31'", "'1582-10-10'"]),
    ("time(6)", &["'00:00:00'", "'23:59:59.999999'"]),
    ("bit(9)", &["b'100000001'", "b'000000000'"]),
];

#[test]
fn every_common_type_comes_back_equal_in_every_format() {
    on_each(|server, here| {
        let own: &[(&str, &[&str])] = match server.is_postgres() {
            true => &[
                ("real", &["'3.4028235e38'", "'NaN'", "'-Infinity'", "'1.2345678'"]),
                ("numeric", &["'NaN'", "1e-40"]),
                ("bytea", &["'\\x00ff5c0a09'", "''"]),
                ("date", &["'infinity'", "'4713-01-01 BC'", "'5874897-12-31'"]),
                ("timestamp", &["'-infinity'", "'2018-01-20 20:18:18.000001'"]),
                ("timestamptz", &["'1900-01-01 00:00:00+00'", "'2018-11-04 05:30:00.5+00'"]),
                ("interval", &["'1 year -2 days 03:04:05.6'"]),
                ("uuid", &["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"]),
                ("jsonb", &[r#"'{"a": "b\tc"}'"#, "'null'"]),
                ("text[]", &[r#"'{"a,b",NULL,"\\"}'"#]),
                ("inet", &["'10.0.0.1/8'"]),
            ],
            false => &[
                ("float", &["3.4028234e38", "1.2345678", "16777215"]),
                ("bigint unsigned", &["18446744073709551615"]),
                ("int unsigned", &["4294967295"]),
                ("tinyint(1)", &["5", "-128"]),
                ("blob", &["X'00ff5c0a09'", "''"]),
                ("binary(2)", &["X'27'"]),
                ("date", &["'0000-00-00'"]),
                ("datetime(6)", &["'0000-00-00 00:00:00'", "'9999-12-31 23:59:59.999999'"]),
                // In the server's zone, the second and third are the same hour.
                ("timestamp(3)", &["'0000-00-00 00:00:00'", "'2018-11-04 05:30:00.5'", "'2018-11-04 06:30:00.5'"]),
                ("time", &["'-838:59:59'", "'100:00:00'"]),
                ("year", &["0", "2155"]),
                ("bit(64)", &["18446744073709551615"]),
                ("enum('a;b','it''s')", &["'it''s'"]),
                ("set('a','b')", &["'a,b'", "''"]),
                ("json", &[r#"'{"a": "b\\tc"}'"#]),
                ("varchar(3) CHARACTER SET latin1", &["'é'", "'a\\0b'"]),
            ],
        };
        let show = create(server, here, "types", &[SHARED, own].concat());
        let expected = sorted(server.sql(here, &format!("{show} types")));
        for format in ["tsv", "csv", "sequencefile", "parquet"] {
            server
                .mr(here, &format!("db-import --table types --format {format} {format}"))
                .exits(0, &["10 read = 10 used"]);
            for mode in ["error", "overwrite"] {
                server
                    .mr(here, &format!("db-export {format} --table types_{format} --mode {mode}"))
                    .exits(0, &["Loaded 10 rows"]);
                assert_eq!(sorted(server.sql(here, &format!("{show} types_{format}"))), expected, "{format}, {mode}");
            }
        }
        let query = |url: &str| {
            Ran::of(
                server
                    .command(here, &format!("db-import queried --url {}{url}", server.url()))
                    .arg("--query=SELECT * FROM types"),
            )
        };
        if server.name == "mysql" {
            query("").fails(&["an hour that the server's zone repeats"]);
        }
        query(if server.name == "mysql" { "?sessionVariables=time_zone='+00:00'" } else { "" }).succeeds();
        assert_eq!(sorted(here.parts("queried").lines()), sorted(here.parts("tsv").lines()));
        // A file that starts with U+FEFF, and rows that are empty.
        for format in ["tsv", "csv"] {
            let import = server
                .command(here, &format!("db-import one-{format} --format {format}"))
                .arg("--query=SELECT t FROM types ORDER BY coalesce(t, '') LIKE '%mark' DESC;")
                .output();
            Ran::from(import.unwrap()).succeeds();
            server.mr(here, &format!("db-export one-{format} --table one_{format}")).succeeds();
            let hashes = |table: &str| sorted(server.sql(here, &format!("SELECT {} FROM {table}", exact_text(server))));
            assert_eq!(hashes(&format!("one_{format}")), hashes("types"));
        }
    });
}

#[test]
fn tables_cross_between_postgres_and_mysql() {
    let (here, own): (_, &[(&str, &[&str])]) = (
        Sandbox::new(),
        &[
            ("real", &["'3.4028235e38'", "'1.2345678'"]),
            ("bytea", &["'\\x00ff5c0a09'", "''"]),
            ("timestamp", &["'2018-01-20 20:18:18.000001'"]),
            ("timestamptz", &["'2018-11-04 05:30:00.5+00'", "'2018-11-04 06:30:00.5+00'"]),
        ],
    );
    let show = create(&POSTGRES, &here, "home", &[SHARED, own].concat());
    POSTGRES.mr(&here, "db-import --table home home").succeeds();
    for server in [&*MYSQL, &*MARIADB] {
        let name = server.name;
        server.mr(&here, "db-export home --table abroad").succeeds();
        server.mr(&here, &format!("db-import --table abroad {name}")).succeeds();
        POSTGRES.sql(&here, &format!("CREATE TABLE from_{name} (LIKE home)"));
        POSTGRES.mr(&here, &format!("db-export {name} --table from_{name} --mode append")).succeeds();
        assert_eq!(
            sorted(POSTGRES.sql(&here, &format!("{show} from_{name}"))),
            sorted(POSTGRES.sql(&here, &format!("{show} home")))
        );
        POSTGRES.mr(&here, &format!("db-export {name} --table new_from_{name}")).exits(0, &["Loaded 10 rows"]);
    }
}

#[test]
fn a_folder_and_a_ledger_in_format_1_hold() {
    let here = Sandbox::new();
    POSTGRES.mr(&here, &format!("db-export {ROOT}/tests/cases/db-import/folder-1 --table stored")).succeeds();
    assert_eq!(POSTGRES.rows(&here, "stored"), ["1\t9.50\tAda\t2018-01-20 20:18:18+08", "2\tNULL\t\tNULL"]);
    POSTGRES.sql(&here, "CREATE SCHEMA old; CREATE TABLE old.stored AS SELECT * FROM stored;
        CREATE TABLE old._mr_loads (table_name varchar(64), entry varchar(64), staging varchar(64), row_count bigint, digest bigint, loaded_at varchar(32), PRIMARY KEY (table_name, entry));
        INSERT INTO old._mr_loads VALUES ('stored', '936fc6be243d74639ef38c1e8875ddde2', '', 2, -6993091733609914914, 'noon')");
    POSTGRES
        .mr(&here, &format!("db-export {ROOT}/tests/cases/db-import/folder-1 --table old.stored --mode append"))
        .exits(0, &["these very rows at noon"]);
}

#[test]
fn import_reads_each_row_once_under_any_split_key_and_while_the_table_changes() {
    on_each(|server, here| {
        let values = "n, 0, CASE WHEN n % 3 > 0 THEN n END, CASE WHEN n % 1000 = 0 THEN n * 20000 ELSE 7 END, concat(CASE WHEN n % 2 = 0 THEN 'a''' ELSE 'B' END, reverse(concat(n))), CASE WHEN n % 5 > 0 THEN CAST(concat(1900 + n % 200, '-01-01') AS date) END, repeat('x', 200)";
        server.sql(here, &format!("CREATE TABLE busy (id int PRIMARY KEY, balance int, sparse int, skewed bigint, name varchar(40), day date, pad text); INSERT INTO busy SELECT {values} FROM {}", server.numbers(70_000)));
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            // Each statement keeps the sum of the balances at 0, and moves two rows across any cuts.
            let transfer = |n: u32| {
                format!(
                    "UPDATE busy SET balance = balance + CASE WHEN id = {n} THEN 1 ELSE -1 END, sparse = 70000 - sparse WHERE id IN ({n}, {});",
                    70_001 - n
                )
            };
            let is_over = &is_over;
            scope.spawn(move || {
                (0..500)
                    .take_while(|_| !is_over.load(SeqCst))
                    .for_each(|_| drop(server.sql(here, &(1..200).map(transfer).collect::<String>())))
            });
            for split in ["", "--split-by=sparse", "--split-by=skewed", "--split-by=NAME", "--split-by=day"] {
                let ran = server.mr(
                    here,
                    &format!("db-import --table busy --columns id,balance {split} out --overwrite --threads 1 --json"),
                );
                let rows: Vec<Vec<i64>> = here
                    .parts("out")
                    .lines()
                    .map(|line| line.split('\t').map(|field| field.parse().unwrap()).collect())
                    .collect();
                assert_eq!(ran.succeeds().counter("Output", "files") > 1, server.is_postgres(), "{split}");
                assert!(sorted(rows.iter().map(|row| row[0])).into_iter().eq(1..=70_000), "{split}");
                assert_eq!(rows.iter().map(|row| row[1]).sum::<i64>(), 0, "{split}");
            }
            is_over.store(true, SeqCst);
        });
        assert_ne!(server.sql(here, "SELECT balance FROM busy WHERE id = 1"), ["0"]);

        let peak = |copies: u32| {
            let query = format!("SELECT a.* FROM busy a, busy b WHERE b.id <= {copies}");
            let ran = here.shell(&format!("MR_DB_PASSWORD='{PASSWORD}' /usr/bin/time -f %M $MR run db-import --url {} --query '{query}' big --overwrite", server.url()));
            ran.succeeds().stderr.lines().last().unwrap().parse::<u32>().unwrap()
        };
        assert!(peak(10) < peak(1) + 20_000, "190 MB more of rows took 20 MB more of memory");
    });
}

#[test]
fn names_stay_names() {
    on_each(|server, here| {
        let (table, column) = ("a\"`'; DROP TABLE b --", "x \"`y'; ?\\");
        let quote = |name: &str| {
            if server.is_postgres() {
                format!("\"{}\"", name.replace('"', "\"\""))
            } else {
                format!("`{}`", name.replace('`', "``"))
            }
        };
        let schema = if server.is_postgres() { "public" } else { "mr" };
        here.write("in.csv", "1\n2\n");
        for (mode, count) in [("error", "1"), ("overwrite", "1"), ("append --again", "2")] {
            Ran::of(server.command(here, &format!("db-export in.csv --mode {mode}")).args([
                "--table",
                table,
                "--columns",
                column,
            ]))
            .succeeds();
            let mut import = server.command(here, "db-import out --overwrite --format parquet");
            Ran::of(import.args(["--table", &format!("{schema}.{table}"), "--split-by", column, "--columns", column]))
                .succeeds();
            assert_eq!(
                server.sql(here, &format!("SELECT count(*) FROM {} WHERE {} = '2'", quote(table), quote(column))),
                [count]
            );
        }
        server.mr(here, "db-export out --table renamed --columns z").exits(0, &["Loaded 4 rows"]);
    });
}

#[test]
fn tls_is_as_the_url_asks() {
    on_each(|server, here| {
        let (url, authority) = (server.url(), format!("{}/ca.pem", server.services.conf()));
        let is_encrypted = |url: String| {
            let mut import = server.command(here, &format!("db-import out --overwrite --url {url}"));
            let status =
                "SELECT variable_value > '' FROM performance_schema.session_status WHERE variable_name = 'Ssl_cipher'";
            let query = if server.is_postgres() {
                "SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            } else {
                status
            };
            Ran::of(import.args(["--query", query])).succeeds();
            here.parts("out") == "1\n"
        };
        let refuses =
            |url: String, cause| _ = server.mr(here, &format!("db-import --table t no --url {url}")).fails(&[cause]);
        if server.name == "mariadb" {
            return refuses(format!("jdbc:{url}?useSSL=true"), "the server has none");
        }
        assert!(is_encrypted(url.clone()) && !is_encrypted(format!("{url}?sslmode=disable")));
        assert!(is_encrypted(format!("{url}?sslmode=verify-full&sslrootcert={authority}")));
        let by_name = url.replace("127.0.0.1", "localhost");
        assert!(is_encrypted(format!("{by_name}?sslmode=verify-ca&sslrootcert={authority}")));
        refuses(format!("{by_name}?sslmode=verify-full&sslrootcert={authority}"), "certificate");
        refuses(format!("{url}?sslmode=verify-ca"), "certificate");
        if server.is_postgres() {
            assert!(is_encrypted(format!("{url}?sslmode=require&channel_binding=require")));
            refuses(format!("{url}?sslmode=disable&channel_binding=require"), "channel binding");
        }
    });
}

#[test]
fn a_server_that_never_answers_fails_soon() {
    let (here, silent) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for url in ["postgres://AT/x?connectTimeout=1", "mysql://AT/x?connectTimeout=300"] {
        here.mr(&format!(
            "run db-import --table t out --url {}",
            url.replace("AT", &silent.local_addr().unwrap().to_string())
        ))
        .fails(&["did not answer"]);
    }
}

#[test]
fn the_nightly_pipeline_runs_on_a_cluster_and_hdfs_and_the_password_stays_hidden() {
    let (cluster, server) = (Cluster::new(2), &*POSTGRES);
    let here = &cluster.here;
    let url = server.url().replace("mr@", "");
    here.write(
        "db.properties",
        format!("driver=x\nurl = jdbc:{}\nuser=mr\npassword={PASSWORD}\n", url.replace("postgres", "postgresql")),
    );
    server.sql(here, "CREATE TABLE customers (id text, id_card text, passport text, updated date);
        INSERT INTO customers VALUES ('1', '11 0', NULL, '2018-01-20'), ('2', '110', 'P1', '2018-01-20'), ('7', '', NULL, '2018-01-20'), ('3', NULL, 'P1', '2018-01-21')");
    let mut said = String::new();
    for days in ["2018-01-20", "2018-01-21 2018-01-20"] {
        let mut night = here.program(format!("{ROOT}/examples/nightly-ids"));
        night
            .args(["db.properties", "/ids"])
            .args(days.split(' '))
            .env("MR_MASTER", "@state/join")
            .env("HADOOP_CONF_DIR", HDFS.conf());
        said += &Ran::of(&mut night).succeeds().stderr;
    }
    assert_eq!(server.rows(here, "person_numbers"), ["1\t110", "1\tP1", "7\tNULL"]);
    assert_eq!(server.rows(here, "person_aliases"), ["2\t1\tincrement", "3\t1\tincrement"]);
    assert!(HDFS.fs(here, "-ls /ids/increment/2018-01-21").contains(".gz"));

    let mut slow = cluster.command("run db-import out --config db.properties --json");
    let mut slow = Background::start(slow.arg("--query=SELECT pg_sleep(2)::text"));
    let children = || {
        here.shell(&format!(
            "for id in $(pgrep -P {},{}); do cat /proc/$id/cmdline /proc/$id/environ; done",
            cluster.workers[0].id(),
            cluster.workers[1].id()
        ))
        .stdout
    };
    wait_until("a task runs", || children().contains("--mr-child"));
    said += &children();
    assert_eq!(here.shell("grep -rlF MARKER state scratch0 scratch1 --exclude-dir=blobs --exclude=program").stdout, "");
    said += &slow.finish().succeeds().stdout;
    for url in [
        url.replace("//", "//nobody:MARKER@"),
        url.replace("/mr", "/none?user=mr&password=MARKER-p@ss/9"),
        "mysql://u:MARKER/x".into(),
    ] {
        let ran = cluster.mr(&format!("run db-import --table t no --json --url {url}"));
        said += &(ran.fails(&[]).stdout.clone() + &ran.stderr);
    }
    said.extend(cluster.workers.iter().chain([&cluster.master]).map(Background::log));
    assert!(!said.contains("MARKER"), "{said}");
    assert_eq!(here.shell("grep -rlF MARKER state out --exclude-dir=blobs").stdout, "");
}

#[test]
fn id_import_rejects_bad_ids() {
    on_each(|server, here| {
        server.sql(here, "CREATE TABLE ids (id varchar(9), a text); INSERT INTO ids VALUES (NULL, '1'), ('a b', '2'), ('a:b', '3'), ('4', ' 5\t6 ')");
        let import = "id-import --table ids --id id --numbers a out";
        server.mr(here, import).fails(&[
            "row 1 of split 0: the id is NULL",
            "`a b` holds a colon or white space",
            "--max-rejects",
        ]);
        server.mr(here, &format!("{import} --max-rejects 3")).exits(0, &["4 read = 1 used + 0 skipped + 3 rejected"]);
        assert_eq!((here.parts("out"), here.parts("out/_rejected").lines().count()), ("4:56\n".into(), 3));
    });
}

#[test]
fn hadoop_reads_user_vectors() {
    let (here, server) = (Sandbox::new(), &*MARIADB);
    server.sql(&here, "CREATE TABLE userdata (id int, reputation int, upVotes int, downVotes int, views int)");
    server.mr(&here, "user-vectors out").fails(&["the table userdata is empty"]);
    server.sql(
        &here,
        &format!(
            "INSERT INTO userdata SELECT 500 - n, n % 40, n % 7, NULLIF(n % 5, 1), n % 3 FROM {}",
            server.numbers(2000)
        ),
    );
    server.mr(&here, "user-vectors out --parts 7").succeeds();
    let kept = "SELECT concat(id, ' [', concat_ws('.0, ', reputation, upVotes, downVotes, views), '.0]') FROM userdata WHERE reputation > 15 AND upVotes > 0 AND downVotes > 0 AND views > 0 ORDER BY id";
    let files =
        (0..7).map(|part| format!(" file://{}/part-r-0000{part}", here.path("out").display())).collect::<String>();
    here.shell(&format!("javac -proc:none -d . -cp \"${{XDG_CACHE_HOME:-$HOME/.cache}}/mr-services/hadoop/*\" {ROOT}/tests/programs/DoubleArrIntWritable.java")).succeeds();
    let read = Ran::of(
        server
            .services
            .script(&here)
            .env("CLASSPATH", ".")
            .args(format!("hadoop com.fz.filter.keytype.DoubleArrIntWritable{files}").split(' ')),
    );
    let parts: Vec<Vec<&str>> =
        read.succeeds().stdout.split("RECORD DefaultCodec\n").skip(1).map(|part| part.lines().collect()).collect();
    assert_eq!(parts.concat(), server.sql(&here, kept));
    assert!(parts.len() == 7 && parts.iter().all(|part| part.len() - parts.concat().len() / 7 <= 1));
}
