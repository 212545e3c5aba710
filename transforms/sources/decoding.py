"""Opens the text files of annotations and labels, which may be gzipped or start with a byte order mark."""

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, TextIO

from shardwright.records import storage
from shardwright.records.errors import DataError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def marked_encoding(start: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), None)


@contextlib.contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    try:
        with storage.open_file(path) as stored:
            is_packed = stored.read(2) == b"\x1f\x8b"
            stored.seek(0)
            stream: Any = gzip.GzipFile(fileobj=stored) if is_packed else stored
            encoding = marked_encoding(stream.read(4)) or "utf-8"
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding, newline="") as text:
                yield text
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not {error.encoding.upper()} text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path}: its gzip stream is damaged or cut short ({error}). Copy it again.") from None


def read_text(path: str) -> str:
    with open_text(path) as text:
        return text.read()
