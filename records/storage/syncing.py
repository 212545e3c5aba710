"""Brings files from memory to the disk, so that they outlast a power cut. An object store does that by itself."""

import ctypes
import errno
import os
import sys
import threading
from typing import BinaryIO

from shardwright.records.storage.paths import is_remote

_SYNC_FILE_RANGE_WRITE = 2


def sync(path: str) -> None:
    """Waits until a file's content, or the names in a folder, are on the disk."""
    if is_remote(path):
        return
    number = os.open(path, os.O_RDONLY)
    try:
        os.fsync(number)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot sync a folder
            raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(number)


def start_sync(stream: BinaryIO) -> int:
    """Lets the disk work while the build does, so that `sync` has little to wait for. Gives the size so far."""

    def write_back(number: int) -> None:
        # An fsync here would keep a write error from the one that counts. posix_fadvise would evict the file.
        ctypes.CDLL(None).sync_file_range(number, ctypes.c_int64(0), ctypes.c_int64(0), _SYNC_FILE_RANGE_WRITE)
        os.close(number)

    if sys.platform == "linux" and isinstance(stream.name, str):  # one with no name is on its way to an object store
        threading.Thread(target=write_back, args=[os.dup(stream.fileno())], daemon=True).start()
    return stream.tell()
