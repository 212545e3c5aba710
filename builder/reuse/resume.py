"""Keeps a note of each finished piece of work, so that the next build can take it over if this one dies."""

import contextlib
import io
import pickle
import posixpath
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shardwright.builder.job import Job
from shardwright.records import storage
from shardwright.records.manifest import InputFile
from shardwright.sources import reader_for
from shardwright.sources.reader import Chunk
from shardwright.sources.source_hash import hash_values

_DONE = "done"
_Result = TypeVar("_Result")


def has_finished_work(scratch: str) -> bool:
    return storage.is_folder(posixpath.join(scratch, _DONE))


def once(
    job: Job, chunk: Chunk, more: Any, do: Callable[[], tuple[_Result, Iterable[InputFile]]]
) -> tuple[_Result, bool]:
    """The result, and whether it was taken over. `do` also names the files that it read beyond the work's inputs.

    `more` is whatever else the result depends on, as plain values.
    """
    if not job.config_hashes:
        return do()[0], False
    spool = chunk.spool and posixpath.basename(chunk.spool)
    name = f"{hash_values(chunk.number, chunk.identity or reader_for(job.context).identify(chunk), spool, more):016x}"
    taken = next((found for scratch in job.leftovers if (found := _take_over(scratch, name, job))), None)
    result, files = taken or do()
    _Note(note := io.BytesIO(), job.scratch()).dump((result, files))
    storage.write(job.scratch(_DONE, name), note.getvalue())
    return result, taken is not None


def _take_over(scratch: str, name: str, job: Job) -> tuple[Any, Iterable[InputFile]] | None:
    # Whatever is wrong with a dead build's files, the work can be done anew.
    with contextlib.suppress(Exception):
        result, files = _Reading(io.BytesIO(storage.read(posixpath.join(scratch, _DONE, name))), scratch, job).load()
        paths = ((storage.resolve(file.path, job.request.base), file) for file in files)
        if all(storage.fingerprint(path, storage.size(path)) == file.fingerprint for path, file in paths):
            return result, files
    return None


class _Note(pickle.Pickler):
    """Writes each path in the scratch folder as its name from there."""

    def __init__(self, stream: io.BytesIO, scratch: str) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._prefix = f"{scratch}/"

    def persistent_id(self, value: Any) -> Any:
        return value.removeprefix(self._prefix) if type(value) is str and value.startswith(self._prefix) else None


class _Reading(pickle.Unpickler):
    """Links each such file into this build's folder, so that the dead one's can be cleared."""

    def __init__(self, stream: io.BytesIO, scratch: str, job: Job) -> None:
        super().__init__(stream)
        self._scratch, self._job = scratch, job

    def persistent_load(self, name: Any) -> str:
        storage.link(posixpath.join(self._scratch, name), own := self._job.scratch(name))
        return own
