#!/usr/bin/env python3
"""Time mr on one and on ten copies of each job's input, in 1 GiB and beside DuckDB, and on 100,000 tiny files. All of it is on disk."""

import argparse
import shutil
import tempfile
from itertools import product
from pathlib import Path

import race
from memory import measure


def main(args: argparse.Namespace, here: Path) -> None:
    source, out = here / "in", here / "out"
    for job in (job for job in args.jobs if job != "id-merge"):  # Copies of its records would all merge.
        for copies in [1, 10]:
            source.mkdir()
            for copy, file in product(range(copies), race.generated(job, args).iterdir()):
                (source / f"{copy}-{file.name}").symlink_to(file)
            measure(f"{job} x{copies}", race.command("mr", job, source, out, args.mr, "--memory 1G"), out, 1)
            if copies > 1:
                measure(f"{job} x{copies} in DuckDB", [*race.command("duckdb", job, source, out, args.mr, ""), "1GiB"], out, 1)
            shutil.rmtree(source)
    source.mkdir()
    for count in [10_000, 100_000]:
        for number in range(count):
            (source / str(number)).write_text(f"{number}\t2018-01-{number % 28 + 1:02}\n")
        for job, options in [("date-split", "--field 2"), ("wordcount", "")]:
            measure(f"{job} on {count} files", race.command("mr", job, source, out, args.mr, options), out, 1)


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.data) as folder:
        main(arguments, Path(folder))
