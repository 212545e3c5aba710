"""Runs the heavy steps of a local build in several processes, since threads would queue for the interpreter lock.

The local runner's workers are threads. The first to have work does it here, and each further one hands its work to a
helper process. Other runners start a process for each core themselves, so there the steps run in place.
"""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from shardwright.records.errors import ShardwrightError, TransientError
from shardwright.records.helper import Helper, HelperEndedError

WORTH_A_PROCESS = 1 << 20  # bytes of work


class Workers:
    """The helper processes of one build."""

    def __init__(self) -> None:
        self._here = threading.Lock()
        self._all: list[Helper] = []
        self._idle: list[Helper] = []

    def warm_up(self) -> None:
        self._idle.append(self._start())

    def close(self) -> None:
        self._idle.clear()
        while self._all:
            self._all.pop().stop()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._here.acquire(blocking=False):
            try:
                return function(*arguments)
            finally:
                self._here.release()
        try:
            helper = self._idle.pop()
        except IndexError:
            helper = self._start()
        try:
            result = helper.call("apply", function, *arguments)
        except HelperEndedError as ended:
            raise TransientError(
                f"A worker process ended with status {ended}. If nothing above says why, it had too little memory: "
                "try fewer workers, such as --direct_num_workers=2."
            ) from None
        except (ShardwrightError, OSError):
            self._idle.append(helper)
            raise
        self._idle.append(helper)
        return result

    def _start(self) -> Helper:
        self._all.append(helper := Helper(__name__))
        return helper


_by_build: dict[str, Workers | None] = {}


@contextlib.contextmanager
def serving(token: str, workers: Workers | None) -> Iterator[None]:
    _by_build[token] = workers
    try:
        yield
    finally:
        del _by_build[token]
        if workers:  # before their files are deleted
            workers.close()


def call_in_worker(token: str, size: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """`size` says how much work the call stands for, in bytes."""
    workers = _by_build.get(token)
    return workers.call(function, *arguments) if workers and size >= WORTH_A_PROCESS else function(*arguments)


def start_up() -> None:
    """In a helper, before its first call."""
    for part in ("reusing", "sharding"):
        importlib.import_module(f"shardwright.transforms.phases.{part}")


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a helper."""
    return function(*arguments)
