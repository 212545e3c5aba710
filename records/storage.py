"""The one way to files. Paths are strings, so that a store other than the local disk needs a change only here."""

import contextlib
import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa
import xxhash

from shardwright.records.errors import ConfigError

CHUNK_BYTES = 1 << 20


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


def open_file(path: str) -> BinaryIO:
    """A seekable stream, for ranged reads."""
    return open(path, "rb")


def read(path: str, start: int = 0, length: int = -1) -> bytes:
    with open_file(path) as stream:
        stream.seek(start)
        return stream.read(length)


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


def checksum(path: str) -> str:
    total = Checksum()
    with open_file(path) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            total.update(chunk)
    return str(total)
