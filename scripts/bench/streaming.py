#!/usr/bin/env python3
"""Race `mr streaming`, in one process and on a cluster, with a shell pipeline of the same commands."""

import argparse
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import race
import servers
import shapes

BY_FIELDS = ("-D stream.num.map.output.key.fields=4 -D mapreduce.partition.keycomparator.options='-k1,1 -k4,4r' "
             "-D mapreduce.job.output.key.comparator.class=KeyFieldBasedComparator")
# job: (mapper, reducer, options for mr, options for sort)
SCRIPTS = {
    "secondary-sort": ("cat", "cat", BY_FIELDS, "-k1,1 -k4,4r"),
    "wordcount": (f"awk -f {race.HERE}/peers/words.awk", f"awk -f {race.HERE}/peers/sum.awk", "", ""),
    "sort": ("cat", "cat", "", "-k1,1"),
}


def command(job: str, source: Path | str, out: Path | str, mr: str, mr_args: str) -> list[str]:
    mapper, reducer, options, _ = SCRIPTS[job]
    return [mr, "streaming", *shlex.split(f"{options} {mr_args}"), "-input", str(source), "-output", str(out), "-mapper", mapper, "-reducer", reducer]


def pipeline(job: str, source: Path, out: Path) -> list[str]:
    mapper, reducer, _, options = SCRIPTS[job]
    if source.exists():
        read = f"find {source} -type f -print0 | xargs -0 {'zcat' if any(source.glob('*.gz')) else 'cat'} | {mapper}"
    else:  # A glob, whose files each get a mapper.
        read = f"printf '%s\\0' {source} | xargs -0 -n 1 -P $(nproc) {mapper}"
    sort = f"LC_ALL=C sort -S 50% -t $'\\t' {options}"
    return ["bash", "-eo", "pipefail", "-c", f"mkdir {out}; {read} | {sort} | {reducer} > {out}/part"]


def cases(args: argparse.Namespace) -> Iterator[tuple[str, str, Path, str]]:
    for label, job, source, more in shapes.cases(args):
        if label == "100,000 files":
            yield label, job, source, f"{more} -D stream.map.input.ignoreKey=true -inputformat CombineTextInputFormat"
            yield "10,000 of them", job, source / "1????", more
        elif job in SCRIPTS:
            yield label, job, source, more


def main(args: argparse.Namespace, out: Path, cluster: servers.Cluster) -> None:
    for label, job, source, more in cases(args):
        commands = {
            "mr": command(job, source, out, args.mr, more),
            "cluster": command(job, source, out, args.mr, f"{more} {cluster.join}"),
            "pipeline": pipeline(job, source, out),
        }
        chosen = {engine: commands[engine] for engine in args.engines}
        race.race(label, chosen, args.runs, lambda _: race.script("check.py", out), lambda: shutil.rmtree(out))


if __name__ == "__main__":
    parser = shapes.options(__doc__, "mr", "cluster", "pipeline")
    parser.set_defaults(jobs=["secondary-sort", "sort"])  # The pipeline would sort 120 million words.
    arguments = parser.parse_args()
    with race.output(arguments) as path, servers.cluster(arguments.mr) as daemons:
        main(arguments, path, daemons)
