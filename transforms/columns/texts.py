"""A column's scalars as text, which is how records are chosen, split and linked to files by value."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column
from shardwright.transforms.columns.batch import CARRIED, NOTHING, OBJECTS, Batch
from shardwright.transforms.columns.text import spell
from shardwright.transforms.sources.listing import natural_order

_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")  # as pandas writes a column of ids once one is missing


class Texts(NamedTuple):
    distinct: list[str]
    codes: Array  # for each record a position in `distinct`, or -1 if it has no single value

    def each(self, results: list[Any], missing: Any) -> Array:
        """For each record the result of its text."""
        return np.array([*results, missing])[self.codes]

    def of(self, position: int) -> str | None:
        return self.distinct[code] if (code := self.codes[position]) >= 0 else None


def texts_of(batch: Batch, name: str) -> Texts:
    """7, 7.0 and "7" are one text. For a record that `preprocess` made, the value of its original counts first."""
    distinct: list[str] = []
    codes = np.full(len(batch), -1)
    for part in [*batch.columns.get(name, []), *batch.columns.get(CARRIED + name, [])]:
        if part.dtype not in (NOTHING, OBJECTS):
            single = part.where(part.counts == 1)
            own, indices = distinct_texts(single)
            codes[single.rows] = indices + len(distinct)
            distinct += own
    return Texts(distinct, codes)


def distinct_texts(column: Column) -> tuple[list[str], Array]:
    """The texts of a column's values, and for each value a position among them."""
    if isinstance(column.values, np.ndarray):
        numbers, indices = np.unique(column.values, return_inverse=True)
        is_narrow = "float" in column.dtype and column.dtype != "float64"  # whose 0.1 is not float64's
        return [spell(float(str(n))) for n in numbers] if is_narrow else list(map(spell, numbers.tolist())), indices
    coded = column.values.dictionary_encode()
    texts = (text.decode(errors="backslashreplace") for text in coded.dictionary.to_pylist())
    return [match[1] if (match := _WHOLE_FLOAT.fullmatch(t)) else t for t in texts], coded.indices.to_numpy()


def by_value(text: str) -> tuple[int, float, Any]:
    """A sort key: numbers by size, and other texts, such as dates that start with the year, in natural order."""
    try:
        number = float(text) if "_" not in text else math.nan
    except ValueError:
        number = math.nan
    return (1, 0.0, natural_order(text)) if math.isnan(number) else (0, number, natural_order(text))


def newest(texts: Any, count: int) -> list[str]:
    """The highest `count` distinct texts, in rising order."""
    return sorted(set(texts), key=by_value)[-count:]
