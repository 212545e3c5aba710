"""`image/source_id`: a number for each image that is unique, exact in float32, and the same in every version."""

import itertools
import posixpath
from collections import Counter, defaultdict
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.manifest import StoredFile, store
from shardwright.sources.context import ReadContext

FILE = "source_ids.parquet"
_LARGEST = 2**24


class ImageKey(NamedTuple):
    name: str
    scope: str  # tells images of one name apart
    original_id: str | None
    place: str | None  # for `find_repeats`


def settle_source_ids(context: ReadContext, images: list[ImageKey]) -> tuple[list[int], StoredFile]:
    """An id for each image, and the table that carries all ids ever given to the next version."""
    table = _published_table(context)
    repeats: Counter[tuple[str, str]] = Counter()
    keys = []
    for name, scope, *_ in images:
        keys.append((name, f"{scope}#{repeats[name, scope]}"))
        repeats[name, scope] += 1

    current, unclaimed = set(keys), defaultdict(list)
    for key in table.keys() - current:
        unclaimed[key[0]].append(key)
    taken = set(table.values())
    for key, image in zip(keys, images, strict=True):
        if key in table:
            continue
        if len(unclaimed[key[0]]) == 1:  # it has moved to another split or annotation file
            table[key] = table.pop(unclaimed[key[0]].pop())
        elif (own := _as_id(image.original_id)) is not None and own not in taken:  # COCO's evaluation needs its own ids
            table[key] = own
            taken.add(own)
    free = (number for number in itertools.count(1) if number not in taken)
    table |= {key: next(free) for key in keys if key not in table}
    if max(table.values(), default=0) > _LARGEST:
        raise DataError(f"There are more than {_LARGEST:,} images, and float32 cannot tell their source ids apart.")

    names, contexts = ([key[part] for key in table] for part in (0, 1))
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"name": names, "context": contexts, "source_id": list(table.values())}), sink)
    return [table[key] for key in keys], store(context.folder, FILE, sink.getvalue().to_pybytes())


def _as_id(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= _LARGEST else None


def _published_table(context: ReadContext) -> dict[tuple[str, str], int]:
    stored = next((file for file in context.previous.files if file.file == FILE), None) if context.previous else None
    if stored is None:
        return {}
    path = posixpath.join(str(context.previous_folder), FILE)
    if not storage.is_file(path) or storage.checksum(path) != stored.checksum:
        raise DataError(
            f"{path} is missing or damaged, so the images' source ids cannot be carried over. "
            "Restore it, or delete the dataset's LATEST to start afresh."
        )
    columns = pq.read_table(storage.open_arrow(path)).to_pydict()
    return dict(zip(zip(columns["name"], columns["context"], strict=True), columns["source_id"], strict=True))
