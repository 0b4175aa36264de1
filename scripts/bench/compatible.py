#!/usr/bin/env python3
"""Time mr beside Hadoop's classes."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import race
from servers import HDFS, SERVICES, serving

HADOOP = f"{SERVICES} hadoop -Xmx3g"


def main(args: argparse.Namespace, here: Path) -> None:
    mr, out = args.mr, here / "out"

    def seconds(script: str, runs: int = args.runs) -> float:
        laps = []
        for _ in range(runs):
            shutil.rmtree(out, ignore_errors=True)
            laps.append(race.run(["sh", "-ec", script])[0])
        return statistics.median(laps)

    def java(arguments: str) -> float:
        return float(subprocess.check_output(f"{HADOOP} {race.HERE}/Sequences.java {arguments}".split()))

    def show(label: str, ours: float, theirs: float) -> None:
        print(f"{label:22} mr {ours:7.3f} s   peer {theirs:7.2f} s   {theirs / ours:.1f}x", flush=True)

    listing = f"-fs {HDFS} -ls /"
    show("fs -ls", seconds(f"{mr} fs {listing}", 11), seconds(f"{HADOOP} org.apache.hadoop.fs.FsShell {listing}", 1))

    seconds(f"{mr} run teragen 10m {here}/rows", 1)
    example = f"{HADOOP} org.apache.hadoop.examples.ExampleDriver terasort -fs file:/// -Dio.sort.mb=512"
    show("terasort", seconds(f"{mr} run terasort {here}/rows {out}"), seconds(f"{example} {here}/rows {out}", 1))
    shutil.rmtree(here / "rows")

    text = next(race.generated("sort", args).iterdir())
    copy = f"{mr} streaming -reducer NONE -output {out}"
    show("write a SequenceFile", seconds(f"{copy} -input {text} -outputformat SequenceFileOutputFormat"), java(f"write {text} {here}/seq"))
    formats = "-inputformat SequenceFileInputFormat -outputformat NullOutputFormat"
    show("read a SequenceFile", seconds(f"{copy} -input {here}/seq {formats}"), java(f"read {here}/seq"))


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with serving("hdfs"), tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        main(arguments, Path(folder))
