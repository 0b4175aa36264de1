#!/usr/bin/env python3
"""Time tiny jobs and rounds on a cluster, and see what many jobs leave in its daemons."""

import argparse
import re
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import memory
import race
import servers


def footprint(label: str, daemons: list[int], folder: Path) -> None:
    time.sleep(2)
    sizes = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) // 256 for pid in daemons]
    descriptors = [len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in daemons]
    disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) // 1024
    print(f"{label:24} MiB {sizes}  descriptors {descriptors}  disk {disk} KiB", flush=True)


def main(args: argparse.Namespace, out: Path, cluster: servers.Cluster) -> None:
    (join, daemons, state), scratch, source = cluster, out.parent, out.with_name("in")

    def seconds(words: list[str]) -> float:
        shutil.rmtree(out, ignore_errors=True)
        return race.run(words)[0]

    def tiny(output: Path) -> list[str]:
        return race.command("mr", "wordcount", source, output, args.mr, join)

    source.write_text("to be or not to be\n" * 100)
    print(f"first job {seconds(tiny(out)):.3f} s")
    for label in ["after 100 in a row", "after 200 in a row"]:
        print(f"tiny job {statistics.median(seconds(tiny(out)) for _ in range(100)):.3f} s")
        footprint(label, daemons, state)
    for lap in range(2):
        list(ThreadPoolExecutor(20).map(race.run, [tiny(scratch / f"out{lap}-{n}") for n in range(20)]))
        footprint("after 20 at once", daemons, state)

    memory.write_graph("chain", 2000, source)
    laps = []
    for room in [1 << 30, 1]:
        shutil.rmtree(out)
        options = f"{join} --threshold 0 -D mr.id-merge.union-find.bytes={room}".split()
        said = subprocess.run([args.mr, "run", "id-merge", source, out, *options], capture_output=True, text=True).stderr
        laps.append([float(re.findall(pattern, said)[0]) for pattern in (r"finished in (\S+)", r"Rounds: (\d+)")])
    print(f"a round {1000 * (laps[1][0] - laps[0][0]) / (laps[1][1] - laps[0][1]):.1f} ms")


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with race.output(arguments) as path, servers.cluster(arguments.mr) as started:
        main(arguments, path, started)
