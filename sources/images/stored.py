"""Parsed annotations, and other long lists, in scratch files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from shardwright.records import storage

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Stored(Generic[_Item]):
    """Stands for a list between stages, and reads it when it is iterated."""

    path: str
    kind: Any  # the type of the list

    @staticmethod
    def of(items: Sequence[_Item], path: str, kind: Any) -> "Stored[_Item]":
        try:
            content = msgspec.msgpack.encode(items)
        except (UnicodeEncodeError, OverflowError):  # MessagePack holds no name that is not UTF-8, and no huge integer
            content = json.dumps(msgspec.to_builtins(items)).encode()
        storage.write(path, content)
        return Stored(path, kind)

    def __iter__(self) -> Iterator[_Item]:
        content = storage.read(self.path)
        if content.startswith(b"["):
            yield from msgspec.convert(json.loads(content), self.kind)
        else:
            yield from msgspec.msgpack.decode(content, type=self.kind)
