#!/usr/bin/env python3
"""Time a job of 100,000 tasks on a cluster, with and without open pages, and then the opening of its page."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from urllib.request import ProxyHandler, build_opener

import race
import servers

OPEN_PAGES = 20


def main(mr: str, here: Path, join: list[str]) -> None:
    link, token = (subprocess.check_output([mr, "web", *join, *more], text=True).strip() for more in ([], ["--token"]))
    browser, url = build_opener(ProxyHandler({})), link.split("/signin")[0]
    browser.addheaders = [("Authorization", f"Bearer {token}")]

    def newest() -> str:
        return url + str(re.findall(r'"(/jobs/\w+)"', browser.open(url).read().decode())[0])

    def watch(is_over: Event) -> None:
        while not is_over.wait(0.5):
            browser.open(newest()).read()

    (here / "in").write_text("to be or not to\n" * 100_000)
    job = [mr, "run", "wordcount", f"{here}/in", f"{here}/out", "--overwrite", *join, "-D", "mapreduce.input.fileinputformat.split.maxsize=16"]
    for pages in [0, OPEN_PAGES]:
        with ThreadPoolExecutor(OPEN_PAGES) as pool:
            is_over = Event()
            watchers = [pool.submit(watch, is_over) for _ in range(pages)]
            print(f"{pages} open pages: the job takes {race.run([*job, '--report', f'{here}/page.html'])[0]:.1f} s", flush=True)
            is_over.set()
            for watcher in watchers:
                watcher.result()
    address, started = newest(), time.perf_counter()
    size = len(browser.open(address).read())
    print(f"its page: {size // 1024} KiB, served in {1000 * (time.perf_counter() - started):.0f} ms")
    with (here / "page.html").open("a") as page:
        page.write("<script>onload = () => { document.body.offsetHeight; document.title = `ms=${performance.now()}` }</script>")
    flags = ["--headless", *(["--no-sandbox"] if os.geteuid() == 0 else []), "--disable-background-networking", f"--user-data-dir={here}/browser", "--dump-dom"]
    shown = subprocess.check_output(["chromium", *flags, f"file://{here}/page.html"], text=True, stderr=subprocess.DEVNULL)
    print("laid out by Chromium in", re.findall(r"ms=(\d+)", shown)[0], "ms")


if __name__ == "__main__":
    arguments = race.options(__doc__).parse_args()
    with race.output(arguments) as out, servers.cluster(arguments.mr) as cluster:
        main(arguments.mr, out.parent, cluster.join.split())
