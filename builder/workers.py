"""Runs the heavy steps of a local build in several processes, since threads would queue for the interpreter lock.

The local runner's workers are threads. The first to have work does it here, and each further one hands its work to
another process. Other runners start a process for each core themselves, so there the steps run in place.
"""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from shardwright.inspection.processes import Pool, ProcessEndedError
from shardwright.records.errors import TransientError

WORTH_A_PROCESS = 1 << 20  # bytes of work


class Workers(Pool):
    """The processes of one build."""

    def __init__(self) -> None:
        super().__init__(_import_steps)
        self._here = threading.Lock()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if not self.is_closed and self._here.acquire(blocking=False):
            try:
                return function(*arguments)
            finally:
                self._here.release()
        try:
            return super().call(function, *arguments)
        except ProcessEndedError as ended:
            raise TransientError(
                f"A worker process ended with status {ended}. If nothing above says why, it had too little memory: "
                "try fewer workers, such as --direct_num_workers=2."
            ) from None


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


def _import_steps() -> None:
    for step in ("encode", "validate"):
        importlib.import_module(f"shardwright.builder.{step}")
