"""The rows of a table that are no records: its header again, units, totals and notes.

One that is beyond doubt is left out. One that may be a record after all is rejected, so that the user decides.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.records.dtypes import Array
from shardwright.transforms.columns import numerals
from shardwright.transforms.columns.text import NO_VALUE, parse_numbers
from shardwright.transforms.sources.dialect import fold_name

Row = list[str]

HEADER, UNITS, TOTALS, NOTE = "repeated header", "row of units", "row of totals", "note under a table"
_TYPES = (
    r"(?i:units?|int(?:eger)?\d*|float\d*|double|real|numeric|number|count|string|text|bool(?:ean)?|date|years?|days?)"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|[-#1]|{numerals.UNIT}|{numerals.SHORT_UNIT}|{_TYPES}")
_NUMERAL = re.compile(
    rf"[^\w#]{{0,3}}\d[\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?[^\w#]{{0,2}}|(?i:-?inf|nan)|{numerals.ERROR}"
)
_TOTAL = re.compile(numerals.TOTAL)
_NOTE = re.compile(r"(?i)[*#©]|(sources?|notes?|quelle|generated|exported|created|copyright)\b")
_MOST_HEADINGS, _MOST_BELOW, _SAMPLE = 3, 20, 200


class Odd(NamedTuple):
    what: str
    is_sure: bool


class Heading(NamedTuple):
    """A row above the records, which comes again where files were joined."""

    cells: Row
    odd: Odd


def is_numeral(cell: str) -> bool:
    return _NUMERAL.fullmatch(cell) is not None


def is_numeric(rows: list[Row], column: int) -> bool:
    cells = [row[column] for row in rows[:_SAMPLE] if row[column:] and not _is_empty(row[column])]
    return bool(cells) and all(is_numeral(cell) or _TOTAL.fullmatch(cell) for cell in cells)


def find_headings(header: Row, rows: list[Row]) -> list[Heading]:
    """`rows` are the first under the header, which is empty if the file has none."""
    found = []
    if any(header) and not all(map(is_numeral, header)):  # or else a record may well equal it
        found.append(Heading(header, Odd(HEADER, len(header) > 1 or is_numeric([r for r in rows if r != header], 0))))
    above = list(itertools.takewhile(lambda row: not any(map(is_numeral, set(row) - {"1"})), rows[:_MOST_HEADINGS]))
    below = [row for row in rows[len(above) : _SAMPLE] if row != header and row not in above] if above else []
    for row in above:
        filled = [at for at, cell in enumerate(row) if cell]
        numeric = [at for at in filled if is_numeric(below, at)]
        words = [at for at in numeric if not _is_empty(row[at]) and row[at] != "1"]
        units = [at for at in filled if _UNIT.fullmatch(row[at])]
        is_alone = len(row) > 1 and numeric == filled
        if units == filled and len(row) > 1 and (words or (is_alone and {"", "-"} == set(row))):
            found.append(Heading(row, Odd(UNITS, True)))
        elif row != header and words and (is_alone or len(words) > 1 or words[0] in units):
            found.append(Heading(row, Odd(UNITS, False)))
    return found


class Rows:
    """Some consecutive rows, as their cells by column."""

    def __init__(self, columns: list[pa.Array], lines: Array) -> None:
        self._columns, self._lines = columns, lines

    def __getitem__(self, position: int) -> Row:
        return [(column[position].as_py() or b"").decode(errors="replace").strip() for column in self._columns]

    def headings(self, headings: list[Heading]) -> dict[int, Odd]:
        """Where they occur. A header in another order is not sure, since the rows below it would be misread."""
        found = {}
        for cells, odd in headings:
            folded, key = _folded(cells), max(at for at, cell in enumerate(cells) if cell)
            names = cells if odd.what == HEADER and len(cells) > 1 else [cells[key]]
            spellings = {
                f"{mark}{spell(name)}{space}".encode(errors="replace")
                for name in (*names[:_SAMPLE], cells[key])
                for spell in (str, str.lower, str.upper, str.title)
                for mark, space in (("", ""), ("", " "), ("\ufeff", ""))
            }
            column = self._columns[min(key, len(self._columns) - 1)]
            for position in pc.indices_nonzero(pc.is_in(column, pa.array(spellings, column.type))).to_pylist():
                if (own := _folded(self[position])) == folded:
                    found[position] = odd
                elif odd.what == HEADER and sorted(own) == sorted(folded):
                    found[position] = Odd(HEADER, False)
        return found

    def notes(self) -> dict[int, Odd]:
        """If these rows end their file: words in the first cell alone, set off from the table in some way."""
        last = range(len(self._lines) - 1, max(0, len(self._lines) - _MOST_BELOW), -1) if self._columns[1:] else ()
        lone = list(itertools.takewhile(lambda at: not any((row := self[at])[1:]) and " " in row[0], last))
        for at in reversed(lone):
            is_apart = self._lines[at] > self._lines[at - 1] + 1 or is_numeral(self[at - 1][0])
            if is_apart or _NOTE.match(self[at][0]):
                return {below: Odd(NOTE, False) for below in lone if below >= at}
        return {}

    def totals(self, edges: Iterable[range], others: Callable[[], Iterable["Rows"]]) -> dict[int, Odd]:
        """`edges` are positions from each end of a table inwards. `others` gives the rest of the file."""
        named, unnamed = list[int](), list[int]()
        for edge in edges:
            named += itertools.takewhile(lambda at: _is_named_total(self[at]), edge[:_MOST_BELOW])
            if edge.step < 0 and len(edge) > 2 and _stands_out(self[edge[0]], [self[at] for at in edge[1:_MOST_BELOW]]):
                unnamed.append(edge[0])
        odd = list(dict.fromkeys(named + unnamed))
        adds_up = len(odd) == 1 and self._adds_up(odd[0], others)
        return {at: Odd(TOTALS, adds_up and at in named) for at in odd if adds_up or at in named}

    def _adds_up(self, position: int, others: Callable[[], Iterable["Rows"]]) -> bool:
        """Whether each of its numbers is the sum of the others in its column, as far as it shows digits."""
        cells = {at: cell for at, cell in enumerate(self[position]) if is_numeral(cell)}
        sums = dict.fromkeys(cells, 0.0)
        for rows in itertools.chain(others(), [self]):
            sums = {at: sum_ + np.nansum(_numbers(rows._columns[at])) for at, sum_ in sums.items()}
        own = {at: _numbers(self._columns[at][position : position + 1])[0] for at in cells}
        return any(own.values()) and all(
            math.isclose(sums[at] - own[at], own[at], abs_tol=0.51 * 10.0 ** -len(cell.partition(".")[2]))
            for at, cell in cells.items()
        )


def _numbers(cells: pa.Array) -> Array:
    values, is_bad = parse_numbers(cells.drop_null(), "float64", has_points=True)
    return np.where(is_bad, np.nan, values)


def _folded(cells: Row) -> Row:
    return [fold_name(cell.strip('\ufeff" ')) for cell in cells]


def _is_empty(cell: str) -> bool:
    return not cell or cell.lower() in NO_VALUE


def _filled(row: Row) -> Iterator[str]:
    return (cell for cell in row if not _is_empty(cell))


def _is_named_total(row: Row) -> bool:
    label, *others = list(_filled(row)) or [""]
    is_bare = not all(row) or all(map(is_numeral, others))  # a record has its other texts too
    return _TOTAL.fullmatch(label) is not None and is_bare and any(map(is_numeral, others))


def _stands_out(row: Row, above: list[Row]) -> bool:
    """Whether it is numbers, but for a first cell that is empty, or a word, where the others are not."""
    is_blank = not row[0] and all(one[0] for one in above)
    is_word = not is_numeral(row[0]) and is_numeric(above, 0)
    return (is_blank or is_word) and all(map(is_numeral, _filled(row[1:]))) and any(_filled(row[1:]))
