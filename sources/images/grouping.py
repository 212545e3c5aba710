"""Brings the values of each key together, in whatever order a file has them, in little memory."""

import bisect
import functools
import marshal
import os
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import IO, Any

import numpy as np

HELD_BYTES = 64 << 20
_LOW = (1 << 32) - 1


class Grouping:
    """Values are first all added, and then read. Keys and values are of Python's own plain types.

    Past `HELD_BYTES`, they go into a temporary file that has no name, as one run for each key. A run takes 17 bytes of
    memory.
    """

    def __init__(self) -> None:
        self._held: dict[Any, list[Any]] = defaultdict(list)
        self._held_bytes = 0
        self._starts = array("Q", [0])
        self._entries = array("Q")  # a hash of a run's key, and then its number, in 32 bits each
        self._is_taken = bytearray()

    def add(self, key: Hashable, value: Any, size: int) -> None:
        """`size` is about how many bytes of memory the value takes."""
        self._held[key].append(value)
        self._held_bytes += size
        if self._held_bytes > HELD_BYTES:
            self._spill()

    def get(self, key: Hashable) -> list[Any]:
        return [value for _, values in self._runs_of(key) for value in values] + self._held.get(key, [])

    def take(self, key: Hashable) -> list[Any]:
        taken = []
        for run, values in self._runs_of(key):
            self._is_taken[run] = True
            taken += values
        return taken + self._held.pop(key, [])

    def take_all(self) -> Iterator[tuple[Any, list[Any]]]:
        """Those not yet taken, in the order of their first values."""
        for run, is_taken in enumerate(self._is_taken):
            if not is_taken:
                yield (key := self._read(run)[0]), self.take(key)
        for key in list(self._held):
            yield key, self._held.pop(key)

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, file.close)
        return file

    @functools.cached_property
    def _buckets(self) -> list[int]:
        """Sorts the entries. Where each value of their first 16 bits starts, which spares most steps of a search."""
        (entries := np.frombuffer(self._entries, np.uint64)).sort()
        return [*np.searchsorted(entries, np.arange(1 << 16, dtype=np.uint64) << 48).tolist(), len(entries)]

    def _spill(self) -> None:
        for run, (key, values) in enumerate(self._held.items(), len(self._entries)):
            self._starts.append(self._starts[-1] + self._file.write(marshal.dumps((key, values))))
            self._entries.append((hash(key) & _LOW) << 32 | run)
        self._file.flush()
        self._is_taken += bytes(len(self._held))
        self._held.clear()
        self._held_bytes = 0

    def _runs_of(self, key: Hashable) -> list[tuple[int, list[Any]]]:
        if not self._entries:
            return []
        entries, lowest, runs = self._entries, (hash(key) & _LOW) << 32, []
        start, end = self._buckets[lowest >> 48 : (lowest >> 48) + 2]
        at = bisect.bisect_left(entries, lowest, start, end)
        while at < end and (run := entries[at] - lowest) <= _LOW:
            own, values = self._read(run)
            if own == key and not self._is_taken[run]:
                runs.append((run, values))
            at += 1
        return runs

    def _read(self, run: int) -> Any:
        start = self._starts[run]
        return marshal.loads(os.pread(self._file.fileno(), self._starts[run + 1] - start, start))
