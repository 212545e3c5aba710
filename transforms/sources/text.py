"""What JSON Lines and CSV share: files of lines, which are cut into ranges between records."""

import codecs
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, ClassVar, NamedTuple, TextIO

import numpy as np

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.validation.inflating import read_start
from shardwright.transforms.columns.batch import BATCH_BYTES, Batch, Origin
from shardwright.transforms.sources.decoding import (
    ENCODING_REMEDY,
    GZIP_MARK,
    START_BYTES,
    decode_start,
    marked_encoding,
    open_text,
    refuse_other_packing,
)
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.reader import Range, Reader


class Lines(NamedTuple):
    path: str  # of plain text
    start: int
    is_one_record: bool
    header: Any


class TextReader(Reader):
    options: ClassVar[tuple[str, ...]] = (*Reader.options, "encoding")

    def read_header(self, file: Input, stream: BinaryIO, start: str) -> tuple[Any, int]:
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
        path, beginning = self._plain_text(file)
        with storage.open_file(path) as stream:
            stream.seek(len(codecs.BOM_UTF8) if stream.read(3) == codecs.BOM_UTF8 else 0)
            header, lines = self.read_header(file, stream, beginning)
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

    def rewrite(self, file: Input, start: str) -> Callable[[TextIO], Iterable[str]] | None:
        """What makes a file that starts like this into plain lines, unless it is that already."""
        if "\r" in start and "\n" not in start:
            return lambda text: (part.replace("\r", "\n") for part in _parts(text))
        return None

    def _plain_text(self, file: Input) -> tuple[str, str]:
        """The file itself if it is plain lines of UTF-8, or else such a copy. And how the file starts."""
        stored, encoding = storage.read(file.path, 0, START_BYTES), self.source.encoding
        refuse_other_packing(file.name, stored)
        is_packed = stored.startswith(GZIP_MARK)
        start = decode_start(read_start(file.path, "gzip", START_BYTES) if is_packed else stored, encoding)
        if "\0" in start[:4] or start.startswith(("PAR1", "\ufffdNUMPY", "\ufffdHDF", "\ufffd\ufffd\x11")):
            raise DataError(f"{file.name} is not UTF-8 text. Check `source.format`. {ENCODING_REMEDY}")
        rewrite = self.rewrite(file, start)
        if not (rewrite or is_packed) and "utf-8" in (marked_encoding(stored) or encoding or "utf-8"):
            return file.path, start
        path, growth = self.scratch_for(file, "text"), self.job.settings.limits.growth
        left = math.inf if self.job.request.limit is None else (24 if self.source.where else 4) * BATCH_BYTES
        # Bytes that are not UTF-8 pass through, so that they reject their own record alone.
        with open_text(file.path, encoding, growth, errors="surrogateescape") as text, storage.create(path) as copy:
            for part in (rewrite or _parts)(text):
                left -= copy.write(part.encode(errors="surrogateescape"))
                if left < 0 and part.endswith("\n"):  # more than a trial run's ranges take
                    break
        return path, start


def _parts(text: TextIO) -> Iterator[str]:
    while part := text.read(storage.CHUNK_BYTES):
        yield part + text.readline(storage.CHUNK_BYTES)


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (not text.endswith(b"\n"))
