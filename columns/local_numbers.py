"""Numbers as a spreadsheet writes them in one locale or another, such as 1.234,5."""

import re
from collections.abc import Container
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.columns.numerals import ERROR, TOTAL
from shardwright.columns.text import NO_VALUE_PATTERN

# On UTF-8 bytes: a space, a no-break space, a narrow one, or an apostrophe.
_GROUPING = {",": r"(?:[. ']|\xc2\xa0|\xe2\x80\xaf)", ".": r"(?:[, ']|\xc2\xa0|\xe2\x80\xaf)"}
_NUMBERS = {
    mark: rf"^\s*[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][+-]?\d+)?\s*$"
    for mark, grouping in _GROUPING.items()
}
_SURELY_DECIMAL = re.compile(
    r"[+-]?(0,\d+|\d{4,},\d+|[\d. \xa0\u202f]+,(\d{1,2}|\d{4,})|\d+\.\d{3},\d+)([eE][+-]?\d+)?"
)
_SURELY_POINT = re.compile(r"[+-]?(0\.\d+|\d{4,}\.\d+|\d+\.(\d{1,2}|\d{4,}))([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?\d{1,3}\.\d{3}")
_NO_NUMBER = re.compile(f"{NO_VALUE_PATTERN}|{ERROR}|{TOTAL}")
Points = Literal["decimal", "unclear", "grouping"]


def numeric_columns(rows: list[list[str]], mark: str) -> list[int]:
    """Those in which most cells are numbers with that decimal mark, or that are empty."""
    number, width = re.compile(_NUMBERS[mark].encode()), max(map(len, rows), default=0)
    columns = enumerate(_filled(rows, at) for at in range(width))
    return [at for at, own in columns if 10 * sum(bool(number.match(one.encode())) for one in own) >= 9 * len(own)]


def has_decimal_commas(rows: list[list[str]], texts: Container[int]) -> bool:
    """1,234 alone does not show it. `texts` are the columns that have no say."""
    columns = [at for at in numeric_columns(rows, ",") if at not in texts]
    return any(_SURELY_DECIMAL.fullmatch(row[at]) for row in rows for at in columns if row[at:])


def points_in(rows: list[list[str]], column: int) -> Points | None:
    """What the points seem to be, in a column that has some and no comma."""
    cells = _filled(rows, column)
    if any("," in cell for cell in cells) or not any("." in cell for cell in cells):
        return None
    if any(map(_SURELY_POINT.fullmatch, cells)):
        return "decimal"
    return "unclear" if all(map(_EITHER_WAY.fullmatch, cells)) else "grouping"


def has_marks(rows: list[list[str]], column: int) -> bool:
    return any("," in cell or "." in cell for cell in _filled(rows, column))


def read_either_way(cells: pa.Array) -> pa.Array:
    """Which are such as 1.234."""
    return pc.match_substring_regex(cells, rf"^\s*{_EITHER_WAY.pattern}\s*$")


def _filled(rows: list[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if row[column:] and not _NO_NUMBER.fullmatch(row[column])]


def to_plain(cells: pa.Array, mark: str) -> pa.Array:
    """With a decimal point and no grouping. Other cells stay as they are."""
    plain = pc.replace_substring(pc.replace_substring_regex(cells, _GROUPING[mark], ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(cells, _NUMBERS[mark]), plain, cells)


def to_plain_cell(cell: str, mark: str) -> str:
    if not re.match(_NUMBERS[mark].encode(), written := cell.encode(errors="replace")):
        return cell
    return re.sub(_GROUPING[mark].encode(), b"", written).decode().replace(mark, ".")
