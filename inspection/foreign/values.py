"""Decodes the values of the records that fit their form."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.inspection.foreign.fitting import Dimensions, Fitting
from shardwright.inspection.foreign.forms import Form
from shardwright.inspection.wire.table import BYTES, FLOATS, INTEGERS, join_messages, read_table
from shardwright.inspection.wire.tensors import Tensors, values_of
from shardwright.records.dtypes import DTYPES, DTYPES_BY_CODE, Array

KIND_DTYPES = {BYTES: "bytes", FLOATS: "float32", INTEGERS: "int64"}


def decode(fitting: Fitting, chosen: Array) -> Iterator[tuple[str, Array, Any]]:
    """For each dtype among the chosen entries: which of them have it, and their values end to end.

    Text is an Arrow array. Raw bytes of no known dtype are read as the one that they look like.
    """
    form, lists = fitting.form, fitting.lists
    if fitting.tensors:
        for code in np.unique(fitting.tensors.codes[chosen]).tolist():
            own = chosen & (fitting.tensors.codes == code)
            yield DTYPES_BY_CODE[code].name, own, _of_tensors(fitting, fitting.tensors, own, code)
    elif form.encoding == "raw":
        dtype = str(form.dtype or form.guess)
        yield dtype, chosen, _viewed(lists.take(chosen).packed(), dtype)
    else:
        for kind in np.flatnonzero(np.bincount(lists.kinds[chosen])).tolist():
            own = chosen & (lists.kinds == kind)
            yield KIND_DTYPES[kind], own, lists.take(own).strings() if kind == BYTES else lists.take(own).numbers()


def decode_messages(messages: list[bytes], forms: dict[str, Form]) -> list[dict[str, Array]]:
    """The values of each that fit their forms. A feature list gives its steps' values end to end."""
    table, records = read_table(*join_messages(messages)), [dict[str, Array]() for _ in messages]
    for key in (key for key in forms if key in table.features):
        fitting = Fitting(forms[key], table.features[key], table, Dimensions(table))
        lists, steps = fitting.lists, defaultdict[int, list[Array]](list)
        counts = fitting.tensors.counts if fitting.tensors else lists.counts
        for dtype, chosen, values in decode(fitting, fitting.is_decodable):
            flat = values if isinstance(values, np.ndarray) else np.array(values.to_pylist(), object)
            own = (lists.sizes // DTYPES[dtype].itemsize if forms[key].encoding == "raw" else counts)[chosen]
            parts = np.split(flat, np.cumsum(own, dtype=np.int64))
            for entry, part in zip(np.flatnonzero(chosen), parts, strict=False):
                shape = fitting.shape_of(int(entry)) if forms[key].has_shape else [] if forms[key].is_single else [-1]
                steps[lists.rows[entry]].append(part.reshape(shape if math.prod(shape) == part.size else -1))
        for row, parts in steps.items():
            records[row][key] = np.concatenate(parts, axis=None) if lists.steps else parts[0]
    return records


def _of_tensors(fitting: Fitting, tensors: Tensors, chosen: Array, code: int) -> Any:
    dtype = DTYPES_BY_CODE[code]
    if tensors.is_plain[chosen].all():
        return _viewed(fitting.lists.wire.gather(tensors.starts[chosen], tensors.ends[chosen])[0], dtype.name)
    values = np.concatenate([values_of(fitting.lists.first_string(at)) for at in np.flatnonzero(chosen).tolist()])
    return pa.array(values, pa.large_binary()) if dtype.is_text else values


def _viewed(content: Array, dtype: str) -> Array:
    return content != 0 if dtype == "bool" else content.view(DTYPES[dtype].numpy)
