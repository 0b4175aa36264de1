#!/usr/bin/env python3
"""Time db-import and db-export beside each server's own client and Spark, and blacklist-sync beside HBase's Java client.

It starts the servers itself, with their default settings.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import race
from servers import SERVICES, serving

COLUMNS = "id bigint, account integer, amount decimal(12,2), name varchar(40), seen {time}"
ROWS = {
    "postgres": "SELECT n, n * 7 % 100000, n % 99991 / 100.0, md5(n::text), timestamp '2018-01-20' + n * interval '1 s' "
    "FROM generate_series(1, {rows}) n",
    "mariadb": "SELECT seq, seq * 7 % 100000, seq % 99991 / 100.0, md5(seq), '2018-01-20' + INTERVAL seq SECOND "
    "FROM seq_1_to_{rows}",
}
URLS = {"postgres": "postgresql://127.0.0.1:8025/mr?sslmode=disable", "mariadb": "mysql://127.0.0.1:8026/mr?sslMode=DISABLED"}


def sql(server: str, statements: str) -> str:
    return subprocess.check_output([SERVICES, "sql", server], input=statements, text=True).strip()


def show(label: str, times: dict[str, float]) -> None:
    print(f"{label:18}", *(f"{name} {took:6.1f} s ({took / times['mr']:.2f}x)" for name, took in times.items()), sep="   ", flush=True)


def tables(server: str, args: argparse.Namespace, here: Path, password: str) -> None:
    columns = COLUMNS.format(time="timestamp" if server == "postgres" else "datetime")
    sql(server, f"CREATE TABLE source ({columns}, PRIMARY KEY (id)); INSERT INTO source {ROWS[server].format(rows=args.rows)}")
    sql(server, "VACUUM ANALYZE source" if server == "postgres" else "ANALYZE TABLE source")
    url = f"jdbc:{URLS[server]}&user=mr"
    mr, spark = [args.mr, "run"], [sys.executable, f"{race.HERE}/peers/spark_jdbc.py", url, str(args.rows)]
    if server == "postgres":
        client = ["env", f"PGPASSWORD={password}", "psql", f"{URLS[server]}&user=mr", "-c"]
        dump, load = [*client, f"\\copy source to {here}/client"], [*client, f"\\copy target from {here}/client"]
    else:
        client = ["env", f"MYSQL_PWD={password}", "mariadb", "--no-defaults", "-h127.0.0.1", "-P8026", "-umr", "-BNq", "mr", "-e"]
        dump = ["sh", "-c", f'"$@" > {here}/client', "-", *client, "SELECT * FROM source"]
        load = [*client, f"LOAD DATA LOCAL INFILE '{here}/client' INTO TABLE target"]
    imports = {"mr": [*mr, "db-import", "--url", url, "--table", "source", f"{here}/mr"], "client": dump, "spark": [*spark, "import", f"{here}/spark"]}
    show(f"{server} import", {name: race.run(words)[0] for name, words in imports.items() if name in args.engines})

    export = [*mr, "db-export", "--url", url, "--table", "target", f"{here}/mr"]
    exports = {"mr": export, "append": [*export, "--mode", "append"], "client": load, "spark": [*spark, "export", f"{here}/spark"]}
    totals, laps = "SELECT count(*), sum(amount), max(name), max(seen) FROM", defaultdict(list)
    for lap, name in product(range(args.runs), filter(args.engines.__contains__, exports)):
        if lap == 0 or name in ("mr", "client"):
            sql(server, "DROP TABLE IF EXISTS target;" + ("" if name == "mr" else f"CREATE TABLE target ({columns})"))
            os.sync()
            laps[name].append(race.run(exports[name])[0])
            assert lap or sql(server, f"{totals} target") == sql(server, f"{totals} source"), f"{name} loaded other rows"
    show(f"{server} export", {name: statistics.median(times) for name, times in laps.items()})
    shutil.rmtree(here)
    here.mkdir()


def scan(args: argparse.Namespace, here: Path) -> None:
    keys = {"hbase.table": "users", "zookeeper.quorum": "127.0.0.1:8028", "mysql.url": URLS["mariadb"], "mysql.user": "mr", "mysql.dbtable": "blacklist"}
    (here / "sync").write_text("".join(f"anticheat.blacklist.{key}={value}\n" for key, value in keys.items()))
    program = [str(SERVICES), "hbase", f"{race.HERE}/../../tests/programs/Users.java"]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, bufsize=1) as java:

        def order(line: str) -> float:
            assert java.stdin and java.stdout
            started = time.perf_counter()
            print(line, file=java.stdin)
            assert next(answer for answer in java.stdout if answer.startswith("done")).split()[1] in ("0", str(args.rows))
            return time.perf_counter() - started

        order(f"fill {args.rows} 500")
        sync = [args.mr, "run", "blacklist-sync", "20180120", "--config", f"{here}/sync"]
        laps = [(race.run(sync)[0], order("scan")) for _ in range(3)]
    show("hbase scan", {"mr": min(ours for ours, _ in laps), "java": min(theirs for _, theirs in laps)})


if __name__ == "__main__":
    parser = race.options(__doc__)
    parser.add_argument("--servers", nargs="+", default=["postgres", "mariadb", "hbase"])
    parser.set_defaults(rows=10_000_000, engines=["mr", "append", "client", "spark"])
    arguments = parser.parse_args()
    for service in arguments.servers:
        with serving("mariadb hbase" if service == "hbase" else service) as conf, tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            os.environ["MR_DB_PASSWORD"] = secret = (conf / "password").read_text().strip()
            scan(arguments, Path(folder)) if service == "hbase" else tables(service, arguments, Path(folder), secret)
