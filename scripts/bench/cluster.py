#!/usr/bin/env python3
"""Time a master and two one-slot workers beside local mode, and see what many jobs leave in them."""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import memory
import race


def start(stack: ExitStack, words: list[str], ready: str) -> int:
    log = Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
    process = stack.enter_context(subprocess.Popen(words, stderr=log.open("w")))
    stack.callback(process.terminate)
    while ready not in log.read_text():
        assert process.poll() is None, log.read_text()
        time.sleep(0.01)
    return process.pid


def footprint(label: str, daemons: list[int], folder: Path) -> None:
    time.sleep(2)
    sizes = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) // 256 for pid in daemons]
    descriptors = [len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in daemons]
    disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) // 1024
    print(f"{label:24} MiB {sizes}  descriptors {descriptors}  disk {disk} KiB", flush=True)


def main(args: argparse.Namespace, stack: ExitStack) -> None:
    state, scratch = (Path(stack.enter_context(tempfile.TemporaryDirectory(dir=at))) for at in (None, args.scratch))
    join, out, source = f"--master @{state}/join", scratch / "out", scratch / "in"
    daemons = [start(stack, [args.mr, "master", "--state", str(state), "--listen", "127.0.0.1:0"], "Listening")]
    worker = [args.mr, "worker", *join.split(), "--slots", "1", "--scratch", f"{state}/scratch"]
    daemons += [start(stack, worker, "Joined") for _ in range(2)]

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

    for job in args.jobs:
        both = [race.command("mr", job, race.generated(job, args), out, args.mr, f"{args.mr_args} {at}") for at in ("", join)]
        local, remote = map(statistics.median, zip(*([seconds(words) for words in both] for _ in range(args.runs))))
        print(f"{job:15} local {local:6.2f} s   cluster {remote:6.2f} s   {remote / local:.2f}x", flush=True)


if __name__ == "__main__":
    with ExitStack() as exit_stack:
        main(race.options(__doc__).parse_args(), exit_stack)
