"""Runs one command, and measures the time, processor time and peak memory of its process tree. Linux only."""

import contextlib
import ctypes
import functools
import os
import re
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER, _LINGERING_SECONDS = 36, 10
_BUFFER = bytearray(1 << 20)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    undropped_bytes: int  # the peak if the kernel had dropped no page of a library, as it does in a long run
    status: int
    printed: str
    log: str


def measure(command: list[str]) -> Measurement:
    # Workers that outlive the command become this process's children, so that their time counts too.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    peak, undropped, ended, before = 0, 0, threading.Event(), _cpu_seconds_of_children()

    def watch(pid: int) -> None:
        nonlocal peak, undropped
        mapped: dict[int, int] = {}  # by process, at most so far
        while not ended.wait(_SAMPLE_SECONDS):
            sizes = dict(_resident_bytes(pid))
            mapped = {one: max(own["RssFile"], mapped.get(one, 0)) for one, own in sizes.items()}
            peak = max(peak, sum(own["VmRSS"] for own in sizes.values()), *(own["VmHWM"] for own in sizes.values()))
            unmapped = sum(own["VmRSS"] - own["RssFile"] for own in sizes.values())
            undropped = max(undropped, peak, unmapped + sum(mapped.values()))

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
        cpu_seconds = _cpu_seconds_of_children() - before
        return Measurement(seconds, cpu_seconds, peak, undropped, process.returncode, out.read(), log.read())


def _cpu_seconds_of_children() -> float:
    deadline = time.monotonic() + _LINGERING_SECONDS
    with contextlib.suppress(ChildProcessError):  # none is left
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(_SAMPLE_SECONDS)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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


def _resident_bytes(pid: int) -> Iterator[tuple[int, dict[str, int]]]:
    """Of a process and each below it. Pages that they share count for each."""
    with contextlib.suppress(OSError, KeyError):  # it has ended
        sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
        yield pid, {name: int(sizes[name]) << 10 for name in ("VmRSS", "VmHWM", "RssFile")}
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in file.read_text().split():
                yield from _resident_bytes(int(child))
