"""NumPy's .npz: a zip of .npy files."""

import contextlib
import errno
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import xxhash

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.storage.finding import is_litter
from shardwright.sources.arrays.reader import ArrayReader
from shardwright.sources.arrays.sparse import is_sparse_npz
from shardwright.sources.arrays.stored import StoredArray, aside, unreadable
from shardwright.sources.files.listing import Input
from shardwright.sources.npy import NpyArray, NpyReader

_ENCRYPTED = 1
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError, OSError)


class NpzReader(ArrayReader):
    suffixes = (".npz",)

    @contextlib.contextmanager
    def open(self, file: Input) -> Iterator[dict[str, StoredArray]]:
        with (
            storage.open_file(file.path) as stored,
            open_zip(stored, file.name) as archive,
            contextlib.ExitStack() as stack,
        ):
            arrays: dict[str, StoredArray] = {}
            for name, member in _members(archive).items():
                unpacked = self._unpacked(file, name)
                stream = storage.open_file(unpacked) if storage.is_file(unpacked) else archive.open(member)
                stack.enter_context(stream)
                if name == member.filename and stream.read(len(NpyReader.mark)) != NpyReader.mark:
                    arrays[name] = aside(unreadable("is no npy array."))
                else:
                    stream.seek(0)
                    arrays[name] = NpyArray(stream, member.file_size, f"{file.name}, array {name}")
            yield self.with_matrices(file, arrays)

    def prepare(self, file: Input, stored_names: list[str]) -> None:
        """Unpacks the arrays: a member can be read, and its CRC checked, only from its start."""
        with storage.open_file(file.path) as stored, open_zip(stored, file.name) as archive:
            members = _members(archive)
            has_matrix = is_sparse_npz(members) or not members.keys() >= set(stored_names)  # which is made of several
            for name in members if has_matrix else stored_names:
                with archive.open(members[name]) as member, storage.create(self._unpacked(file, name)) as copy:
                    shutil.copyfileobj(member, copy, storage.CHUNK_BYTES)

    def _unpacked(self, file: Input, name: str) -> str:
        return self.scratch_for(file, f"{xxhash.xxh3_64_hexdigest(name.encode())}.npy")


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By the names that np.load gives them."""
    kept = (one for one in archive.infolist() if not any(map(is_litter, one.filename.split("/")[:-1])))
    return {one.filename.removesuffix(".npy"): one for one in kept if not one.is_dir()}


@contextlib.contextmanager
def open_zip(stream: BinaryIO, name: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(stream) as archive:
            if any(member.flag_bits & _ENCRYPTED for member in archive.infolist()):
                raise DataError(f"{name}: it needs a password. Unpack it, and save its arrays again.")
            yield archive
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # which is a seek to before the start
            raise
        raise DataError(f"{name}: it is not a whole npz file ({error}). Copy or save it again.") from None
