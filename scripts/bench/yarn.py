#!/usr/bin/env python3
"""Time each job from HDFS to HDFS: in one process, on YARN, and as Hadoop MapReduce on the same YARN."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import race
from servers import SERVICES, serving

YARN_SITE = "yarn.nodemanager.aux-services=mapreduce_shuffle yarn.nodemanager.vmem-check-enabled=false"
HADOOP = {"framework.name": "yarn", "job.reduces": 2, "map.memory.mb": 3072, "reduce.memory.mb": 3072, "task.io.sort.mb": 512, "job.reduce.slowstart.completedmaps": 1}


def main(args: argparse.Namespace, here: Path) -> None:
    jars = subprocess.check_output([SERVICES, "fetch", "hadoop"], text=True).strip()
    race.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", f"{here}/classes", f"{race.HERE}/peers/HadoopJobs.java"])
    race.run(["jar", "cf", f"{here}/jobs.jar", "-C", f"{here}/classes", "."])
    hadoop = ["env", f"CLASSPATH={here}/jobs.jar", str(SERVICES), "hadoop", "HadoopJobs"]
    hadoop += [f"-Dmapreduce.{name}={value}" for name, value in HADOOP.items()]
    (here / "tiny").write_text("to be or not to be\n" * 100)

    def seconds(words: list[str], runs: int) -> float:
        laps = []
        for _ in range(runs):
            os.sync()
            laps.append(race.run(words)[0])
            race.run([args.mr, "fs", "-rm", "-r", "/out"])
        return statistics.median(laps)

    for label, job, source in [("tiny", "wordcount", here / "tiny"), *((job, job, race.generated(job, args)) for job in args.jobs)]:
        race.run([args.mr, "fs", "-put", str(source), "/in"])
        runs = 7 if label == "tiny" else args.runs
        on_yarn = f"--master yarn --workers 2 --memory 3G {args.mr_args}"
        local, yarn = (seconds(race.command("mr", job, "/in", "/out", args.mr, more), runs) for more in (args.mr_args, on_yarn))
        line = f"{label:15} one process {local:6.2f} s   YARN {yarn:6.2f} s"
        if "hadoop" in args.engines and job != "id-merge":
            theirs = seconds([*hadoop, job, "/in", "/out"], 1)
            line += f"   Hadoop {theirs:6.1f} s   {theirs / yarn:.1f}x"
        print(line, flush=True)
        race.run([args.mr, "fs", "-rm", "-r", "/in"])


if __name__ == "__main__":
    parser = race.options(__doc__)
    parser.set_defaults(engines=["mr", "hadoop"])
    with serving("hdfs yarn", YARN_SITE=YARN_SITE) as conf, tempfile.TemporaryDirectory() as folder:
        os.environ["HADOOP_CONF_DIR"] = str(conf)
        main(parser.parse_args(), Path(folder))
