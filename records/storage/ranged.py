"""A seekable stream over ranged requests."""

import io
from collections import deque
from collections.abc import Callable
from typing import Any

LEAST_BYTES, MOST_BYTES = 64 << 10, 8 << 20
_KEPT_BLOCKS = 3  # HDF5 and zip go back and forth between an index and the data


class RangedStream(io.RawIOBase):
    """Reads little at first and after a jump, as for a header, and ever more while the reads follow one another."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch = size, fetch
        self._position, self._ahead = 0, LEAST_BYTES
        self._blocks: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_BLOCKS)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")  # as a file does, which zipfile relies on
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if self._position >= self._size or not len(view):
            return 0
        start, block = self._block_here(len(view))
        part = memoryview(block)[self._position - start :][: len(view)]
        view[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _block_here(self, wanted: int) -> tuple[int, bytes]:
        for start, block in self._blocks:
            if start <= self._position < start + len(block):
                return start, block
        follows = any(start + len(block) == self._position for start, block in self._blocks)
        self._ahead = min(4 * self._ahead, MOST_BYTES) if follows else LEAST_BYTES
        length = min(max(wanted, self._ahead), 4 * MOST_BYTES, self._size - self._position)
        self._blocks.append((self._position, self._fetch(self._position, length)))
        return self._blocks[-1]
