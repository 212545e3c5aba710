"""Hashes of what records hold. Changing any of this makes the identities of published records unknown."""

import functools
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from shardwright.builder.read.hashing import hash_content
from shardwright.builder.shuffle.keys import seeded
from shardwright.records.dtypes import DTYPES, Array
from shardwright.records.encoding.column import Column, binary_array, bounds_of
from shardwright.records.manifest import Manifest
from shardwright.records.names import encodable
from shardwright.records.schema import Schema
from shardwright.records.types import Class

IMAGE_NAMES = ("image/filename", "image/source_id", "image/original_id")
_IMAGE_ITSELF = ("image/encoded", "image", "image/filename")
_LONG_BYTES = 32
_WORDS = r"[A-Za-z]{2}|[^ -~]"  # which a short text needs to count as content, so that dates and numbers do not
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{0,30})?([eE][-+]?[0-9]{1,3})?")
_FEW_VALUES = 1 << 16
_WORTH_A_VIEW = 1 << 13  # bytes; a shorter string is copied sooner


class Stored(NamedTuple):
    """How a version stores one of the input's columns."""

    feature: str
    dtype: str  # in which its values are hashed
    is_scalar: bool
    classes: dict[str, int] | None = None  # whose names are hashed, since their ids depend on the other records


Columns = dict[str, Stored]  # by the input's name for each


def stored_columns(schema: Schema, config: Mapping[str, Any], classes: Mapping[str, dict[str, int]]) -> Columns:
    columns: Columns = {}
    for name, feature in schema.features.items():
        spec = (config.get("features") or {}).get(name) or {}
        has_names = spec.get("classes") or isinstance(feature.meaning, Class)
        ids, column = classes.get(name) if has_names and not feature.type.is_text else None, spec.get("from", name)
        dtype = "bytes" if ids is not None or feature.type.is_text else feature.dtype
        columns[f"{column} as {name}" if column in columns else column] = Stored(name, dtype, feature.is_scalar, ids)
    return columns


def published_columns(previous: Manifest) -> Columns:
    columns = stored_columns(previous.record_schema, previous.config, previous.classes)
    return {name: one for name, one in columns.items() if previous.summaries[one.feature].present}


def in_common(ours: Columns, theirs: Columns, *, has_images: bool) -> tuple[Columns, Columns]:
    """The columns that two versions can be compared by, each in the narrower of its two dtypes."""
    dtypes = {
        name: theirs[name].dtype if _holds(one.dtype, theirs[name].dtype) else one.dtype
        for name, one in ours.items()
        if name in theirs and one.is_scalar == theirs[name].is_scalar
        if (one.dtype == "bytes") == (theirs[name].dtype == "bytes")
    }
    names = [name for name in _IMAGE_ITSELF if name in dtypes][:1] if has_images else list(dtypes)
    first, second = ({name: own[name]._replace(dtype=dtypes[name]) for name in names} for own in (ours, theirs))
    return first, second


def _holds(wide: str, narrow: str) -> bool:
    return wide == narrow or np.can_cast(DTYPES[narrow].numpy, DTYPES[wide].numpy)


class Contents:
    """The hashes of one batch, from its columns as they are stored. A missing value adds nothing to a hash."""

    def __init__(self, columns: Mapping[str, Column], size: int) -> None:
        self._columns, self._size = columns, size
        self._hashes: dict[tuple[str, str], Array] = {}

    def of(self, columns: Columns) -> Array:
        total = np.zeros(self._size, np.uint64)
        for name, stored in columns.items():
            total[self._rows(stored)] += self._of_column(name, stored)
        return total

    def of_images(self, columns: Columns, identities: Array) -> Array:
        """A copy under another name is the same record."""
        return identities + self.of({name: one for name, one in columns.items() if name not in IMAGE_NAMES})

    def largest(self, columns: Columns, but: Container[str] = ()) -> tuple[Array, Array]:
        """The hash of each record's largest text or array. And twice that feature's position, plus 1 if it is long."""
        hashes, sizes = np.zeros(self._size, np.uint64), np.zeros(self._size, np.int64)
        features = np.full(self._size, -1, np.int32)
        for position, (name, stored) in enumerate(columns.items()):
            if name not in but and stored.classes is None and (stored.dtype == "bytes" or not stored.is_scalar):
                column = self._columns[stored.feature]
                is_text = stored.dtype == "bytes"
                own = np.diff(bounds_of(column.values)[column.offsets] if is_text else column.offsets)
                own *= 1 if is_text else column.values.itemsize
                if is_text and stored.is_scalar and len(short := np.flatnonzero(own < _LONG_BYTES)):
                    has_words = pc.match_substring_regex(column.values.take(short), _WORDS)
                    own[short[~has_words.to_numpy(zero_copy_only=False)]] = 0
                rows = column.rows[wins := own > sizes[column.rows]]
                hashes[rows], sizes[rows] = self._of_column(name, stored)[wins], own[wins]
                features[rows] = 2 * position + (own[wins] >= _LONG_BYTES)
        return hashes, features

    def _rows(self, stored: Stored) -> Array | slice:
        rows = self._columns[stored.feature].rows
        return slice(None) if len(rows) == self._size else rows

    def _of_column(self, name: str, stored: Stored) -> Array:
        if (name, stored.dtype) not in self._hashes:
            hashes = _hash_column(self._columns[stored.feature], stored)
            self._hashes[name, stored.dtype] = seeded(hashes, encodable(name))
        return self._hashes[name, stored.dtype]


