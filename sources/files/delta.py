"""Asks `deltalake` what counts in a Delta table. The rows are then read as those of any Parquet file."""

import json
import posixpath
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.records.storage.objects import missing_extra
from shardwright.records.temporary import temporary_folder
from shardwright.sources.files.listing import Input
from shardwright.sources.files.path_fields import Fields
from shardwright.sources.source_hash import hash_values

_EXPORT = "Export the table as plain Parquet."
# Any other feature may change what the files mean.
_KNOWN_FEATURES = "columnMapping|deletionVectors|timestampNtz|typeWidening|v2Checkpoint|vacuumProtocolCheck|variantType"


class LiveFile(NamedTuple):
    partitions: Fields  # with no text for a null
    columns: frozenset[str]  # the table's: a file can have more, such as the ids that track its rows
    deleted: bytes  # a bit for each row, or nothing

    def applied_to(self, file: Input) -> Input:
        fields = tuple((name, text) for name, text in dict([*file.fields, *self.partitions]).items() if text)
        return file._replace(fields=fields, detail=self, basis=hash_values(sorted(self.columns), self.deleted))

    def are_live(self, rows: Array) -> Array:
        """`rows` follow one another."""
        first = int(rows[0])
        bits = np.frombuffer(self.deleted[first // 8 : int(rows[-1]) // 8 + 1], np.uint8)
        return np.unpackbits(bits, count=first % 8 + len(rows))[first % 8 :] == 0


def read_log(table: str, place: str) -> dict[str, LiveFile]:
    """By path."""
    try:
        import deltalake
    except ImportError as error:
        raise missing_extra(f"The Delta table {place}", "delta", error) from None
    # From a copy, since the library has its own ways to stores and credentials, and misreads a path with % in it.
    with temporary_folder() as copy:
        _copy(table, copy, _log_files(table))
        try:
            return dict(_live_files(deltalake.DeltaTable(copy), table, copy, place))
        except (deltalake.exceptions.DeltaError, OSError, ValueError) as error:
            if getattr(error, "errno", None):
                raise  # the store's fault, not the log's
            cause = str(error).replace(copy, place).strip()
            raise DataError(f"{place}: its Delta log cannot be read ({cause}). Copy the table again.") from None


def _live_files(log: Any, table: str, copy: str, place: str) -> Iterator[tuple[str, LiveFile]]:
    features, schema = log.protocol().reader_features or [], json.loads(log.schema().to_json())
    for feature in (one for one in features if not re.match(_KNOWN_FEATURES, one)):
        raise DataError(f"{place} is a Delta table with the feature {feature}, which is not read. {_EXPORT}")
    if _is_mapped(schema):
        raise DataError(f"{place} is a Delta table with column mapping: its files have other names for them. {_EXPORT}")
    deleted, columns = {}, frozenset(field["name"] for field in schema["fields"])
    if "deletionVectors" in features:
        _copy(table, copy, [path for path in storage.walk(table, lambda _: True) if "/deletion_vector_" in path])
        for batch in map(pa.record_batch, log.deletion_vectors()):
            for uri, is_kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                name = urllib.parse.unquote(uri).partition(posixpath.basename(copy) + "/")[2]
                deleted[name] = np.packbits(~is_kept.values.to_numpy(zero_copy_only=False)).tobytes()
    added = pa.table(log.get_add_actions(flatten=True))
    values = {name: added[f"partition.{name}"].to_pylist() for name in log.metadata().partition_columns if len(added)}
    for number, name in enumerate(map(urllib.parse.unquote, added["path"].to_pylist())):
        partitions = tuple((column, _text_of(own[number])) for column, own in values.items())
        path = name if re.match(r"/|\w+:/", name) else f"{table}/{name}"
        yield path, LiveFile(partitions, columns, deleted.pop(name, b""))
    if deleted:
        raise DataError(f"{place} is a Delta table with deleted rows in files that lie outside it. {_EXPORT}")


def _log_files(table: str) -> Iterator[str]:
    """Without the commits that the last checkpoint stands for."""
    pointer = f"{table}/_delta_log/_last_checkpoint"
    last = re.search(rb'"version"\s*:\s*(\d+)', storage.read(pointer)) if storage.is_file(pointer) else None
    for path in storage.walk(f"{table}/_delta_log", lambda _: True):
        version = re.match("[0-9]{20}", posixpath.basename(path))
        if not (last and version and int(version[0]) < int(last[1])):
            yield path


def _copy(table: str, copy: str, paths: Iterable[str]) -> None:
    for path in paths:
        storage.write(copy + path.removeprefix(table), storage.read(path))


def _is_mapped(node: Any) -> bool:
    """Whether any field of a schema, at any depth, is stored under another name."""
    if isinstance(node, list):
        return any(map(_is_mapped, node))
    if not isinstance(node, dict):
        return False
    physical = node.get("metadata", {}).get("delta.columnMapping.physicalName", node.get("name"))
    return physical != node.get("name") or _is_mapped([node[key] for key in node if key != "metadata"])


def _text_of(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
