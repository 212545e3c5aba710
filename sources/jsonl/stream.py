"""Streams a large JSON array, or the arrays of a large JSON object, some items at a time.

The parsing is the standard library's. ijson is not used because it refuses NaN, which Python writes into annotation
files, and because it needs one pass over the file for each array.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_CHUNK = 1 << 20
_TAIL = 1 << 14  # of a chunk, in which to look for the end of an item
_LONGEST_ITEM = 1 << 28
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_BETWEEN_OBJECTS = re.compile(r"\}\s*,\s*\{")
_DECODER = json.JSONDecoder()


class TooLongError(ValueError):
    """One value would not fit in memory."""


def stream_arrays(stream: TextIO) -> Iterator[tuple[str, list[Any]]]:
    """Runs of the items of each array in the top-level object, with the array's key. Raises ValueError on bad JSON."""
    text = _Text(stream, _DECODER, _CHUNK)
    for _ in text.members("{", "}"):
        if text.peek() != '"':
            raise text.error("Expecting a key in quotes")
        key = text.value()
        text.expect(":")
        if text.peek() == "[":
            for _ in text.members("[", "]"):
                yield key, text.objects() or [text.value()]
        else:
            text.value()
    if text.peek():
        raise text.error("Extra data after the object")


def stream_items(
    stream: TextIO, decoder: json.JSONDecoder = _DECODER, *, at_once: bool = False
) -> Iterator[tuple[Any, str]]:
    """Each item of the top-level arrays, and each other top-level value: parsed, and as it is written.

    A value that a chunk cuts is parsed anew with each further chunk. `at_once` spares one large value that.
    """
    text = _Text(stream, decoder, _LONGEST_ITEM if at_once else _CHUNK)
    while first := text.peek():
        for _ in text.members("[", "]") if first == "[" else [None]:
            yield text.value(), text.written


class _Text:
    def __init__(self, stream: TextIO, decoder: json.JSONDecoder, chunk: int) -> None:
        self._decoder, self._chunk = decoder, chunk
        self._stream, self._text, self._position, self._lines = stream, "", 0, 0
        self._start = 0  # of the last value
        self._is_tried = False  # whether `objects` has had its turn on this chunk

    def members(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        if self.peek() == closing:
            self._position += 1
            return
        yield
        while self.expect("," + closing) == ",":
            yield

    def peek(self) -> str:
        while not (match := _NOT_SPACE.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = match.start()
        return match[0]

    def expect(self, characters: str) -> str:
        found = self.peek()
        if not found or found not in characters:
            raise self.error(
                f"Expecting {' or '.join(map(repr, characters))}, found {repr(found) if found else 'the end'}"
            )
        self._position += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if may_be_cut and len(self._text) - self._position >= _LONGEST_ITEM:
                    raise TooLongError(f"it has one value of more than {_LONGEST_ITEM >> 20} MiB") from None
                if may_be_cut and self._read_more():
                    continue
                self._position = min(error.pos, len(self._text))
                raise self.error(error.msg) from None
            except RecursionError:
                raise self.error("Nested too deeply") from None
            if end < len(self._text) - 2 or not self._read_more():  # 1.5 or 1e+5 may go on in the next chunk
                self._start, self._position = self._position, end
                return value

    @property
    def written(self) -> str:
        """The value that was just read."""
        return self._text[self._start : self._position]

    def objects(self) -> list[Any]:
        """Most of the chunk's items in one call of the parser, if they are objects. Otherwise nothing."""
        if self.peek() != "{" or self._is_tried:
            return []
        self._is_tried, start = True, self._position
        # The guess at where an item ends is right if the text up to there parses.
        if cut := _BETWEEN_OBJECTS.search(self._text, max(start, len(self._text) - _TAIL)):
            with contextlib.suppress(ValueError, RecursionError):
                items, end = _DECODER.raw_decode(f"[{self._text[start : cut.start() + 1]}]")
                self._position = start + end - 2  # before the bracket that was added, or the array's own
                self._is_tried = self._position > cut.start()
                return items
        return []

    def error(self, cause: str) -> ValueError:
        line = 1 + self._lines + self._text.count("\n", 0, self._position)
        return ValueError(f"{cause}, on line {line}")

    def _read_more(self) -> bool:
        more = self._stream.read(max(self._chunk, len(self._text) - self._position))
        if more:
            self._lines += self._text.count("\n", 0, self._position)
            self._text, self._position, self._is_tried = self._text[self._position :] + more, 0, False
        return bool(more)
