"""Notices an input that is written to between its fingerprint and the end of its read."""

from collections.abc import Iterable

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.sources.files.listing import Input

_MOST_JOINED = 64


def joined(marks: Iterable[str]) -> str:
    """One for all of an input's files, which stays short however many they are."""
    listed = list(marks)
    text = " ".join(listed)
    return text if len(listed) <= _MOST_JOINED else storage.fingerprint_of(text.encode())


def revision_of(file: Input) -> str:
    """None of a small file in an object store: its bytes are in memory after the read, which is quicker to check."""
    if storage.is_remote(file.path) and file.is_small:
        return ""
    return joined(storage.revision(one.path)[0] for one in file.files)


def require_unchanged(inputs: Iterable[Input]) -> None:
    for file in {file.path: file for file in inputs if file.fingerprint}.values():
        if not file.revision or revision_of(file) != file.revision:  # which a mere touch changes too
            now = joined(storage.fingerprint(one.path, one.size) for one in file.files)
            if now != file.fingerprint or any(storage.size(one.path) != one.size for one in file.files):
                raise changed_error(file.name)


def changed_error(name: str) -> DataError:
    return DataError(f"{name} changed during the build. Build again when nothing is writing to it.")
