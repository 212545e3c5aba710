"""What has been seen of one column. Observations merge to the same result in any order."""

from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column, bounds_of, content_of
from shardwright.transforms.columns import text, uneven
from shardwright.transforms.columns.batch import CELL, NOTHING, OBJECTS, Batch
from shardwright.transforms.columns.from_objects import is_exact_float

# Digits that are a code, not a quantity: with a leading zero, or a telephone number.
_CODE = r"^\s*([+-]?0\d|\+\d{7,}\s*$)"
_INTEGER = r"^\s*[+-]?\d+\s*$"
_FLOAT = r"(?i)^\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)\s*$"
_SIGN = r"\xc2[\xa0-\xbf]|\xe2[\x80\x82\x88][\x80-\xbf]"  # in UTF-8: currencies, dashes and spaces
_NUMERAL = rf"^([\s(+$-]|{_SIGN})*\d[\d.,\s\x80-\xff]*[-)%]?( [a-zA-Z/]{{1,4}})?\s*$"  # however it is dressed
_DATE = r"^\s*\d+\.\d{1,2}\.\d"
_LONGEST_NO_VALUE, _SAMPLE = 8, 64
_TRUTH = r"(?i)^\s*(true|false)\s*$"


@dataclass
class Observation:
    dtypes: dict[str, str] = field(default_factory=dict)  # each with a place where it occurs
    empty_dtypes: set[str] = field(default_factory=set)  # of values without elements, which decide only if alone
    is_typed: bool = False  # False while all values were cells of a table, which a string always holds
    has_negative: bool = False
    has_inexact_integer: bool = False  # one that float64 would round
    has_huge: bool = False  # an integer past int64
    holds_objects: bool = False
    is_flat: bool = False  # a scalar may stand for a list of one
    cells: int = 0
    words: int = 0  # the cells that are neither numbers nor truth values
    texts: int = 0  # in a sample of the scalars that are text
    numerals: int = 0  # of those
    uneven: str = ""  # a place where its rows differ in length
    ranks: set[int] = field(default_factory=set)
    least_rank: int = 0  # an empty list may stand for an array of any higher rank
    sizes: list[set[int | None]] = field(default_factory=list)  # by axis; at most two, which is enough to vary

    @staticmethod
    def from_header(dtype: str, shape: tuple[int | None, ...], place: str) -> "Observation":
        dtypes = {} if dtype == NOTHING else {dtype: place}
        return Observation(dtypes, is_typed=True, ranks={len(shape)}, sizes=[{size} for size in shape])

    def merge(self, other: "Observation") -> None:
        for dtype, place in other.dtypes.items():
            self.dtypes[dtype] = min(self.dtypes.get(dtype, place), place, key=lambda where: (len(where), where))
        self.empty_dtypes |= other.empty_dtypes
        self.is_typed |= other.is_typed
        self.has_negative |= other.has_negative
        self.has_inexact_integer |= other.has_inexact_integer
        self.has_huge |= other.has_huge
        self.holds_objects |= other.holds_objects
        self.is_flat |= other.is_flat
        self.cells += other.cells
        self.words += other.words
        self.texts += other.texts
        self.numerals += other.numerals
        self.uneven = min(filter(None, (self.uneven, other.uneven)), default="")
        self.ranks |= other.ranks
        self.least_rank = max(self.least_rank, other.least_rank)
        pairs = zip_longest(self.sizes, other.sizes, fillvalue=set[int | None]())
        self.sizes = [both if len(both := ours | theirs) < 2 else {None} for ours, theirs in pairs]


def observe_batch(batch: Batch) -> dict[str, Observation]:
    observations = {}
    for name, parts in batch.columns.items():
        if uneven.is_hidden(name):
            continue
        observations[name] = Observation()
        for part in parts:
            if len(part.rows):
                observations[name].merge(observe_column(part, batch))
                observations[name].is_flat = name in batch.flat
    for name in uneven.uneven_names(batch):
        rank = 1 + len(uneven.lengths_of(batch, name))
        for part in (part for part in batch.columns[uneven.flat_name(name)] if len(part.rows)):
            seen = replace(observe_column(part, batch), ranks=set(), least_rank=rank, sizes=[{None}] * rank)
            observations.setdefault(name, Observation()).merge(replace(seen, uneven=batch.place(part.rows[0])))
    return observations


