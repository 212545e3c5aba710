"""What can be done with a path, wherever it leads."""

import contextlib
import errno
import functools
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa

from shardwright.records.storage.local import Descriptor, Disk
from shardwright.records.storage.objects import ObjectStore, store_for
from shardwright.records.storage.paths import is_remote, normal, parts_of

CHUNK_BYTES = 1 << 20
_DISK = Disk()
_closed: deque[str] = deque(maxlen=32)


def _store(path: str) -> Disk | ObjectStore:
    return store_for(path) if is_remote(path) else _DISK


def _store_to_write(path: str) -> Disk | ObjectStore:
    if path.startswith(tuple(_closed)):
        raise PermissionError(errno.EACCES, "The build has ended", path)
    return _store(path)


def close_folder(folder: str) -> None:
    """This process writes no further file there. The threads of an interrupted build cannot be stopped."""
    _closed.append(f"{folder}/")


def is_file(path: str) -> bool:
    return _store(path).is_file(path)


def is_folder(path: str) -> bool:
    return _store(path).is_folder(path)


def size(path: str) -> int:
    return _store(path).size(path)


def list_names(folder: str) -> list[str]:
    """What is directly in a folder, sorted; nothing if there is no such folder."""
    return _store(folder).list_names(folder)


def list_sizes(folder: str) -> dict[str, int]:
    """Of the files that are directly in a folder, by name."""
    return _store(folder).list_sizes(folder)


def walk(folder: str, enter: Callable[[str], bool]) -> Iterator[str]:
    """Every file below a folder, through the sub-folders that `enter` accepts. Links are followed, but not in loops."""
    return _store(folder).walk(folder, enter)


def fetch_ahead(paths: Iterable[str]) -> None:
    """Says which files are read next, within `remembering`. It replaces what was fetched before."""
    if urls := list(dict.fromkeys(filter(is_remote, paths))):
        store_for(urls[0]).fetch_ahead([url for url in urls if parts_of(url)[0] == parts_of(urls[0])[0]])


def open_file(path: str, *, is_buffered: bool = True) -> BinaryIO:
    """A seekable stream, for ranged reads. One without a buffer opens faster, and is for `read_into`."""
    return _store(path).open_file(path, is_buffered)


def read(path: str, start: int = 0, length: int = -1) -> bytes:
    return _store(path).read(path, start, length)


def open_ranges(path: str) -> Callable[[int, int], bytes]:
    """A function from a start and a length to the bytes there, which threads and forked processes can share."""
    return functools.partial(read, path) if is_remote(path) else Descriptor(path).read


def read_into(stream: BinaryIO, buffer: memoryview) -> int:
    """Fills the buffer, unless the file ends first."""
    size = 0
    while size < len(buffer) and (more := stream.readinto(buffer[size:])):  # type: ignore[attr-defined]
        size += more
    return size


def open_arrow(path: str) -> pa.NativeFile:
    """A file for Arrow. Of a local one, only the parts that are used are read, and they are not copied."""
    return pa.PythonFile(open_file(path), "r") if is_remote(path) else pa.memory_map(path)


@contextlib.contextmanager
def on_disk(path: str) -> Iterator[str]:
    """The path itself, or that of a passing copy, which ends in the same folders and name."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
        copy = os.path.join(folder, *parts_of(normal(path))[1:])
        with open_file(path) as source, create(copy) as target:
            shutil.copyfileobj(source, target, CHUNK_BYTES)
        yield copy


def create(path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    """A new file that appears whole or not at all, so that a retried or duplicated writer does no harm."""
    return _store_to_write(path).create(path)


def write(path: str, content: bytes) -> None:
    _store_to_write(path).write(path, content)


def write_if(path: str, content: bytes, *, expected: bytes | None) -> bool:
    """Compare-and-swap: writes only if the file still holds `expected` (None: if there is no file)."""
    return _store(path).write_if(path, content, expected)


def link(source: str, target: str) -> None:
    """A second name for a file that never changes: a hard link, or else a copy that the store makes itself."""
    _store_to_write(target).link(source, target)


def revision(path: str) -> tuple[str, float]:
    """Something that differs after any write to the file, and when it was last modified."""
    return _store(path).revision(path)


def move_folder(source: str, target: str, *, last: str) -> None:
    """At once on a disk. An object store copies each file, and the one named `last` after all others."""
    _store(source).move_folder(source, target, last)


def delete(path: str) -> None:
    """Deletes a file, or a folder with all in it. It is no error if there is none."""
    _store(path).delete(path)


def delete_file(path: str) -> None:
    """Never a folder. It is no error if there is no such file."""
    _store(path).delete_file(path)


def delete_if_empty(folder: str) -> None:
    _store(folder).delete_if_empty(folder)
