"""What JSON Lines and CSV share: files of lines, which are cut into ranges between records."""

import codecs
import gzip
import shutil
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.transforms.columns.batch import BATCH_BYTES, Batch, Origin
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.reader import Range, Reader


class Lines(NamedTuple):
    path: str  # of plain text
    start: int
    is_one_record: bool
    header: Any


class TextReader(Reader):
    def read_header(self, file: Input, stream: BinaryIO) -> tuple[Any, int]:
        """Moves the stream past any header. Returns what `parse` needs of it, and how many lines it took."""
        return None, 0

    @abstractmethod
    def whole_records(self, block: bytes, header: Any) -> int:
        """How many bytes at the start of a block are whole records."""

    @abstractmethod
    def skip_record(self, file: Input, stream: BinaryIO, line: int) -> int:
        """Moves the stream past one record without holding it, and returns how many lines that took."""

    @abstractmethod
    def parse(self, text: bytes, origin: Origin, piece: Range) -> Batch: ...

    def cut(self, file: Input) -> Iterator[Range]:
        path = self._plain_text(file)
        with storage.open_file(path) as stream:
            stream.seek(len(codecs.BOM_UTF8) if stream.read(3) == codecs.BOM_UTF8 else 0)
            header, lines = self.read_header(file, stream)
            line, start = 1 + lines, stream.tell()
            while block := stream.read(BATCH_BYTES):
                ending = b"\n" if len(block) < BATCH_BYTES else b""  # the last line may have none
                size = min(len(block), self.whole_records(block + ending, header))
                is_one_record = size == 0
                if is_one_record:
                    stream.seek(start)
                    lines = self.skip_record(file, stream, line)
                    size = stream.tell() - start
                else:
                    lines = block.count(b"\n", 0, size)
                yield Range(file, line, None, size, file.split, Lines(path, start, is_one_record, header))
                line, start = line + lines, stream.seek(start + size)

    def read(self, piece: Range) -> Iterator[Batch]:
        origin = piece.input.origin("line")
        if piece.detail.is_one_record and piece.size > self.record_limit:
            batch = Batch.of(origin, np.array([piece.first_row]), piece.split)
            batch.faults.append(self.too_large(0, piece.size))
        else:
            batch = self.parse(storage.read(piece.detail.path, piece.detail.start, piece.size), origin, piece)
        if len(batch):
            yield batch

    def _plain_text(self, file: Input) -> str:
        """The file itself, or an unpacked copy: gzip can be read only from its start."""
        path = file.path
        if storage.read(path, 0, 2) == b"\x1f\x8b":
            path = self.scratch_for(file, "text")
            try:
                with storage.open_file(file.path) as packed, gzip.open(packed) as text, storage.create(path) as copy:
                    if self.job.request.limit is None:
                        shutil.copyfileobj(text, copy, storage.CHUNK_BYTES)
                    else:  # more than a trial run's ranges take
                        copy.write(
                            text.read(24 * BATCH_BYTES if self.source.where else 4 * BATCH_BYTES) + text.readline()
                        )
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise DataError(
                    f"{file.name}: its gzip stream is damaged or cut short ({error}). Copy it again."
                ) from None
        if b"\0" in (start := storage.read(path, 0, 64)) or start.startswith((b"PAR1", b"\x93NUMPY", b"PK\x03\x04")):
            raise DataError(f"{file.name} is not UTF-8 text. Check `source.format`, or save the file as UTF-8.")
        return path


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (not text.endswith(b"\n"))
