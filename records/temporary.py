"""Folders on this machine's own disk. Each is held by a lock that the kernel drops when its process dies."""

import contextlib
import fcntl
import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from shardwright.records.errors import ShardwrightError

PREFIX, _LOCK = "shardwright-", ".shardwright-lock"
_held: dict[str, BinaryIO] = {}  # each folder's lock


def folder_for(token: str) -> str:
    return os.path.join(tempfile.gettempdir(), PREFIX + token)


@contextlib.contextmanager
def temporary_folder() -> Iterator[str]:
    folder = hold(folder_for(secrets.token_hex(8)))
    try:
        yield folder
    finally:
        delete(folder)


def hold(folder: str) -> str:
    """Makes the folder if need be, and keeps it from a sweep until `release`. Several processes may hold it."""
    os.makedirs(folder, 0o700 if _is_in_tmpdir(folder) else 0o777, exist_ok=True)
    if is_foreign(folder):  # code is loaded from it
        raise ShardwrightError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    if folder not in _held:
        lock = _held[folder] = open(os.path.join(folder, _LOCK), "a+b")  # noqa: SIM115 (closed by release)
        with contextlib.suppress(OSError):  # a file system without locks
            fcntl.flock(lock, fcntl.LOCK_SH)
            lock.truncate(1)  # an empty one was never locked, so that being free says nothing
    return folder


def release(folder: str) -> None:
    if lock := _held.pop(folder, None):
        lock.close()


def delete(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    release(folder)


def is_abandoned(folder: str) -> bool:
    """Whether it was held, and is not."""
    if folder in _held:
        return False
    with contextlib.suppress(OSError), open(os.path.join(folder, _LOCK), "r+b") as lock:
        if lock.read(1):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def is_foreign(folder: str) -> bool:
    """A link, or what another user has put where anyone can write."""
    with contextlib.suppress(FileNotFoundError):
        return os.path.islink(folder) or (_is_in_tmpdir(folder) and os.lstat(folder).st_uid != os.getuid())
    return False


def sweep(*, sparing: str | None = None) -> None:
    """Deletes the abandoned ones, but for those whose names end in `sparing`."""
    for name in glob.glob(f"{PREFIX}*", root_dir=tempfile.gettempdir()):
        folder = os.path.join(tempfile.gettempdir(), name)
        if not (sparing and name.endswith(sparing)) and not is_foreign(folder) and is_abandoned(folder):
            delete(folder)


def _is_in_tmpdir(folder: str) -> bool:
    return os.path.dirname(folder) == tempfile.gettempdir()
