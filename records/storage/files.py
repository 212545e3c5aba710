"""What can be done with a path, wherever it leads."""

import contextlib
import errno
import functools
import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO, Concatenate, ParamSpec, TypeVar

from shardwright.records.storage.local import Descriptor, Disk
from shardwright.records.storage.objects import ObjectStore, store_for
from shardwright.records.storage.paths import is_remote, normal, parts_of
from shardwright.records.temporary import temporary_folder

if TYPE_CHECKING:
    import pyarrow as pa

CHUNK_BYTES = 1 << 20
_DISK = Disk()
_closed: deque[str] = deque(maxlen=32)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _store(path: str) -> Disk | ObjectStore:
    return store_for(path) if is_remote(path) else _DISK


def _store_to_write(path: str) -> Disk | ObjectStore:
    if path.startswith(tuple(_closed)):
        raise PermissionError(errno.EACCES, "The build has ended", path)
    return _store(path)


def _anywhere(
    method: Callable[Concatenate[Disk, str, _Arguments], _Result], store: Callable[[str], object] = _store
) -> Callable[Concatenate[str, _Arguments], _Result]:
    """A method of `Disk` as a function, which takes a URL to the method of that name in `ObjectStore`."""
    return lambda path, /, *others, **named: getattr(store(path), method.__name__)(path, *others, **named)


is_file = _anywhere(Disk.is_file)
is_folder = _anywhere(Disk.is_folder)
size = _anywhere(Disk.size)
revision = _anywhere(Disk.revision)
list_names = _anywhere(Disk.list_names)
list_sizes = _anywhere(Disk.list_sizes)
walk = _anywhere(Disk.walk)
open_file = _anywhere(Disk.open_file)
read = _anywhere(Disk.read)
create = _anywhere(Disk.create, _store_to_write)
write = _anywhere(Disk.write, _store_to_write)
write_if = _anywhere(Disk.write_if)
move_folder = _anywhere(Disk.move_folder)
delete = _anywhere(Disk.delete)
delete_file = _anywhere(Disk.delete_file)
delete_if_empty = _anywhere(Disk.delete_if_empty)


def link(source: str, target: str) -> None:
    """A second name for a file that never changes: a hard link, or else a copy that the store makes itself."""
    _store_to_write(target).link(source, target)


def close_folder(folder: str) -> None:
    """This process writes no further file there. The threads of an interrupted build cannot be stopped."""
    _closed.append(f"{folder}/")


def fetch_ahead(paths: Iterable[str]) -> None:
    """Says which files are read next, within `remembering`. It replaces what was fetched before."""
    if urls := list(dict.fromkeys(filter(is_remote, paths))):
        store_for(urls[0]).fetch_ahead([url for url in urls if parts_of(url)[0] == parts_of(urls[0])[0]])


def read_ahead(path: str, start: int, size: int) -> None:
    """Has a local disk start on a part. Asked for many at once, it is twice as fast, and no core waits for it."""
    if sys.platform == "linux" and size and not is_remote(path):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:  # the read itself says what is wrong
            os.posix_fadvise(file.fileno(), start, size, os.POSIX_FADV_WILLNEED)


def open_ranges(path: str) -> Callable[[int, int], bytes]:
    """A function from a start and a length to the bytes there, which threads and forked processes can share."""
    return functools.partial(read, path) if is_remote(path) else Descriptor(path).read


def read_into(stream: BinaryIO, buffer: memoryview) -> int:
    """Fills the buffer, unless the file ends first."""
    size = 0
    while size < len(buffer) and (more := stream.readinto(buffer[size:])):  # type: ignore[attr-defined]
        size += more
    return size


def open_arrow(path: str) -> "pa.NativeFile":
    """A file for Arrow. Of a local one, only the parts that are used are read, and they are not copied."""
    import pyarrow as pa  # which the reader alone lacks

    return pa.PythonFile(open_file(path), "r") if is_remote(path) else pa.memory_map(path)


@contextlib.contextmanager
def on_disk(path: str) -> Iterator[str]:
    """The path itself, or that of a passing copy, which ends in the same folders and name."""
    if not is_remote(path):
        yield path
        return
    with temporary_folder() as folder:
        copy = os.path.join(folder, *parts_of(normal(path))[1:])
        with open_file(path) as source, create(copy) as target:
            shutil.copyfileobj(source, target, CHUNK_BYTES)
        yield copy
