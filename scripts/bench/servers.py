"""The real servers that a benchmark runs against."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
