"""An index that one worker makes for all. Each reads only the pages that it needs, and near keys share a page."""

import bisect
import functools
from typing import Any

import msgspec

from shardwright.records import storage

PAGE_KEYS = 4096


class SharedIndex:
    def __init__(self, path: str) -> None:
        """Raises FileNotFoundError if none was written."""
        self._path, self._firsts, self._starts = msgspec.msgpack.decode(storage.read(path))
        self._page = functools.cache(self._read_page)

    @staticmethod
    def write(index: dict[str, Any], path: str, path_of_pages: str) -> None:
        keys, starts = sorted(index), [0]
        with storage.create(path_of_pages) as stream:
            for start in range(0, len(keys), PAGE_KEYS):
                page = {key: index[key] for key in keys[start : start + PAGE_KEYS]}
                starts.append(starts[-1] + stream.write(msgspec.msgpack.encode(page)))
        storage.write(path, msgspec.msgpack.encode([path_of_pages, keys[PAGE_KEYS::PAGE_KEYS], starts]))

    def get(self, key: str, default: Any = None, /) -> Any:
        return self._page(bisect.bisect_right(self._firsts, key)).get(key, default)

    def _read_page(self, number: int) -> Any:
        start, end = self._starts[number : number + 2]
        return msgspec.msgpack.decode(storage.read(self._path, start, end - start))
