"""Spreads a plain function over the workers, for a command that needs all of its results."""

import operator
import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam

from shardwright.builder.outcome import Failure
from shardwright.records import storage
from shardwright.records.errors import ShardwrightError
from shardwright.transforms.submit.target import Target

_Pair = tuple[int, Any]


class MapIntoFile(beam.PTransform):
    """Writes the results as one pickled list, in the items' order. An error that no retry would mend is a result."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], path: str, target: Target) -> None:
        super().__init__()
        self._function, self._items, self._path = function, items, path
        self._environment, self._retries = target.environment, not target.is_local

    def expand(self, begin: Any) -> beam.PCollection:
        items = begin | beam.Impulse() | "List" >> beam.FlatMap(_numbered, self._items).with_output_types(_Pair)
        results = (
            items
            | "Spread" >> beam.GroupByKey()
            | "Call" >> beam.Map(_call, self._function, self._environment, self._retries).with_output_types(_Pair)
        )
        return results | "Gather" >> beam.GroupByKey() | "Write" >> beam.Map(_write, self._path, self._environment)


def _numbered(impulse: Any, items: Any) -> Any:
    return enumerate(items)


def _call(group: Any, function: Any, environment: dict[str, str], retries: bool) -> Any:
    os.environ.update(environment)
    try:
        return 0, (group[0], function(next(iter(group[1]))))
    except (ShardwrightError, OSError) as error:
        if retries and Failure.of(error).is_transient:
            raise
        return 0, (group[0], error)


def _write(group: Any, path: str, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    storage.write(path, pickle.dumps([result for _, result in sorted(group[1], key=operator.itemgetter(0))]))
