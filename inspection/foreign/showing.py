"""The first records of some files, cut down to what a person can read."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.describing import Description
from shardwright.inspection.foreign.examining import first_messages
from shardwright.inspection.foreign.files import Files
from shardwright.inspection.foreign.fitting import Dimensions, Fitting
from shardwright.inspection.foreign.forms import Form
from shardwright.inspection.foreign.values import decode
from shardwright.inspection.wire.table import KINDS, OTHER, Table, join_messages, read_table

_VALUES, _CHARACTERS, _STEPS = 8, 80, 4
_MOST_DECODED = 1 << 28  # a TensorProto can stand for any number of values


def show_records(files: Files, features: dict[str, Description], count: int) -> list[dict[str, Any]]:
    """Each has its `file`, `record`, `offset` and `bytes`, and either `features` or the `start` of its message."""
    each = (one for path in files.paths for one in _records_of(path, files.name_of(path), features, count))
    return list(itertools.islice(each, count))


def _records_of(path: str, name: str, features: dict[str, Description], count: int) -> Iterator[dict[str, Any]]:
    for number, offset, message in first_messages(path, count, 1 << 62):
        record = {"file": name, "record": number, "offset": offset, "bytes": len(message)}
        table = read_table(*join_messages([message]))
        if table.messages[0] == OTHER:
            yield record | {"start": ascii(message[: 2 * _CHARACTERS])}
        else:
            forms = (features[key].form if key in features else Form(key) for key in sorted(table.features))
            yield record | {"features": {form.key: _show(form, table) for form in forms}}


def _show(form: Form, table: Table) -> dict[str, Any]:
    lists = table.features[form.key]
    steps = [_show_entry(form, table, entry) for entry in range(min(len(lists), _STEPS))]
    return {"steps": len(lists), "first_steps": steps} if lists.steps else steps[0]


def _show_entry(form: Form, table: Table, entry: int) -> dict[str, Any]:
    """One that does not fit its form is shown as it is stored."""
    lists = table.features[form.key].take(np.array([entry]))
    for tried in (form, Form(form.key)):
        fitting = Fitting(tried, lists, table, Dimensions(table))
        is_modest = not fitting.tensors or fitting.tensors.counts.sum() <= _MOST_DECODED
        for dtype, _, values in decode(fitting, fitting.fits) if fitting.fits.any() and is_modest else ():
            first = list(map(_plain, values[:_VALUES].tolist()))
            return {"dtype": dtype, "shape": fitting.shape_of(0), "count": len(values), "values": first}
    return {"dtype": KINDS[0], "shape": [0], "count": 0, "values": []}


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, bytes):
        if (content := contents.sniff(value)) in (contents.TEXT, contents.NOTHING):
            return text[:_CHARACTERS] + "..." if len(text := value.decode()) > _CHARACTERS else text
        return {"content": content, "bytes": len(value), "start": value[:_VALUES].hex()}
    if isinstance(value, int):
        return value
    return float(f"{value:.7g}") if not isinstance(value, complex) and math.isfinite(value) else str(value)
