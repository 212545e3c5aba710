"""Runs the heavy steps of a local build in several processes, since threads would queue for the interpreter lock.

The local runner's workers are threads. The first to have work does it here, and each further one hands its work to a
helper process. Other runners start a process for each core themselves, so there the steps run in place.
"""

import contextlib
import importlib
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.records.errors import ShardwrightError
from shardwright.records.helper import Helper, HelperEndedError

WORTH_A_PROCESS = 1 << 20  # bytes of work


@dataclass
class _Worker:
    helper: Helper
    context: Sequence[Any] = ()  # what it was last sent, and still has


class Workers:
    """The helper processes of one build."""

    def __init__(self) -> None:
        self._here = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []

    def warm_up(self) -> None:
        self._idle.append(self._start())

    def close(self) -> None:
        while self._all:
            self._all.pop().helper.stop()

    def call(self, function: Callable[..., Any], element: Any, context: Sequence[Any]) -> list[Any]:
        if self._here.acquire(blocking=False):
            try:
                return results_of(function, element, context)
            finally:
                self._here.release()
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._start()
        is_known = len(context) == len(worker.context) and all(map(operator.is_, context, worker.context))
        worker.context = context
        try:
            results = worker.helper.call("call_with_context", function, element, None if is_known else context)
        except HelperEndedError as ended:
            raise ShardwrightError(
                f"A worker process ended with status {ended}. If nothing above says why, it had too little memory: "
                "try fewer workers, such as --direct_num_workers=2."
            ) from None
        except (ShardwrightError, OSError):
            self._idle.append(worker)
            raise
        self._idle.append(worker)
        return results

    def _start(self) -> _Worker:
        self._all.append(worker := _Worker(Helper(__name__)))
        return worker


_by_build: dict[str, Workers] = {}
_context: Sequence[Any] = ()


@contextlib.contextmanager
def serving(token: str, workers: Workers) -> Iterator[None]:
    _by_build[token] = workers
    try:
        yield
    finally:
        del _by_build[token]


def call_in_worker(token: str, function: Callable[..., Any], element: Any, context: Sequence[Any]) -> list[Any]:
    """As `results_of`. The element's `size` says how much work it stands for."""
    if (workers := _by_build.get(token)) and element.size >= WORTH_A_PROCESS:
        return workers.call(function, element, context)
    return results_of(function, element, context)


def results_of(function: Callable[..., Any], element: Any, context: Sequence[Any]) -> list[Any]:
    result = function(element, *context)
    return list(result) if isinstance(result, Iterator | list) else [result]


def start_up() -> None:
    """In a helper, before its first call."""
    for step in ("encode", "survey", "write"):
        importlib.import_module(f"shardwright.transforms.steps.{step}")


def call_with_context(function: Callable[..., Any], element: Any, context: Sequence[Any] | None) -> list[Any]:
    """In a helper. The side inputs can be large, and are the same for a whole step, so they are sent once."""
    global _context
    _context = _context if context is None else context
    return results_of(function, element, _context)
