"""The one way to files. Paths are strings, so that a store other than the local disk needs a change only here."""

import contextlib
import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import pyarrow as pa
import xxhash

from shardwright.records.errors import ConfigError

CHUNK_BYTES = 1 << 20
PART_BYTES = 64 << 20  # of a fingerprint; changing it makes every large input look edited


def resolve(path: str | os.PathLike[str], base: str = "") -> str:
    """An absolute path; a relative one is taken from `base`."""
    text = os.fspath(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
        raise ConfigError(f"{text} is a URL. Only local paths are supported: copy or mount the files.")
    return os.path.abspath(os.path.join(base, os.path.expanduser(text)))


def is_file(path: str) -> bool:
    return os.path.isfile(path)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)


def size(path: str) -> int:
    return os.path.getsize(path)


def list_names(folder: str) -> list[str]:
    """What is directly in a folder, sorted; nothing if there is no such folder."""
    return sorted(os.listdir(folder)) if is_folder(folder) else []


def walk(folder: str, enter: Callable[[str], bool]) -> Iterator[str]:
    """Every file below a folder, through the sub-folders that `enter` accepts. Links are followed, but not in loops."""

    def below(current: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(current)
        if real in above:
            return
        for entry in list(os.scandir(current)):
            if not entry.is_dir():
                yield entry.path
            elif enter(entry.path):
                yield from below(entry.path, above | {real})

    return below(folder, frozenset())


def open_file(path: str, *, is_buffered: bool = True) -> BinaryIO:
    """A seekable stream, for ranged reads. One without a buffer opens faster, and is for `read_into`."""
    return open(path, "rb", buffering=-1 if is_buffered else 0)


def read(path: str, start: int = 0, length: int = -1) -> bytes:
    with open_file(path, is_buffered=length >= 0) as stream:
        if start:
            stream.seek(start)
        return stream.read(length)


def read_into(stream: BinaryIO, buffer: memoryview) -> int:
    """Fills the buffer, unless the file ends first."""
    size = 0
    while size < len(buffer) and (more := stream.readinto(buffer[size:])):  # type: ignore[attr-defined]
        size += more
    return size


def open_arrow(path: str) -> pa.NativeFile:
    """A file from which Arrow reads only the parts that are used, without copying them."""
    return pa.memory_map(path)


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    """A new file that appears whole or not at all, so that a retried or duplicated writer does no harm."""
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".partial-{uuid.uuid4().hex}")
    try:
        with open(partial, "wb") as stream:
            yield stream
        os.replace(partial, path)
    except BaseException:
        delete(partial)
        raise


def write(path: str, content: bytes) -> None:
    with create(path) as stream:
        stream.write(content)


def write_if(path: str, content: bytes, *, expected: bytes | None) -> bool:
    """Compare-and-swap: writes only if the file still holds `expected` (None: if there is no file)."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        # The kernel drops this lock with the process, so a dead build blocks nobody.
        with contextlib.suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(folder, fcntl.LOCK_EX)
        if (read(path) if is_file(path) else None) != expected:
            return False
        write(path, content)
        return True
    finally:
        os.close(folder)


def move(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.replace(source, target)


def delete(path: str) -> None:
    """Deletes a file, or a folder with all in it. It is no error if there is none."""
    if is_folder(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.remove(path)


def delete_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


class Checksum:
    """The checksum of shards and the fingerprint of inputs: XXH3, since SHA-256 would be slower than the disk."""

    def __init__(self, content: bytes = b"") -> None:
        self._hash = xxhash.xxh3_128(content)

    def update(self, content: bytes | memoryview) -> None:
        self._hash.update(content)

    def __str__(self) -> str:
        return f"xxh3-128:{self._hash.hexdigest()}"


class SummedStream:
    """Takes the checksum of a file while it is read for another purpose."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._total = stream, Checksum()

    def readinto(self, buffer: memoryview) -> int:
        """Fills the buffer, unless the file ends first."""
        size = 0
        # In steps, so that each is hashed while it is still in the processor's cache.
        while step := read_into(self._stream, buffer[size : size + CHUNK_BYTES]):
            self._total.update(buffer[size : size + step])
            size += step
        return size

    def finish(self) -> str:
        while chunk := self._stream.read(CHUNK_BYTES):
            self._total.update(chunk)
        return str(self._total)


def checksum(path: str) -> str:
    with open_file(path) as stream:
        return SummedStream(stream).finish()


def fingerprint(path: str, size: int) -> str:
    """Of an input. That of a large one is the checksum of its parts' checksums, which all cores can take at once."""
    if size <= PART_BYTES:
        return checksum(path) if size > CHUNK_BYTES else fingerprint_of(read(path))

    def of_part(start: int) -> bytes:
        part = xxhash.xxh3_128()
        with open_file(path) as stream:
            stream.seek(start)
            for _ in range(PART_BYTES // CHUNK_BYTES):
                part.update(stream.read(CHUNK_BYTES))
        return part.digest()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return _of_parts(pool.map(of_part, range(0, size, PART_BYTES)))


def fingerprint_of(content: bytes) -> str:
    """The same, of an input that has been read."""
    if len(content) <= PART_BYTES:
        return str(Checksum(content))
    view = memoryview(content)
    return _of_parts(xxhash.xxh3_128_digest(view[at : at + PART_BYTES]) for at in range(0, len(view), PART_BYTES))


def _of_parts(digests: Iterable[bytes]) -> str:
    return f"xxh3-128-parts:{xxhash.xxh3_128_hexdigest(b''.join(digests))}"
