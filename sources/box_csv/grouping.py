"""Brings each image's annotations together, in whatever order a file has them, in bounded memory."""

import marshal
import tempfile
from array import array
from collections import defaultdict
from types import TracebackType
from typing import Any, Self

HELD_BYTES = 64 << 20


class Grouping:
    """Values wait in memory, and past `HELD_BYTES` in a temporary file, with up to 16 bytes each in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=512)  # noqa: SIM115 (closed by __exit__)
        self._held: dict[str, list[Any]] = defaultdict(list)
        self._places: dict[str, array[int]] = {}
        self._held_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._file.close()

    def add(self, key: str, value: Any, size: int) -> None:
        """`size` is about how many bytes of memory the value takes."""
        self._held[key].append(value)
        self._held_bytes += size
        if self._held_bytes > HELD_BYTES:
            self._spill()

    def keys(self) -> list[str]:
        """Those not yet taken, in the order of their first values."""
        return list(self._places | self._held)

    def take(self, key: str) -> list[Any]:
        values, places = [], self._places.pop(key, ())
        for start, size in zip(places[::2], places[1::2], strict=True):
            self._file.seek(start)
            values += marshal.loads(self._file.read(size))
        return values + self._held.pop(key, [])

    def _spill(self) -> None:
        end = self._file.seek(0, 2)
        for key, values in self._held.items():
            size = self._file.write(marshal.dumps(values))
            self._places.setdefault(key, array("q")).extend((end, size))
            end += size
        self._held.clear()
        self._held_bytes = 0
