"""The real servers that a benchmark runs against."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

SERVICES = Path(__file__).resolve().parent.parent / "services/services"
HDFS = "hdfs://127.0.0.1:8020"


@contextmanager
def serving(services: str, **settings: str) -> Iterator[Path]:
    """Starts servers for as long as the block lasts, and gives their configuration folder."""
    os.environ["SERVICES_DIR"] = folder = tempfile.mkdtemp()
    words = [str(SERVICES), "hold", *services.split()]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | settings) as keeper:
        assert keeper.stdout and b"ready\n" in keeper.stdout, f"{services} did not start"
        yield Path(folder, "conf")


class Cluster(NamedTuple):
    join: str
    """The option that sends a job there."""
    daemons: list[int]
    state: Path


@contextmanager
def cluster(mr: str) -> Iterator[Cluster]:
    """A master, and a worker of one slot for each core."""
    with ExitStack() as stack:
        def start(words: str, ready: str) -> int:
            log = Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
            process = stack.enter_context(subprocess.Popen([mr, *words.split()], stderr=log.open("w")))
            stack.callback(process.terminate)
            while ready not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.01)
            return process.pid

        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        join = f"--master @{state}/join"
        daemons = [start(f"master --state {state} --listen 127.0.0.1:0 --web 127.0.0.1:0", "Listening")]
        daemons += [start(f"worker {join} --slots 1 --scratch {state}/scratch", "Joined") for _ in os.sched_getaffinity(0)]
        yield Cluster(join, daemons, state)
