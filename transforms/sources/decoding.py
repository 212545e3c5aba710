"""Turns the bytes of every text input into text: gzipped or not, and in the encoding of its mark or of the config."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, TextIO

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.validation.inflating import read_start
from shardwright.transforms.sources.growth import GROWTH, check_growth

GZIP_MARK = b"\x1f\x8b"
ENCODING_REMEDY = "Save it as UTF-8, or name its encoding in `source.encoding`, such as cp1252 or utf-16-le."
START_BYTES = 1 << 18
_MARK_BYTES = 10
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_OTHER_PACKINGS = {
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
    "zip, as .xlsx and .npz files also are": rb"PK\x03\x04",
}


class _LimitedGzip(gzip.GzipFile):
    def __init__(self, stored: BinaryIO, path: str, growth: int) -> None:
        super().__init__(fileobj=stored)
        self._limit = path, storage.size(path), growth

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(storage.CHUNK_BYTES), b""))
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, part: bytes) -> bytes:
        path, stored, growth = self._limit
        check_growth(path, stored, self.tell(), growth)
        return part


def refuse_other_packing(name: str, start: bytes) -> None:
    for packing in (packing for packing, mark in _OTHER_PACKINGS.items() if re.match(mark, start)):
        raise DataError(
            f"{name} is not text: it is packed with {packing}. "
            "Check `source.format`, or save it as text, plain or gzipped."
        )


def marked_encoding(start: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), None)


@contextlib.contextmanager
def open_text(
    path: str, encoding: str | None = None, growth: int = GROWTH, *, errors: str = "strict"
) -> Iterator[TextIO]:
    """A byte order mark counts for more than `encoding`. `errors` applies to UTF-8 alone."""
    try:
        with storage.open_file(path) as stored:
            refuse_other_packing(path, start := stored.read(_MARK_BYTES))
            is_packed = start.startswith(GZIP_MARK)
            stored.seek(0)
            stream: Any = _LimitedGzip(stored, path, growth) if is_packed else stored
            encoding = marked_encoding(start := stream.read(4)) or encoding or "utf-8"
            if encoding == "utf-8" and b"\0" in start:  # UTF-16 with no mark, which would pass for UTF-8
                raise UnicodeError
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding, errors if "utf-8" in encoding else "strict", newline="") as text:
                yield text
    except UnicodeError:
        raise DataError(f"{path} is not {str(encoding).removesuffix('-sig').upper()} text. {ENCODING_REMEDY}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path}: its gzip stream is damaged or cut short ({error}). Copy it again.") from None


def read_text(path: str, encoding: str | None = None) -> str:
    with open_text(path, encoding) as text:
        return text.read()


def start_of(path: str, encoding: str | None = None) -> str:
    """Enough of a text to tell its form, however faulty it is."""
    start = storage.read(path, 0, START_BYTES)
    return decode_start(read_start(path, "gzip", START_BYTES) if start.startswith(GZIP_MARK) else start, encoding)


def decode_start(start: bytes, encoding: str | None) -> str:
    with contextlib.suppress(UnicodeError):  # UTF-16 with no mark
        return start.decode(marked_encoding(start) or encoding or "utf-8", errors="replace")
    return ""
