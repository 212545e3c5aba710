"""Holds each record of a table to the schema, and says what is wrong with those that do not fit."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from shardwright.inspection.validation.mismatches import describe_tensor, explain_bytes, explain_count
from shardwright.inspection.wire.fields import as_shapes, products_of
from shardwright.inspection.wire.table import BYTES, EMPTY, EXAMPLE, INTEGERS, KINDS, Lists, Table
from shardwright.inspection.wire.tensors import as_tensor, read_tensors
from shardwright.records.dtypes import Array
from shardwright.records.errors import counted
from shardwright.records.reading.problems import CRC_MISMATCH, KEPT_A_SHARD, Finding
from shardwright.records.schema import MAX_RANK, Feature, Schema, format_shape

_ABSENT = -1  # in place of a kind
_Explain = Callable[[int], str]


class RecordChecks:
    """Arrays have an entry for each record. Of a feature, only a record's first fault counts."""

    def __init__(self, table: Table, is_intact: Array, schema: Schema) -> None:
        self.table, self.is_sound = table, np.ones(len(table), bool)
        self.findings = defaultdict[int, list[Finding]](list)  # by position in the table
        self.found: dict[str, tuple[Lists, Array]] = {}  # by feature: the lists and shapes of the records that have it
        self.note(None, ~is_intact, lambda _: CRC_MISMATCH)
        is_other = is_intact & (table.messages != EXAMPLE) & (table.messages != EMPTY)
        self.note(None, is_other, lambda _: "the record does not parse as a tf.train.Example.")
        is_example, known = self.is_sound.copy(), set(schema.dimensions)
        for name, feature in schema.features.items():
            known.update(keys := [key for key in (feature.keys.values, feature.keys.shape) if key])
            self._name, self._is_left = name, is_example.copy()
            if feature.optional:
                self._is_left &= table.marks(np.concatenate([table.context(key).rows for key in keys]))
            self._check_feature(name, feature)
        for key in sorted(table.features.keys() - known):
            message = f"the record has a key {key!r} that the schema does not."
            self.note(key, is_example & table.marks(table.context(key).rows), lambda _: message)  # noqa: B023

    def note(self, feature: str | None, is_faulty: Array, explain: _Explain, rows: Array | None = None) -> None:
        """`explain` is called at once, with positions in `is_faulty`. For boxes, `rows` gives their records."""
        faulty = np.flatnonzero(is_faulty)
        rows = faulty if rows is None else rows[faulty]
        self.is_sound[rows] = False
        for at, row in zip(faulty[:KEPT_A_SHARD].tolist(), rows.tolist(), strict=False):
            self.findings[row].append((feature, explain(at)))

    def _refuse(self, is_faulty: Array, explain: _Explain) -> None:
        if (is_faulty := is_faulty & self._is_left).any():
            self._is_left &= ~is_faulty
            self.note(self._name, is_faulty, explain)

    def _lists(self, key: str, kind: int) -> Lists:
        kinds = self.table.by_record(stored := self.table.context(key), stored.kinds, _ABSENT)
        self._refuse(kinds == _ABSENT, lambda _: f"{key} is missing.")
        names, needs = ("a feature of no kind", *KINDS[1:]), f"the schema needs {KINDS[kind]}"
        self._refuse(kinds != kind, lambda at: f"{key} is stored as {names[kinds[at]]}; {needs}.")
        return self.table.aligned(key, kind)

    def _integers(self, key: str, at: int) -> list[int]:
        return self.table.aligned(key, INTEGERS).take(slice(at, at + 1)).numbers().tolist()

    def _shape(self, feature: Feature, at: int) -> list[int]:
        return self._integers(feature.keys.shape, at) if feature.keys.shape else []

    def _has_shape(self, feature: Feature, at: int) -> str:
        return f"{self._name} has the shape {self._shape(feature, at)}"

    def _check_feature(self, name: str, feature: Feature) -> None:
        shapes, ranks = self._check_shapes(feature)
        lists = self._check_values(name, feature, shapes, ranks)
        for axis, dimension in feature.named_axes:
            self._check_dimension(feature, dimension, shapes[:, axis])
        inner, counts = name, products_of(shapes)
        for key in reversed(feature.row_lengths):
            inner, counts = key, self._check_row_lengths(key, inner, counts)
        self.found[name] = lists.take(self._is_left), shapes if self._is_left.all() else shapes[self._is_left]

    def _check_shapes(self, feature: Feature) -> tuple[Array, Array]:
        if feature.keys.shape is None:
            return np.ones((len(self.table), 0), np.int64), np.zeros(len(self.table), np.int64)
        lists, wanted = self._lists(feature.keys.shape, INTEGERS), () if feature.shape == "any" else feature.shape
        fits = lists.counts <= MAX_RANK if feature.shape == "any" else lists.counts == len(wanted)
        ranks = np.where(fits, lists.counts, 0)
        shapes = as_shapes(lists.take(fits).numbers(), ranks, len(wanted))
        if shapes.min(initial=0) < 0:
            self._refuse(
                shapes.min(axis=1) < 0, lambda at: f"{self._has_shape(feature, at)}, in which a size is negative."
            )
        for axis, size in enumerate(wanted):
            if isinstance(size, int):
                fits &= shapes[:, axis] == size
        self._refuse(
            ~fits, lambda at: f"{self._has_shape(feature, at)}, but the schema says {format_shape(feature.shape)}."
        )
        return shapes, ranks

    def _check_values(self, name: str, feature: Feature, shapes: Array, ranks: Array) -> Lists:
        facts, encoding, needed = feature.type, feature.encoding, products_of(shapes)
        lists = self._lists(feature.keys.values, KINDS.index(facts.list_kind) if encoding == "list" else BYTES)
        counts = lists.counts
        if encoding != "list":
            message = f"byte strings, but encoding {encoding} stores one."
            self._refuse(lists.counts != 1, lambda at: f"{name} has {lists.counts[at]} {message}")
        if encoding == "tensor":
            counts = self._check_tensors(name, feature, lists, shapes, ranks)
        elif encoding == "raw" and not facts.is_text:
            counts = lists.sizes / facts.itemsize

        def explain(at: int) -> str:
            if encoding == "list" or facts.is_text:
                return explain_count(name, int(counts[at]), self._shape(feature, at))
            content = lists.first_string(at) if encoding == "raw" else as_tensor(lists.first_string(at)).tensor_content
            return explain_bytes(name, content, self._shape(feature, at), facts.itemsize, feature.dtype)

        self._refuse(counts != needed, explain)
        return lists

    def _check_tensors(self, name: str, feature: Feature, lists: Lists, shapes: Array, ranks: Array) -> Array:
        """Returns how many values each holds."""

        def explain(at: int) -> str:
            if (tensor := as_tensor(lists.first_string(at))) is None:
                return f"{name} has {counted(lists.sizes[at], 'byte')} that do not parse as a TensorProto."
            found, said = describe_tensor(tensor), f"{feature.dtype} {self._shape(feature, at)}"
            return f"{name} is a TensorProto of {found}, but the schema and the stored shape say {said}."

        tensors = read_tensors(lists)
        width = min(shapes.shape[1], tensors.shapes.shape[1])
        differs = (tensors.ranks != ranks) | (tensors.shapes[:, :width] != shapes[:, :width]).any(axis=1)
        self._refuse(differs | (tensors.codes != feature.type.tensor_code), explain)
        return tensors.held

    def _check_dimension(self, feature: Feature, dimension: str, sizes: Array) -> None:
        def explain(at: int) -> str:
            found = stored[0] if len(stored := self._integers(dimension, at)) == 1 else stored
            return f"{self._has_shape(feature, at)}, so {dimension} is {sizes[at]}, but {found} is stored."

        self._lists(dimension, INTEGERS)
        self._refuse(self.table.scalars(dimension) != sizes, explain)

    def _check_row_lengths(self, key: str, inner: str, counts: Array) -> Array:
        """They must add up to the count of `inner`. Returns their own count."""
        lists = self._lists(key, INTEGERS)
        lengths, rows = lists.numbers(), np.repeat(lists.rows, lists.counts)
        is_negative = self.table.marks(rows[lengths < 0])
        self._refuse(is_negative, lambda at: f"{key} has the negative length {min(self._integers(key, at))}.")

        def explain(at: int) -> str:
            total = sum(self._integers(key, at))
            return f"{inner} has {counted(int(counts[at]), 'value')}, but {key} adds up to {total:,}."

        self._refuse(np.bincount(rows, lengths, len(lists)) != counts, explain)  # as floats, which cannot wrap around
        return lists.counts
