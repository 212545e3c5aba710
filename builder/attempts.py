"""One attempt at a task: a stage's function, called on one element."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from shardwright.builder import outcome
from shardwright.builder.run import Run
from shardwright.builder.workers import call_in_worker
from shardwright.records import storage
from shardwright.records.errors import ShardwrightError
from shardwright.settings.request import Request

_Output = TypeVar("_Output")


class Count(NamedTuple):
    """An output that goes to one of Beam's metrics."""

    name: str
    number: int


@contextlib.contextmanager
def failing_together(request: Request, version: str) -> Iterator[None]:
    """The first fatal error ends the run. Every later task raises it too, at once, and so does every retry."""
    os.environ.update(request.env.environment)
    try:
        _require_no_failure(request, version)
        yield
        _require_no_failure(request, version)  # and so clears what this task has written since
    except (ShardwrightError, OSError) as error:
        raise outcome.fail(request, version, error) from None


def perform(run: Run, function: Callable[..., Iterable[_Output]], *arguments: Any) -> list[_Output]:
    os.environ.update(run.request.env.environment)  # a worker process is started before the flags are read
    staging = run.request.staging
    with storage.remembering(run.version, run.request.output, staging.work), staging.showing_life(run.version):
        return list(function(*arguments))


def perform_heavy(run: Run, size: int, function: Callable[..., Iterable[_Output]], *arguments: Any) -> list[_Output]:
    """In a process of its own, if the build is local and `size` bytes are worth one."""
    return call_in_worker(run.request.token, size, perform, run, function, *arguments)


def _require_no_failure(request: Request, version: str) -> None:
    if failure := outcome.known_failure(request, version):
        raise failure.as_error()
