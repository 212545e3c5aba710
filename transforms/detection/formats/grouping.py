"""Brings each image's annotations together, in whatever order a file has them, without holding them in memory."""

import marshal
import tempfile
from array import array
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self


class Grouping:
    """Values wait in a temporary file. Memory holds 16 bytes for each."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(16 << 20, buffering=512)  # noqa: SIM115 (closed by __exit__)
        self._places: dict[str, array[int]] = {}
        self._end = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._file.close()

    def add(self, key: str, value: Any) -> None:
        size = self._file.write(marshal.dumps(value))
        self._places.setdefault(key, array("q")).extend((self._end, size))
        self._end += size

    def keys(self) -> list[str]:
        """Those not yet taken, in the order of their first values."""
        return list(self._places)

    def take(self, key: str) -> Iterator[Any]:
        places = self._places.pop(key, array("q"))
        for start, size in zip(places[::2], places[1::2], strict=True):
            self._file.seek(start)
            yield marshal.loads(self._file.read(size))
