"""Decodes the values of the records that fit their form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import DTYPES, DTYPES_BY_CODE, Array
from shardwright.records.foreign.fitting import Fitting
from shardwright.records.foreign.table import BYTES, FLOATS, INTEGERS
from shardwright.records.foreign.tensors import Tensors, values_of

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


def _of_tensors(fitting: Fitting, tensors: Tensors, chosen: Array, code: int) -> Any:
    dtype = DTYPES_BY_CODE[code]
    if tensors.is_plain[chosen].all():
        return _viewed(fitting.lists.wire.gather(tensors.starts[chosen], tensors.ends[chosen])[0], dtype.name)
    values = np.concatenate([values_of(fitting.lists.first_string(at)) for at in np.flatnonzero(chosen).tolist()])
    return pa.array(values, pa.large_binary()) if dtype.is_text else values


def _viewed(content: Array, dtype: str) -> Array:
    return content != 0 if dtype == "bool" else content.view(DTYPES[dtype].numpy)
