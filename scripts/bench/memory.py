#!/usr/bin/env python3
"""Time mr under a small memory budget: the five jobs, id-merge's worst graphs, and a job of ten lines."""

import argparse
import filecmp
import random
import shutil
import statistics
import tempfile
from multiprocessing import Process
from pathlib import Path

import race


def write_graph(shape: str, records: int, path: Path) -> None:
    ids, places = list(range(1, records + 1)), list(range(records))
    random.Random(1).shuffle(ids)
    random.Random(2).shuffle(places)
    with path.open("w") as file:
        file.writelines(f"{id_}:n{at} {'hub' if shape == 'hub' else f'n{at + 1}'}\n" for id_, at in zip(ids, places))


def are_same(a: Path, b: Path) -> bool:
    ours, theirs = (sorted(str(p.relative_to(root)) for p in root.rglob("*") if p.is_file()) for root in (a, b))
    return ours == theirs and filecmp.cmpfiles(a, b, ours, shallow=False)[0] == ours


def measure(label: str, words: list[str], out: Path, runs: int) -> None:
    laps = []
    for _ in range(runs):
        shutil.rmtree(out, ignore_errors=True)
        laps.append(race.run(words))
    print(f"{label:32} {statistics.median(s for s, _ in laps):7.3f} s {max(m for _, m in laps):6} MiB", flush=True)


def main(args: argparse.Namespace, scratch: Path) -> None:
    for job in args.jobs:
        for name, options in [("default", ""), ("256M", "--memory 256M")]:
            words = race.command("mr", job, race.generated(job, args), scratch / name, args.mr, options)
            measure(f"{job} {options}", words, scratch / name, args.runs)
        assert are_same(scratch / "default", scratch / "256M"), f"{job}: the outputs differ"
    source, out = scratch / "in", scratch / "out"
    for shape in ["chain", "hub"]:
        # In a process of its own, since a child's peak memory starts at its parent's.
        writer = Process(target=write_graph, args=(shape, 3_000_000, source))
        writer.start()
        writer.join()
        words = [args.mr, "run", "id-merge", str(source), str(out), "--threshold", "0", "--memory", "32M"]
        measure(f"id-merge {shape} --memory 32M", words, out, 1)
    source.write_text("to be or not to be\n" * 10)
    measure("wordcount of ten lines", [args.mr, "run", "wordcount", str(source), str(out)], out, 21)


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        main(arguments, Path(folder))
