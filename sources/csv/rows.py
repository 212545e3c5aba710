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

from shardwright.columns import numerals
from shardwright.columns.text import NO_VALUE, parse_numbers
from shardwright.records.dtypes import Array
from shardwright.sources.csv.dialect import fold_name

Row = list[str]

HEADER, UNITS, TOTALS, NOTE = "repeated header", "row of units", "row of totals", "note under a table"
_TYPES = (
    r"int(?:eger)?\d*|float\d*|double|real|numeric|number|count|string|text|bool(?:ean)?|date|utc|"
    r'(?:yyyy|dd|mm|hh)[-/.:][-/.: ymdhs]+|\{"ImportId".*'
)
_UNIT_WORDS = (
    r"(?:unit|year|day|hour|minute|pound|dollar|euro|(?:kilo|centi|milli)?(?:second|gram|meter|metre|liter|litre))s?|"
    r"inches|percent|celsius|fahrenheit|kelvin|deg(?:rees?)?[ _]?(?:[cfk]|north|east)?"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|-+|[#1]|{numerals.UNIT}|{numerals.SHORT_UNIT}|(?i:{_TYPES}|{_UNIT_WORDS})")
_NUMERAL = re.compile(
    rf"[^\w#]{{0,3}}\d[\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?[^\w#]{{0,2}}|(?i:-?inf|nan)|{numerals.ERROR}"
)
_TOTAL = re.compile(numerals.TOTAL)
_HINT_OF_TOTAL = re.compile(rf"\b{numerals.TOTAL}(?!\w)|^(?i:all|overall)$")
_SUBTOTAL, _GROUP_TOTAL = re.compile(r"(?i)sub[ -]?total"), re.compile(r"(\S+ ){1,3}Total")
_NOTE = re.compile(
    r"(?i)[*©]|# |copyright\b|(sources?|notes?|quelle) ?\d?[:.]|(generated|exported|created)(:| (on|at|by|with|from)\b)"
)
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
    found, records = [], [row for row in rows[:_SAMPLE] if row != header]
    if any(header) and not _may_be_record(header, records):
        found.append(Heading(header, Odd(HEADER, len(header) > 1 or is_numeric(records, 0))))
    above = list(itertools.takewhile(lambda row: not any(map(is_numeral, set(row) - {"1"})), rows[:_MOST_HEADINGS]))
    below = [row for row in rows[len(above) : _SAMPLE] if row != header and row not in above] if above else []
    for row in above:
        filled = [at for at, cell in enumerate(row) if cell]
        numeric = [at for at in filled if is_numeric(below, at)]
        words = [at for at in numeric if not _is_empty(row[at]) and row[at] != "1"]
        units = [at for at in filled if _UNIT.fullmatch(row[at])]
        is_alone = len(row) > 1 and numeric == filled
        has_questions = any(cell.endswith("?") and " " in cell for cell in row)
        # SurveyMonkey's second header, and the name of pandas' index under a header of two rows.
        is_subheading = not row[0] and not {"Response", "Open-Ended Response"}.isdisjoint(row)
        is_subheading |= filled == [0] and any(one.odd == (UNITS, False) for one in found)
        names_numbers = words and (is_alone or has_questions or len(words) > 1 or words[0] in units)
        is_ruler = set("".join(row)) == {"-"} and (is_alone or all(row))
        if units == filled and len(row) > 1 and (words or is_ruler):
            found.append(Heading(row, Odd(UNITS, True)))
        elif row != header and (names_numbers or is_subheading):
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
            height = 1 + sum((column[at - 1].as_py() or b"").count(b"\n") for column in self._columns)
            is_apart = self._lines[at] > self._lines[at - 1] + height or is_numeral(self[at - 1][0])
            if is_apart or _NOTE.match(self[at][0]):
                return {below: Odd(NOTE, False) for below in lone if below >= at}
        return {}

    def subtotals(self) -> dict[int, Odd]:
        """Those that a spreadsheet puts between the records."""
        found = {}
        for at in pc.indices_nonzero(pc.ends_with(self._columns[0], "otal")).to_pylist():
            label, *others = self[at]
            is_named = _SUBTOTAL.fullmatch(label) or (_GROUP_TOTAL.fullmatch(label) and others[:1] == [""])
            if is_named and _are_numbers(others):
                found[at] = Odd(TOTALS, False)
        return found

    def totals(self, edges: Iterable[range], others: Callable[[], Iterable["Rows"]]) -> dict[int, Odd]:
        """`edges` are positions from each end of a table inwards. `others` gives the rest of the file."""
        named, unnamed = set[int](), set[int]()
        for edge in edges:
            named.update(itertools.takewhile(lambda at: _is_named_total(self[at]), edge[:_MOST_BELOW]))
            if edge.step < 0 and len(edge) > 2 and self._stands_out(edge[0], edge[1:_MOST_BELOW]):
                unnamed.add(edge[0])
        if not (odd := named | unnamed):
            return {}
        sums, means = self._sums_and_means(odd, others())
        found = {}
        for at in odd:
            row, are_sums = self[at], self._shows(at, sums)
            adds_up = set(are_sums) == {True}
            if at in named and all(row) and row[0].lower() in ("average", "mean"):  # as often a category
                is_total = set(self._shows(at, means)) == {True}
            else:
                is_total = at in named or adds_up or (any(are_sums) and _hints_at_total(row))
            if is_total:
                found[at] = Odd(TOTALS, at in named and adds_up)
        return found

    def _sums_and_means(self, odd: set[int], others: Iterable["Rows"]) -> tuple[Array, Array]:
        """Of the file without its odd rows, in the columns where those have numbers."""
        sums, counts = np.zeros((2, len(self._columns)))
        body = np.delete(np.arange(len(self._lines)), list(odd))
        summed = {column for at in odd for column, cell in enumerate(self[at]) if is_numeral(cell)}
        for rows in itertools.chain(others, [Rows([column.take(body) for column in self._columns], body)]):
            for column in summed:
                numbers = _numbers(rows._columns[column])
                sums[column] += np.nansum(numbers)
                counts[column] += np.isfinite(numbers).sum()
        return sums, sums / np.maximum(counts, 1)

    def _stands_out(self, position: int, above: range) -> bool:
        """Whether a last row is worth adding up its file for: by a word, by its first cell, or by its size."""
        row, rows = self[position], [self[at] for at in above]
        numeric = [self._columns[at] for at, cell in enumerate(row) if is_numeral(cell)]
        is_blank = not row[0] and all(one[0] for one in rows)
        is_word = not is_numeral(row[0]) and is_numeric(rows, 0)
        if (numeric and _hints_at_total(row)) or ((is_blank or is_word) and _are_numbers(row[1:])):
            return True
        # Sums that agree in one column, or over few rows, are as often chance.
        columns = (_numbers(column.take([position, *above])) for column in numeric)
        is_large = all(len(own) > 3 and own[0] > max(own[1:]) and own[0] * 1.01 >= sum(own[1:]) for own in columns)
        return is_large and 1 < len(numeric) < len(row)

    def _shows(self, position: int, values: Array) -> list[bool]:
        """For each of its numbers, whether it is its column's value, as far as it has digits. Zeros prove nothing."""
        return [
            math.isclose(values[at], own, abs_tol=0.51 * 10.0 ** -len(cell.partition(".")[2]))
            for at, cell in enumerate(self[position])
            if is_numeral(cell) and ((own := _numbers(self._columns[at][position : position + 1])[0]) or values[at])
        ]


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


def _hints_at_total(row: Row) -> bool:
    return any(cell.count(" ") < 4 and _HINT_OF_TOTAL.search(cell) for cell in row)


def _are_numbers(cells: Row) -> bool:
    return any(_filled(cells)) and all(map(is_numeral, _filled(cells)))


def _may_be_record(header: Row, rows: list[Row]) -> bool:
    """A header of numbers, such as pandas' 0,1,2, unless some column has a point in all its rows."""
    columns = zip(header, *rows, strict=False)
    return all(map(is_numeral, header)) and not any(
        "." not in name and cells and all("." in cell for cell in cells) for name, *cells in columns
    )
