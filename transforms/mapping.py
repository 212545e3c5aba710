"""Spreads a plain function over the workers, for a command that needs all of its results."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam

from shardwright.builder.outcome import Failure
from shardwright.records import serializing, storage
from shardwright.records.errors import ShardwrightError
from shardwright.transforms.submit.target import Target

Answer = tuple[int, bytes]  # an item's position, and its serialized (result, failure)


class MapIntoFile(beam.PTransform):
    """Writes a (result, failure) for each item, in their order. A failure is an error that no retry would mend."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], path: str, target: Target) -> None:
        super().__init__()
        self._function, self._items, self._path = function, items, path
        self._environment, self._retries = target.environment, not target.is_local

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[None]:
        return (
            begin
            | beam.Impulse()
            | "List" >> beam.FlatMap(_positions, len(self._items))
            | "Spread" >> beam.GroupByKey()
            | "Call" >> beam.Map(_call, self._function, self._items, self._environment, self._retries)
            | "Gather" >> beam.GroupByKey()
            | "Write" >> beam.Map(_write, self._path, self._environment)
        )


def _positions(impulse: bytes, count: int) -> Iterable[tuple[int, None]]:
    return ((position, None) for position in range(count))


def _call(
    group: tuple[int, Iterable[None]], function: Any, items: Any, environment: dict[str, str], retries: bool
) -> tuple[None, Answer]:
    os.environ.update(environment)
    result, failure = None, None
    try:
        result = function(items[group[0]])
    except (ShardwrightError, OSError) as error:
        failure = Failure.of(error)
        if retries and failure.is_transient:
            raise
    return None, (group[0], serializing.dumps((result, failure)))


def _write(group: tuple[None, Iterable[Answer]], path: str, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    storage.write(path, b"".join(content for _, content in sorted(group[1])))
