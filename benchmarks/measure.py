"""Runs one command, and measures its time and the peak memory of its process tree. Linux only."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.05
_BUFFER = bytearray(1 << 20)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    printed: str


def measure(command: list[str]) -> Measurement:
    peak, ended = 0, threading.Event()

    def watch(pid: int) -> None:
        nonlocal peak
        while not ended.wait(_SAMPLE_SECONDS):
            peak = max(peak, _resident_bytes(pid))

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=out, stderr=log) as process:
            watcher = threading.Thread(target=watch, args=(process.pid,))
            watcher.start()
        seconds = time.perf_counter() - started
        ended.set()
        watcher.join()
        out.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        return Measurement(seconds, peak, out.read())


def level_the_ground(inputs: Path, program: Path) -> None:
    """Gives every run the same start: no writes pending, and its input and its libraries in the page cache."""
    os.sync()
    for file in [*_libraries_of(program.parent.parent), *(one for one in inputs.rglob("*") if one.is_file())]:
        with open(file, "rb", buffering=0) as stream:
            while stream.readinto(_BUFFER):
                pass


@functools.cache
def _libraries_of(environment: Path) -> list[Path]:
    """Those that a virtual environment's programs may load. A virtual machine soon drops what is not in use."""
    if not (environment / "pyvenv.cfg").exists():
        return []
    standard = Path(os.__file__).parent
    files = [*environment.rglob("*"), *standard.glob("*/*"), *standard.glob("*/__pycache__/*")]
    return [file for file in files if (file.suffix == ".pyc" or ".so" in file.suffixes) and file.is_file()]


def _resident_bytes(pid: int) -> int:
    """Of a process and all below it. Pages that they share count for each."""
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = (file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(_resident_bytes(int(child)) for some in children for child in some)
    return 0
