#!/usr/bin/env python3
"""Race in one process, as a user's program and on a cluster, on inputs of awkward shapes."""

import argparse
import csv
import gzip
import shutil
from collections.abc import Callable, Iterator
from multiprocessing import Process
from pathlib import Path

import generate
import race
import servers

PAD = "rpad(i::VARCHAR, 60, 'x')"
KEY = "md5(i::VARCHAR)[1:10]"
DATES = generate.DATE_SPLIT


def rows(columns: str, count: int) -> str:
    return f"SELECT {columns} FROM range({count}) t(i)"


def as_gzip(folder: Path) -> None:
    for plain in list(folder.iterdir()):
        with plain.open("rb") as source, gzip.open(f"{plain}.gz", "wb", compresslevel=1) as packed:
            shutil.copyfileobj(source, packed)
        plain.unlink()


def as_csv(folder: Path) -> None:
    lines = [line.split("\t") for line in (folder / "0").read_text().splitlines()]
    with (folder / "0").open("w") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)


def as_small_files(folder: Path) -> None:
    lines = (folder / "0").read_bytes().splitlines(keepends=True)
    for number in range(100_000):
        (folder / str(number)).write_bytes(b"".join(lines[number::100_000]))


def graph(history: str, increment: str) -> dict[str, str]:
    return {"history/0": history, "increment/0": increment}


NOBODY = "SELECT '1:alone'"
# name: (job, {file: query}, what is done to the files then, more options for mr)
SHAPES: dict[str, tuple[str, dict[str, str], Callable[[Path], None] | None, str]] = {
    "hot key": ("sort", {"0": rows(f"if(i % 10 > 0, 'hot', {KEY}), {PAD}", 4_000_000)}, None, ""),
    "hot word": ("wordcount", {"0": rows(f"repeat('the ', 11) || {KEY}", 4_000_000)}, None, ""),
    "distinct words": ("wordcount", {"0": rows(f"{KEY} || ' ' || reverse({KEY})", 6_000_000)}, None, ""),
    "common prefix": ("sort", {"0": rows(f"repeat('https://a/', 12) || {KEY}, i", 2_000_000)}, None, ""),
    "sorted": ("sort", {"0": rows(f"1000000000 + i, {PAD}", 4_000_000)}, None, ""),
    "reversed": ("sort", {"0": rows(f"2000000000 - i, {PAD}", 4_000_000)}, None, ""),
    "10-byte rows": ("sort", {"0": rows("md5(i::VARCHAR)[1:7], i % 10", 15_000_000)}, None, ""),
    "100 KB rows": ("sort", {"0": rows(f"{KEY}, repeat({KEY}, 10000)", 3000)}, None, ""),
    "dotted dates": ("date-split", {"0": DATES.replace("%Y-%m-%d %H:%M:%S", "%Y.%m.%d %-H:%M")}, None, ""),
    "quoted CSV": ("date-split:csv", {"0": DATES.replace("'model-' ||", """'model, "' ||""")}, as_csv, ""),
    "one gzip file": ("wordcount", {"0": generate.WORD_COUNT}, as_gzip, ""),
    "gzip dates": ("date-split", {"0": DATES}, as_gzip, ""),
    "100,000 files": ("wordcount", {"0": generate.WORD_COUNT.replace("$rows", "500000")}, as_small_files, ""),
    "chains": ("id-merge", graph(NOBODY, rows("2 + i * 7919 % 2000003 || ':n' || i + i // 200 || ' n' || i + i // 200 + 1", 1_000_000)), None, ""),
    # DuckDB's script takes numbers alone, so this is the same graph as `chains`.
    "text ids": ("id-merge", graph(NOBODY, rows("md5(i::VARCHAR) || ':n' || i + i // 200 || ' n' || i + i // 200 + 1", 1_000_000)), None, ""),
    "hubs": ("id-merge", graph(NOBODY, rows("2 + i || ':n' || i || ' hub' || i % 5", 2_000_000)), None, "--threshold 0"),
    "small increment": ("id-merge", graph(generate.ID_HISTORY.replace("$rows", "6000000"), rows("90000000 + i || ':sfzh' || 330100000000 + 2000 * i", 1000)), None, ""),
    "1,000 rows": ("secondary-sort", {"0": generate.SECONDARY_SORT.replace("$rows", "1000")}, None, ""),
}


def write(name: str, source: Path, seed: int) -> None:
    _, files, finish, _ = SHAPES[name]
    generate.write({file: query.replace("$rows", "2500000") for file, query in files.items()}, source, seed)
    if finish:
        finish(source)


def options(description: str | None, *engines: str) -> argparse.ArgumentParser:
    parser = race.options(description, *engines)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    return parser


def cases(args: argparse.Namespace) -> Iterator[tuple[str, str, Path, str]]:
    """The label, job, input and options of each job's usual input, and then of each shape."""
    yield from ((job, job, race.generated(job, args), args.mr_args) for job in args.jobs)
    for name in args.shapes:
        source = args.data / "".join(filter(str.isalnum, name))
        if not source.exists():
            # In a process of its own, since a child's peak memory starts at its parent's.
            writer = Process(target=write, args=(name, source, args.seed))
            writer.start()
            writer.join()
        yield name, SHAPES[name][0], source, f"{SHAPES[name][3]} {args.mr_args}"


def main(args: argparse.Namespace, out: Path, cluster: servers.Cluster) -> None:
    for label, job, source, more in cases(args):
        engines = [engine for engine in args.engines if (label, engine) != ("text ids", "duckdb")]
        commands = {e: race.command(e, job, source, out, args.mr, f"{more} {cluster.join * (e == 'cluster')}") for e in engines}
        race.race(label, commands, args.runs, lambda _: race.script("check.py", out), lambda: shutil.rmtree(out))


if __name__ == "__main__":
    arguments = options(__doc__, "mr", "jar", "cluster", "duckdb", "polars").parse_args()
    with race.output(arguments) as path, servers.cluster(arguments.mr) as daemons:
        main(arguments, path, daemons)