def _hash_column(column: Column, stored: Stored) -> Array:
    if stored.classes is not None:
        names = pa.array([encodable(name).encode() for name in stored.classes], pa.large_binary())
        positions = pc.index_in(column.values.astype(np.int64), pa.array(stored.classes.values(), pa.int64()))
        column = replace(column, values=names.take(positions).fill_null(b""))
    if stored.dtype == "bytes":
        values = _hash_strings(column.values)
    else:
        with np.errstate(all="ignore"):
            values = column.values.astype(DTYPES[stored.dtype].numpy, copy=False)
    if stored.is_scalar and values.dtype.kind != "c":
        return _by_value(values)
    hashes = _hash_strings(binary_array(values, column.offsets * values.itemsize)) + column.ranks.astype(np.uint64)
    for axis, sizes in enumerate(column.shapes.T[1:]):  # the first follows from these
        hashes += (sizes - 1).astype(np.uint64) * np.uint64(xxh3_64_intdigest(b"%d" % axis) | 1)
    return hashes


def _hash_strings(strings: pa.Array) -> Array:
    each = (
        (one.as_buffer() for one in strings) if strings.nbytes > _WORTH_A_VIEW * len(strings) else strings.to_pylist()
    )
    return np.fromiter(map(xxh3_64_intdigest, each), np.uint64, len(strings))


def _by_value(numbers: Array) -> Array:
    """The same for 7 and 7.0, of any width."""
    if numbers.dtype.kind in "biu":
        return numbers.astype(np.uint64)
    with np.errstate(invalid="ignore"):
        floats = numbers.astype(np.float64)
        whole = floats.astype(np.int64)
    others = seeded(np.where(np.isnan(floats), np.nan, floats).view(np.uint64), "fraction")
    return np.where(whole == floats, whole.view(np.uint64), others)


def hash_fields(record: Mapping[str, Any], prefix: str = "") -> dict[str, int]:
    """Of a record as `preprocess` gets it, by column. They do not depend on the format that it was read from."""
    hashes: dict[str, int] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            hashes |= hash_fields(value, f"{prefix}{key}/")
        elif value is not None:
            name = encodable(f"{prefix}{key}")
            hashes[name] = hash_content({name: _plain(value)})
    return hashes


@functools.singledispatch
def _plain(value: Any) -> Any:
    return value


@_plain.register(float)
@_plain.register(np.number)
def _plain_number(value: Any) -> Any:
    number = value.item() if isinstance(value, np.generic) else value
    return int(number) if isinstance(number, float) and number.is_integer() else number


@_plain.register(str)
def _plain_text(value: str) -> Any:
    """One cell of text makes text of a CSV's whole column."""
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-+").isdigit() else _plain_number(float(value))
    return value


@_plain.register(list)
@_plain.register(np.ndarray)
def _plain_array(value: Any) -> Any:
    try:
        array = np.asarray(value)
    except (ValueError, OverflowError):  # rows of several lengths
        return value
    if array.dtype.kind not in "biuf":
        return np.ascontiguousarray(value) if isinstance(value, np.ndarray) and value.ndim else value
    return np.array(array, np.float64 if array.size <= _FEW_VALUES else None, order="C")


@_plain.register(set)
@_plain.register(frozenset)
def _plain_set(value: Any) -> Any:
    return sorted(map(ascii, value))
