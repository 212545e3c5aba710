"""The local disk, and whatever is mounted on it."""

import contextlib
import fcntl
import os
import shutil
import uuid
import weakref
from collections.abc import Callable, Iterator
from typing import BinaryIO


class Descriptor:
    """A file that is closed once nothing refers to it, so that no thread closes it under another."""

    def __init__(self, path: str) -> None:
        self._number = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._number)

    def read(self, start: int, length: int) -> bytes:
        content = os.pread(self._number, length, start)
        while len(content) < length and (more := os.pread(self._number, length - len(content), start + len(content))):
            content += more
        return content


class Disk:
    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def list_names(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder)) if self.is_folder(folder) else []

    def list_sizes(self, folder: str) -> dict[str, int]:
        return {entry.name: entry.stat().st_size for entry in os.scandir(folder) if entry.is_file()}

    def walk(self, folder: str, enter: Callable[[str], bool]) -> Iterator[str]:
        def below(current: str, above: frozenset[str]) -> Iterator[str]:
            real = os.path.realpath(current)
            if any(f"{one}/".startswith(real.rstrip("/") + "/") for one in above):  # a link that leads back up
                return
            for entry in list(os.scandir(current)):
                if not entry.is_dir():
                    yield entry.path
                elif enter(entry.path):
                    yield from below(entry.path, above | {real})

        return below(folder, frozenset())

    def open_file(self, path: str, is_buffered: bool) -> BinaryIO:
        return open(path, "rb", buffering=-1 if is_buffered else 0)

    def read(self, path: str, start: int = 0, length: int = -1) -> bytes:
        with self.open_file(path, length >= 0) as stream:
            if start:
                stream.seek(start)
            return stream.read(length)

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        folder = os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, f".partial-{uuid.uuid4().hex}")
        try:
            with open(partial, "wb") as stream:
                yield stream
            os.replace(partial, path)
        except BaseException:
            self.delete(partial)
            raise

    def write(self, path: str, content: bytes) -> None:
        with self.create(path) as stream:
            stream.write(content)

    def write_if(self, path: str, content: bytes, expected: bytes | None) -> bool:
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            # The kernel drops this lock with the process, so a dead build blocks nobody.
            with contextlib.suppress(OSError):  # some network file systems cannot lock a folder
                fcntl.flock(folder, fcntl.LOCK_EX)
            if (self.read(path) if self.is_file(path) else None) != expected:
                return False
            self.write(path, content)
            return True
        finally:
            os.close(folder)

    def link(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            os.link(source, target)
        except OSError:  # the file system has no links, or an earlier attempt has made it
            if not (self.is_file(target) and os.path.samefile(source, target)):
                with self.open_file(source, True) as original, self.create(target) as copy:
                    shutil.copyfileobj(original, copy, 1 << 20)

    def revision(self, path: str) -> tuple[str, float]:
        stat = os.stat(path)
        return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}", stat.st_mtime

    def move_folder(self, source: str, target: str, last: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)

    def delete(self, path: str) -> None:
        if self.is_folder(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            self.delete_file(path)

    def delete_file(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            os.remove(path)

    def delete_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(folder)
