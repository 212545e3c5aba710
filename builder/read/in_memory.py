"""Makes batches of a PCollection's elements, which have no place in any input and come in no order."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.builder.read.hashing import hash_content
from shardwright.builder.shuffle import keys
from shardwright.columns.batch import BATCH_BYTES, BATCH_RECORDS, Batch, Fault, Origin
from shardwright.columns.batcher import RecordBatcher, preview_of, to_records
from shardwright.columns.from_arrow import add_arrow_columns
from shardwright.columns.selection import Selection
from shardwright.columns.snapshot import snapshot
from shardwright.columns.text import spell
from shardwright.columns.texts import canonical
from shardwright.records.digests import digest_values
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column
from shardwright.records.names import encodable

Key = str | Callable[[dict[str, Any]], Any] | None
_NAMING_COLUMNS = 3  # of those that are not stored, kept to say which record was rejected
ELEMENTS = "a PCollection"  # in place of a file
_ORIGIN = Origin(ELEMENTS, "", "given")


class ElementBatcher:
    """A record's row is a hash of its content, so that its place in the shuffle does not depend on the bundles."""

    def __init__(self, selection: Selection, split: str | None = None, key: Key = None) -> None:
        self._selection, self._split, self._key = selection, split, key
        self._dicts = RecordBatcher(selection, split)
        self._keys: list[Any] = []
        self._strangers: dict[int, dict[str, Any]] = {}  # by position: what stands for an element that is no dict

    def add(self, element: Any) -> Iterable[Batch]:
        if type(given := element) is not dict:
            if isinstance(element, pa.RecordBatch | pa.Table):
                rows = max(1, min(BATCH_RECORDS, BATCH_BYTES * len(element) // max(1, element.nbytes)))
                return (self._of_table(element.slice(start, rows)) for start in range(0, len(element), rows))
            given = element._asdict() if hasattr(element, "_asdict") else element
        if isinstance(given, (dict, Mapping)):
            self._dicts.add_snapshot_of(_ORIGIN, 0, given)
            if isinstance(self._key, str):
                self._keys.append(_field(self._dicts.records[-1], self._key))
            elif self._key is not None:
                self._keys.append(self._key(dict(given)))
        else:
            message = f"is of type {type(element).__name__}, but must be a dict, a row or an Arrow batch."
            self._strangers[len(self._dicts)] = {"element": snapshot(element)}
            self._dicts.add(_ORIGIN, 0, Fault(0, None, "not a dict", message))
            self._keys.append("")
        return self.finish() if self._dicts.is_full else ()

    def finish(self) -> Iterable[Batch]:
        if not self._dicts.records:
            return ()
        records = [self._strangers.get(position, record) for position, record in enumerate(self._dicts.records)]
        batch = self._dicts.take()
        batch.raw = _previews(records, batch)
        self._place(batch, np.fromiter(map(hash_content, records), np.uint64), self._keys)
        self._keys, self._strangers = [], {}
        return (batch,)

    def _of_table(self, table: pa.RecordBatch | pa.Table) -> Batch:
        batch = Batch.of(_ORIGIN, np.zeros(len(table), np.int64), self._split)
        add_arrow_columns(batch, table, self._selection)
        unstored = [one.name for one in table.schema if one.name in batch.skipped and _names_a_record(one.type)]
        batch.raw = list(map(preview_of, table.select(unstored[:_NAMING_COLUMNS]).to_pylist())) if unstored else None
        own: list[Any] = []
        if isinstance(self._key, str):
            names = [name for name in table.column_names if f"{self._key}/".startswith(f"{name}/")]
            own = [_field(row, self._key) for row in table.select(names).to_pylist()] if names else [None] * len(table)
        elif self._key:
            whole = Batch.of(_ORIGIN, batch.rows, None)
            add_arrow_columns(whole, table, Selection(frozenset()), hands_over=True)
            own = list(map(self._key, to_records(whole, {})))
        self._place(batch, _hash_columns(batch), own)
        return batch

    def _place(self, batch: Batch, hashes: Array, own_keys: list[Any]) -> None:
        if self._key is not None:
            batch.identities = keys.hash_texts(list(map(_text_of, own_keys)))
            column, message = self._key if isinstance(self._key, str) else None, "gives no value for `key`."
            lacking = (position for position, key in enumerate(own_keys) if key is None)
            batch.faults += [Fault(position, column, "no key", message, is_final=True) for position in lacking]
        identities = hashes if batch.identities is None else batch.identities
        mixed = keys.seeded(hashes + keys.seeded(identities, "key"), self._split or "")
        batch.rows = (mixed >> 1).astype(np.int64)


def _previews(records: list[dict[str, Any]], batch: Batch) -> list[dict[str, Any]] | None:
    """What a reject shows of its record, less what the columns can tell as well, which spares most of the time."""
    told = {name for name, parts in batch.columns.items() if _tells_all(parts, [one.get(name) for one in records])}
    if told.issuperset(chain.from_iterable(records)):
        return None
    return [preview_of({name: value for name, value in one.items() if name not in told}) for one in records]


def _tells_all(parts: list[Column], values: list[Any]) -> bool:
    if len(parts) != 1 or len(parts[0].rows) != len(values) or len(kinds := set(map(type, values))) != 1:
        return False
    dtypes = set(map(attrgetter("dtype"), values)) if kinds == {np.ndarray} else kinds & {int, float, bool}
    return [np.dtype(one).name for one in dtypes] == [parts[0].dtype]


def _field(record: Any, name: str) -> Any:
    """`a/b` is also the field b of a."""
    if not isinstance(record, dict):
        return None
    outer, _, inner = name.partition("/")
    return record[name] if name in record else _field(record.get(outer), inner) if inner else None


def _names_a_record(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _hash_columns(batch: Batch) -> Array:
    hashes = np.zeros(len(batch), np.uint64)
    for name, parts in batch.columns.items():
        for part in parts:
            values = part.values if isinstance(part.values, np.ndarray) else part.values.to_pylist()
            hashes[part.rows] += keys.seeded(digest_values(values, part.counts, part.shapes, part.ranks), name)
    return hashes


def _text_of(key: Any) -> str:
    """As `split_by` spells a value, so that both put it into the same split."""
    plain = snapshot(key)
    plain = plain.tolist() if isinstance(plain, np.generic | np.ndarray) else plain
    if isinstance(plain, list):
        return "\0".join(map(_text_of, plain))
    text = plain.decode(errors="backslashreplace") if isinstance(plain, bytes) else plain
    text = spell(text) if isinstance(text, int | float) else str(text)
    return canonical(encodable(text))
