"""Dates as people spell them, in ISO 8601."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.records.dtypes import Array

Order = Literal["day_first", "month_first"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_YEAR, _DAY = r"(?P<year>[12]\d{3})", r"(?P<day>\d\d?)"
_TIME = (
    r"(?:(?:,? +|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[ap]m)?(?P<zone>Z|[+-]\d\d:?\d\d)?)?"
)
ISO = r"\d{4}-\d\d?-\d\d?(?:[T ].*)?"
# A year of two digits has no sure century, and 1.2.10 is as often a version: those stay as they are.
_FORMS = (
    rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",
    rf"{_YEAR}[/年](?P<month>\d\d?)[/月]{_DAY}日?",
    rf"{_YEAR}\.(?P<month>\d\d)\.(?P<day>\d\d)",
    rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}",
)
_LAST_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0])


class Dates(NamedTuple):
    """The cells of one form."""

    positions: Array
    parts: dict[str, pa.Array]

    def month_and_day(self, order: Order) -> tuple[Array, Array]:
        parts = self.parts
        if "name" in parts:
            return pc.index_in(pc.ascii_lower(parts["name"]), pa.array(_MONTHS)).to_numpy() + 1, _whole(parts["day"])
        names = (
            ("month", "day") if "day" in parts else ("second", "first") if order == "day_first" else ("first", "second")
        )
        return _whole(parts[names[0]]), _whole(parts[names[1]])

    def exist(self, order: Order) -> Array:
        month, day = self.month_and_day(order)
        return (day > 0) & (day <= _LAST_DAYS.take(month, mode="clip"))

    def in_iso(self, order: Order) -> pa.Array:
        parts, (month, day) = self.parts, self.month_and_day(order)
        has_time, half = pc.not_equal(parts["hour"], ""), pc.ascii_lower(parts["half"]).to_numpy(zero_copy_only=False)
        hour = _whole(pc.if_else(has_time, parts["hour"], "0"))
        hour = np.where(half == "", hour, hour % 12 + np.where(half == "pm", 12, 0))
        time = pc.if_else(
            has_time, pc.binary_join_element_wise(" ", _padded(hour), parts["rest"], parts["zone"], ""), ""
        )
        return pc.binary_join_element_wise(parts["year"], "-", _padded(month), "-", _padded(day), time, "")


def find_dates(cells: pa.Array) -> list[Dates]:
    """Those that are spelled otherwise than in ISO 8601."""
    texts, left, found = cells.view(pa.large_string()), np.arange(len(cells)), []
    for form in _FORMS:
        parts = pc.extract_regex(texts, rf"(?i)^\s*{form}{_TIME}\s*$")
        fits = parts.is_valid().to_numpy(zero_copy_only=False)
        if fits.any():
            own = parts.filter(fits)
            found.append(Dates(left[fits], {one.name: own.field(one.name).cast(pa.string()) for one in own.type}))
            texts, left = texts.filter(~fits), left[~fits]
    return found


def to_iso(cells: pa.Array, order: Order) -> pa.Array:
    for dates in find_dates(cells):
        chosen = np.zeros(len(cells), bool)
        chosen[dates.positions] = True
        cells = pc.replace_with_mask(cells, chosen, dates.in_iso(order).cast(cells.type))
    return cells


def _whole(digits: pa.Array) -> Array:
    return digits.cast(pa.int64()).to_numpy()


def _padded(numbers: Array) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), 2, "0")
