"""A JSON object that stands for many records: a table from pandas, or the records under one key."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from shardwright.records.errors import DataError, some_of, suggest
from shardwright.records.quoting import as_yaml
from shardwright.sources.accounting import Account

Record = dict[str, Any]

_INDEX = "index"
_POSITION = re.compile(r"-?\d{1,18}")
_FILE_NAME = re.compile(r".+\.(jpe?g|png|tiff?|np[yz]|wav|flac|mp[34])", re.IGNORECASE)
_WRAPPERS = ("data", "records", "rows", "results", "items", "examples", "instances")
_ONE_RECORD = "If it is one record, set `source.orient: records`."


def orient_of(name: str, whole: Record, *, is_alone: bool, is_named_lines: bool) -> str:
    """As pandas calls it, for an object that is all of its file. `is_alone` says that no other file has its split."""
    values = list(whole.values())
    if whole.keys() in ({"columns", "data"}, {"columns", _INDEX, "data"}) and _are_all(list, values):
        return "split"
    if whole.keys() == {"schema", "data"} and isinstance(whole["schema"], dict) and "fields" in whole["schema"]:
        return "table"
    is_grid = _are_all(dict, values) and all(one and one.keys() == values[0].keys() for one in values)
    if is_grid and _are_positions(whole) != _are_positions(values[0]):
        return _INDEX if _are_positions(whole) else "columns"
    if is_named_lines and not (is_grid and len(values) > 1 < len(values[0])):
        return "records"
    lists = [key for key, value in whole.items() if isinstance(value, list) and _are_all(dict, value)]
    if keys := lists if is_alone else [key for key in lists if key.lower() in _WRAPPERS]:
        raise DataError(
            f"{name} is one object, with a list of objects under {some_of(keys, 5)}. If those are the records, set "
            f"`source.field: {as_yaml(keys[0])}`. {_ONE_RECORD}"
        )
    are_columns = _are_all(list, values) and len(set(map(len, values))) == 1 < len(values[0])
    are_rows = len(values) > 1 and (
        _are_all(dict, values) or _are_positions(whole) or all(map(_FILE_NAME.fullmatch, whole))
    )
    if (is_alone and (is_grid or are_columns or are_rows)) or (is_grid and _are_positions(whole)):
        raise DataError(
            f"{name} is one object, whose keys ({some_of(whole, 3)}) may stand for a table's columns or for its rows. "
            f"Set `source.orient: columns` or `source.orient: index`. {_ONE_RECORD}"
        )
    return "records"


def inside(name: str, whole: Any, field: str, account: Account) -> Any:
    """`field` is a key, or a path of keys such as response/items."""
    for key in [field] if isinstance(whole, dict) and field in whole else field.split("/"):
        known = whole if isinstance(whole, dict) else {}
        if key not in known:
            raise DataError(f"{name} has no key {key!r}, which `source.field` names. {suggest(key, known)}")
        for other in known.keys() - {key}:
            account.leave_out(f"the key {other}, beside `source.field`", name)
        whole = known[key]
    return whole


def records_of(name: str, whole: Any, orient: str) -> Iterator[Any]:
    if orient in ("records", "table"):
        whole = whole["data"] if orient == "table" else whole
        return iter(whole if isinstance(whole, list) else [whole])
    try:
        index, rows = _rows(whole, orient)
    except (TypeError, ValueError, AttributeError):
        expected = {_INDEX: "an object", "split": "rows as long as its `columns`, each named once"}
        raise DataError(
            f"{name} is not {expected.get(orient, 'an object of columns of one length')}. "
            "Correct it, or check `source.orient`."
        ) from None
    if index == list(range(len(rows))):  # which says nothing
        return iter(rows)
    key = next(one for one in (_INDEX + "_" * n for n in itertools.count()) if all(one not in row for row in rows))
    return ({key: label} | row for label, row in zip(index, rows, strict=True))


def _rows(whole: Record, orient: str) -> tuple[list[Any], list[Record]]:
    """The index, and a record for each of its labels."""
    if orient == "split":
        names = list(map(str, whole["columns"]))
        rows = [dict(zip(dict.fromkeys(names), row, strict=True)) for row in whole["data"]]
        return [label for label, _ in zip(whole.get(_INDEX, range(len(rows))), rows, strict=True)], rows
    if orient == _INDEX:
        return _labels(list(whole)), [row if isinstance(row, dict) else {"value": row} for row in whole.values()]
    if _are_all(list, list(whole.values())):
        rows = [dict(zip(whole, row, strict=True)) for row in zip(*whole.values(), strict=True)]
        return list(range(len(rows))), rows
    labels = list(dict.fromkeys(label for column in whole.values() for label in column.keys()))  # noqa: SIM118
    return _labels(labels), [{name: column.get(label) for name, column in whole.items()} for label in labels]


def _labels(keys: list[str]) -> list[Any]:
    """JSON has made text of an index of numbers."""
    return list(map(int, keys)) if _are_positions(keys) and all(str(int(key)) == key for key in keys) else keys


def _are_positions(keys: Any) -> bool:
    return all(map(_POSITION.fullmatch, keys))


def _are_all(kind: type, values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)
