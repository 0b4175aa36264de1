#!/usr/bin/env python3
"""With 64 threads: the share of each job's processor time in which only one can run, and the peak memory under a budget."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import race


def runnable(process: int) -> int:
    count = 0
    for thread in Path(f"/proc/{process}/task").iterdir():
        try:
            count += (thread / "stat").read_text().rsplit(") ", 1)[1][0] == "R"
        except OSError:  # It has ended.
            pass
    return count


def serial_share(words: list[str]) -> float:
    process, alone, before = subprocess.Popen(words, stderr=subprocess.DEVNULL).pid, 0.0, time.perf_counter()
    while not (ended := os.wait4(process, os.WNOHANG))[0]:
        is_alone, now = runnable(process) <= 1, time.perf_counter()
        alone, before = alone + is_alone * (now - before), now
        time.sleep(0.002)
    assert ended[1] == 0, words
    return alone / (ended[2].ru_utime + ended[2].ru_stime)


if __name__ == "__main__":
    args = race.options(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        for job in args.jobs:
            source, out = race.generated(job, args), Path(folder, "out")
            shares = []
            for _ in range(args.runs):
                shares.append(serial_share(race.command("mr", job, source, out, args.mr, "--threads 64")))
                shutil.rmtree(out)
            seconds, peak = race.run(race.command("mr", job, source, out, args.mr, "--threads 64 --memory 1G"))
            shutil.rmtree(out)
            print(f"{job:15} on one thread {statistics.median(shares):5.1%} ({min(shares):.1%}-{max(shares):.1%})   with --memory 1G {seconds:5.1f} s {peak:5} MiB", flush=True)
