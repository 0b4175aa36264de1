#!/usr/bin/env python3
"""Time each job from HDFS to HDFS, beside its time on local disk. Run `scripts/services/services start hdfs` first."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import race

HDFS = "hdfs://127.0.0.1:8020"


def fs(*words: object) -> None:
    shell = [race.HERE.parent / "services/services", "hadoop", "org.apache.hadoop.fs.FsShell"]
    subprocess.run(list(map(str, [*shell, *words])), check=True, capture_output=True)


def main(args: argparse.Namespace, local_out: Path) -> None:
    for job in args.jobs:
        source = race.generated(job, args)
        fs("-put", source, "/bench")
        os.sync()
        local, remote = [], []
        for lap in range(args.runs):
            local.append(race.run(race.command("mr", job, source, local_out, args.mr, args.mr_args))[0])
            shutil.rmtree(local_out)
            words = race.command("mr", job, f"{HDFS}/bench", f"{HDFS}/bench/_{lap}", args.mr, args.mr_args)
            remote.append(race.run(words)[0])
            os.sync()
        fs("-rm", "-r", "/bench")
        print(f"{job:15} local {statistics.median(local):6.2f} s   HDFS {statistics.median(remote):6.2f} s", flush=True)


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        main(arguments, Path(folder, "out"))
