"""An image has one record in a split. With two, each would teach that the other's objects are background."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.columns.scratch_tables import TableRef
from shardwright.records import storage
from shardwright.records.errors import DataError, counted
from shardwright.settings.dataset import TRAIN
from shardwright.sources.accounting import Account
from shardwright.sources.context import ReadContext
from shardwright.sources.images.keys import by_hash, read_keys, with_hashes

_ALLOWED = "repeated images"  # in `source.ignore`
_SAMPLE_BYTES = 1024


class _Use(NamedTuple):
    """A row of the keys."""

    position: int
    scope: str
    name: str
    place: bytes
    file: str
    boxes: int

    @property
    def source(self) -> str:
        return self.scope.partition("/")[0]

    @property
    def path(self) -> str:
        return self.place.decode(errors="surrogatepass")


def find_repeats(context: ReadContext, keys: list[TableRef]) -> Iterator[int]:
    """The positions of the images that a source gives again just as before. Any other repeat stops the build."""
    if any(Account(source.ignore).ignores(_ALLOWED) for source in context.settings.sources):
        return
    copies = _copies(_alike(context, keys, "name", {})) if context.settings.source.images is not False else {}
    conflicts, example = 0, None
    for group in _alike(context, keys, "place", copies):
        sources: dict[bytes, str] = {}  # by place
        for use in group:
            is_again = use.place in sources
            if use.boxes != group[0].boxes or sources.setdefault(use.place, use.source) != use.source:
                conflicts, example = conflicts + 1, min(example or (group[0], use), (group[0], use))
                break
            if is_again:
                yield use.position
    if example:
        first, second = example
        raise DataError(
            f"{counted(conflicts, 'image')} would have several records in one split, each without the other's "
            f"objects: {first.name} is annotated in {first.file} and in {second.file}. Put an image's boxes into one "
            f"annotation, or leave one of them out of `source.path`. If each is meant as a record, set "
            f"`source.ignore: [{_ALLOWED}]`."
        )


def _copies(namesakes: Iterable[list[_Use]]) -> dict[bytes, bytes]:
    """By place, the checksums of the files that may be copies of each other, going by name, size and a few bytes."""
    alike = (
        group
        for named in namesakes
        for sized in _shared(named, lambda use: storage.size(use.path))
        for group in _shared(sized, lambda use: storage.read(use.path, storage.size(use.path) // 2, _SAMPLE_BYTES))
    )
    return {use.place: storage.checksum(use.path).encode() for group in alike for use in group}


def _alike(context: ReadContext, keys: list[TableRef], column: str, copies: dict[bytes, bytes]) -> Iterator[list[_Use]]:
    """The images that share a split and a value of the column. A copy has its checksum for a value."""

    def hashed(table: pa.Table) -> pa.Table:
        table = table.select(_Use._fields).drop_null()
        scopes, values = table["scope"].to_pylist(), table[column].cast(pa.large_binary()).to_pylist()
        splits = {scope: f"{scope.partition('/')[2] or TRAIN}/".encode() for scope in set(scopes)}
        texts = [splits[scope] + copies.get(value, value) for scope, value in zip(scopes, values, strict=True)]
        return with_hashes(table.append_column("text", pa.array(texts, pa.large_binary())), "text")

    for table in by_hash(context, map(hashed, read_keys(keys)), sum(ref.rows for ref in keys)):
        _, codes, counts = np.unique(table["hash"].to_numpy(), return_inverse=True, return_counts=True)
        shared, groups = table.filter(counts[codes] > 1), defaultdict(list)
        for text, *fields in zip(*(shared[name].to_pylist() for name in ("text", *_Use._fields)), strict=True):
            groups[text].append(_Use(*fields))
        yield from (group for group in groups.values() if len(group) > 1)


def _shared(uses: Iterable[_Use], key: Callable[[_Use], Hashable]) -> Iterator[list[_Use]]:
    groups = defaultdict(list)
    for use in uses:
        groups[key(use)].append(use)
    return (group for group in groups.values() if len(group) > 1)
