"""Reads a gzip or zlib stream as far as it can be read."""

import copy
import zlib
from typing import BinaryIO, Protocol

from shardwright.records import storage
from shardwright.records.manifest import Compression

WINDOW_BITS = {"gzip": 31, "zlib": 15}
_PACKED_BYTES = 1 << 17


class Source(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


class Decompressed:
    """A stream's bytes after decompression. Damage ends the stream early, and is kept in `damage`."""

    def __init__(self, stream: Source, compression: Compression) -> None:
        self._stream, self._compression = stream, compression
        self._inflater = zlib.decompressobj(WINDOW_BITS.get(compression, 15))
        self._pending, self._taken, self._step = memoryview(b""), 0, _PACKED_BYTES
        self.damage: str | None = None

    @property
    def position(self) -> int:
        """In the file as it is stored."""
        return self._taken - len(self._pending)

    def fork(self, stream: BinaryIO) -> "Decompressed":
        """One that reads ahead from here, through another stream of the same file."""
        twin = copy.copy(self)
        twin._stream, twin._inflater = stream, self._inflater.copy()  # type: ignore[assignment]
        stream.seek(self._taken)
        return twin

    def readinto(self, buffer: memoryview) -> int:
        """Fills the buffer, unless the stream ends first."""
        if self._compression == "none":
            self._taken += (size := self._stream.readinto(buffer))
            return size
        size = 0
        while size < len(buffer) and not self.damage:
            if not self._pending:
                block = memoryview(bytearray(_PACKED_BYTES))
                self._pending = block[: self._stream.readinto(block)]
                self._taken += len(self._pending)
            if self._inflater.eof and not self._start_next_member():
                break
            part = self._inflate(len(buffer) - size)
            buffer[size : size + len(part)] = part
            size += len(part)
        return size

    def _start_next_member(self) -> bool:
        """gzip files can be joined end to end."""
        if self._pending and self._compression == "gzip" and b"\x1f\x8b".startswith(self._pending[:2]):
            self._inflater = zlib.decompressobj(WINDOW_BITS["gzip"])
        elif self._pending:
            self.damage = f"other bytes follow the end of the {self._compression} stream."
        return not self._inflater.eof

    def _inflate(self, most: int) -> bytes:
        packed, before = self._pending[: self._step], self._inflater.copy()
        try:
            part = self._inflater.decompress(packed, most)
        except zlib.error as error:
            # A call that fails gives nothing, so the damage is neared in ever smaller steps.
            self._inflater, self._step = before, max(1, len(packed) // 16)
            if len(packed) <= 1:
                self.damage = f"the {self._compression} stream is damaged ({error})."
            return b""
        unused = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        self._pending = self._pending[len(packed) - len(unused) :]
        if not (packed or part or self._inflater.eof):
            self.damage = f"the {self._compression} stream is truncated."
        return part


def read_start(path: str, compression: Compression, size: int) -> bytes:
    """At most `size` bytes, after decompression, and as far as the file is sound."""
    buffer = memoryview(bytearray(size))
    with storage.open_file(path) as stream:
        return bytes(buffer[: Decompressed(stream, compression).readinto(buffer)])  # type: ignore[arg-type]