def observe_column(column: Column, batch: Batch) -> Observation:
    seen = Observation()
    if column.dtype == CELL:
        _observe_cells(column, batch, seen)
    elif column.dtype == OBJECTS:
        seen.holds_objects = True
    elif column.dtype != NOTHING and len(column.values):
        seen.dtypes[column.dtype] = batch.place(column.rows[np.argmax(column.counts > 0)])
        seen.is_typed = True
        if column.dtype.startswith(("int", "uint")):
            observe_integers(column.values, seen)
    elif column.dtype != NOTHING:
        seen.empty_dtypes.add(column.dtype)

    if seen.dtypes.keys() >= {"string"} and not column.ranks.any():
        some = column.values[:_SAMPLE]
        is_any = np.ones(len(some), bool)
        are_numerals = _matches(some, _NUMERAL, is_any) & ~_matches(some, _DATE, is_any)
        has_codes = _matches(some, _CODE, is_any).any()
        seen.texts, seen.numerals = len(some), 0 if has_codes else int(are_numerals.sum())

    last_sizes = np.hstack([np.ones((len(column.rows), 1), np.int64), column.shapes])
    is_open = last_sizes[np.arange(len(column.rows)), column.ranks] == 0
    seen.ranks = set(np.flatnonzero(np.bincount(column.ranks[~is_open])).tolist())
    seen.least_rank = int(column.ranks[is_open].max(initial=0))
    for axis in range(int(column.ranks.max())):
        sizes = column.shapes[column.ranks > axis, axis]
        seen.sizes.append({int(sizes[0])} if sizes.min() == sizes.max() else {None})
    return seen


def observe_integers(values: Array, seen: Observation) -> None:
    low, high = int(values.min()), int(values.max())
    seen.has_negative |= low < 0
    seen.has_huge |= high >= 2**63
    if max(-low, high) > 2**53:
        seen.has_inexact_integer |= not all(map(is_exact_float, values.tolist()))


def _observe_cells(column: Column, batch: Batch, seen: Observation) -> None:
    cells = column.values
    seen.cells = len(cells)

    def note(dtype: str, where: Array) -> None:
        if where.any():
            seen.dtypes.setdefault(dtype, batch.place(column.rows[np.argmax(where)]))

    content, starts = np.append(content_of(cells), np.uint8(0)), bounds_of(cells)[:-1]
    first, second, third = (content.take(starts + at, mode="clip") for at in range(3))
    # A regular expression is slow, so it sees only the cells whose first bytes leave it a chance.
    may_be_code = (first <= ord(" ")) | (first == ord("+")) | ((first == ord("0")) & _is_digit(second))
    is_code = _matches(cells, _CODE, may_be_code | ((first == ord("-")) & (second == ord("0")) & _is_digit(third)))
    if not is_code.any():
        if (integers := text.parse_quickly(cells, "int64")) is not None:
            note("int64", ~is_code)
            observe_integers(integers, seen)
            return
        floats = text.parse_quickly(cells, "float64")
        if floats is not None and not (np.abs(floats) >= 2**53).any() and (floats != np.trunc(floats)).any():
            note("float64", ~is_code)
            return

    may_be_value = ~is_code & ((first <= ord("9")) | np.isin(first | 0x20, list(b"fint")))
    is_integer = _matches(cells, _INTEGER, may_be_value)
    is_float = _matches(cells, _FLOAT, may_be_value & ~is_integer)
    is_truth = _matches(cells, _TRUTH, may_be_value & ~is_integer & ~is_float)
    is_word = ~(is_integer | is_float | is_truth)
    is_short = np.diff(bounds_of(cells)) <= _LONGEST_NO_VALUE
    is_word[is_word & is_short] = ~text.find_no_values(cells.filter(is_word & is_short))
    seen.words = int(is_word.sum())
    note("bool", is_truth)
    for dtype, where in (("int64", is_integer), ("uint64", is_integer), ("float64", is_float)):
        if where.any():
            values, is_unfit = text.parse_numbers(cells.filter(where), dtype)
            fitting = where.copy()
            fitting[where] = ~is_unfit
            note(dtype, fitting)
            if dtype != "float64" and fitting.any():
                observe_integers(values[~is_unfit], seen)
            where &= ~fitting
    note("string", is_word | is_integer | is_float)


def _matches(cells: pa.Array, pattern: str, among: Array) -> Array:
    matches = among.copy()
    if among.any():
        matches[among] = pc.match_substring_regex(cells.filter(among), pattern).to_numpy(zero_copy_only=False)
    return matches


def _is_digit(characters: Array) -> Array:
    return (characters >= ord("0")) & (characters <= ord("9"))
