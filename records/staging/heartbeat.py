"""A small file by which a process says that it is alive, and where its build keeps its scratch."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shardwright.records import storage
from shardwright.records.errors import ShardwrightError

BEAT_SECONDS = 60


class Beat(NamedTuple):
    age: float  # in seconds
    is_from_here: bool
    temp_location: str


def write_beat(path: str, temp_location: str, *, is_last: bool = False) -> None:
    beat = {"time": 0 if is_last else time.time(), "host": socket.gethostname(), "temp_location": temp_location}
    storage.write(path, json.dumps(beat).encode())


def read_beat(path: str) -> Beat | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
        beat = json.loads(storage.read(path))
        return Beat(
            time.time() - beat["time"], beat["host"] == socket.gethostname(), str(beat.get("temp_location", ""))
        )
    return None


@contextlib.contextmanager
def beating(beat: Callable[[], None]) -> Iterator[None]:
    """Beats once a minute for as long as the block takes."""
    done = threading.Event()

    def keep_on() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(ShardwrightError, OSError):  # the build's own work will say so
                beat()

    (thread := threading.Thread(target=keep_on, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
