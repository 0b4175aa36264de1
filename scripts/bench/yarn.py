#!/usr/bin/env python3
"""Race from HDFS to HDFS: in one process, on YARN, and as Hadoop MapReduce on the same YARN."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import race
import shapes
import streaming
from servers import SERVICES, serving

YARN_SITE = "yarn.nodemanager.aux-services=mapreduce_shuffle yarn.nodemanager.vmem-check-enabled=false"
HADOOP = {"framework.name": "yarn", "job.reduces": 2, "map.memory.mb": 3072, "reduce.memory.mb": 3072, "task.io.sort.mb": 512, "job.reduce.slowstart.completedmaps": 1}


def main(args: argparse.Namespace, here: Path) -> None:
    jars = subprocess.check_output([SERVICES, "fetch", "hadoop"], text=True).strip()
    race.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", f"{here}/classes", f"{race.HERE}/peers/HadoopJobs.java"])
    race.run(["jar", "cf", f"{here}/jobs.jar", "-C", f"{here}/classes", "."])
    hadoop = ["env", f"CLASSPATH={here}/jobs.jar", str(SERVICES), "hadoop", "HadoopJobs"]
    hadoop += [f"-Dmapreduce.{name}={value}" for name, value in HADOOP.items()]
    on_yarn = "--master yarn --workers 2 --memory 3G"

    def digest(_: str) -> str:
        with race.output(args) as out:
            race.run([args.mr, "fs", "-get", "/out", str(out)])
            return race.script("check.py", out)

    def clear() -> None:
        race.run([args.mr, "fs", "-rm", "-r", "/out"])

    for label, job, source, more in shapes.cases(args):
        if label == "100,000 files":  # The NameNode takes many minutes to create them all.
            label, source = "10,000 files", source / "1????"
            race.run([args.mr, "fs", "-mkdir", "/in"])
        race.run([args.mr, "fs", "-put", str(source), "/in"])
        commands = {
            "mr": race.command("mr", job, "/in", "/out", args.mr, more),
            "yarn": race.command("mr", job, "/in", "/out", args.mr, f"{more} {on_yarn}"),
            "jar": (jar := race.command("jar", job, "/in", "/out", args.mr, "")) and jar + on_yarn.split(),
            "streaming": streaming.command(job, "/in", "/out", args.mr, on_yarn) if job == "sort" else [],
            # Its date-split takes the usual input alone.
            "hadoop": [*hadoop, job, "/in", "/out"] if job != "id-merge" and label not in ["dotted dates", "quoted CSV"] else [],
        }
        engines = [engine for engine in args.engines if label == job or engine not in ["jar", "streaming"]]
        race.race(label, {engine: commands[engine] for engine in engines}, args.runs, digest, clear)
        race.run([args.mr, "fs", "-rm", "-r", "/in"])


if __name__ == "__main__":
    arguments = shapes.options(__doc__, "mr", "yarn", "jar", "streaming", "hadoop").parse_args()
    with serving("hdfs yarn", YARN_SITE=YARN_SITE) as conf, tempfile.TemporaryDirectory() as folder:
        os.environ["HADOOP_CONF_DIR"] = str(conf)
        main(arguments, Path(folder))
