"""What the start of a CSV file settles for all its rows."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.records.errors import DataError, shown
from shardwright.transforms.columns import local_numbers
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.config.settings import Settings
from shardwright.transforms.sources.decoding import ENCODING_REMEDY, START_BYTES
from shardwright.transforms.sources.dialect import Dialect, fold_name, table_of

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me|ma)?:?|gesamt:?", re.IGNORECASE)


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    quotes: bool | None  # None: they are used, unless that looks like a misreading
    unnamed: frozenset[int] = frozenset()
    decimal: str = "."
    local: frozenset[int] = frozenset()  # the columns whose numbers are written with `decimal`, and may be grouped


def make_header(
    file: str, cells: list[str], rows: list[list[str]], delimiter: str, settings: Settings, usual: Iterable[str]
) -> Header:
    """`rows` are the first. `usual` are the names as the source's first file spells them."""
    source, selection = settings.source, Selection.at_source(settings)
    if source.names:
        cells = list(source.names)
    elif not source.header_line and _are_values(cells):
        raise DataError(
            f"{file}: its first row, {shown(delimiter.join(cells), 60)}, looks like values. If it has no header, name "
            "the columns in `source.names`. If that is its header, set `source.header_line: 1`."
        )
    if "\ufffd" in "".join(cells):
        raise DataError(f"{file}: its header is not UTF-8. {ENCODING_REMEDY}")
    written, asked = [cell.strip() for cell in cells], sorted(selection.named | selection.excluded)
    known = {fold_name(name): name for name in (*usual, *asked)}
    names = []
    for number, name in enumerate(written, 1):
        meant = known.get(fold_name(name), name)
        names.append((name if name in asked or meant in written else meant) or f"column_{number}")
    if twice := {name for name in names if names.count(name) > 1 and selection.wants(name)}:
        raise DataError(f"{file}: its header has {min(twice)!r} twice. Give each column a name of its own.")

    declared = {spec.source_column(name): spec for name, spec in (settings.features or {}).items()}
    dtypes = [spec and ("string" if spec.classes else spec.dtype) for spec in map(declared.get, names)]
    texts = {at for at, dtype in enumerate(dtypes) if dtype in ("string", "bytes")}
    # Between tabs, 1,5 is as often a list of two labels.
    mark = source.decimal or ("," if delimiter == ";" and local_numbers.has_decimal_commas(rows, texts) else None)
    local = (
        {*local_numbers.numeric_columns(rows, mark), *(at for at, one in enumerate(dtypes) if one)} if mark else set()
    )
    unnamed = frozenset(at for at, name in enumerate(written) if not name)
    return Header(names, delimiter, source.quotes, unnamed, mark or ".", frozenset(local - texts))


def _are_values(cells: list[str]) -> bool:
    """Rising whole numbers are names: years, or pandas' own 0, 1, 2."""
    numbers = [cell.strip() for cell in cells if re.fullmatch(r"\s*-?\d{1,18}([.,]\d+)?(e[+-]?\d+)?\s*", cell)]
    if 2 * len(numbers) < max(len(cells), 2):
        return False
    is_rising = all(map(str.isdecimal, numbers)) and all(int(a) < int(b) for a, b in itertools.pairwise(numbers))
    return not (is_rising and len(numbers) > 1)


def remarks_on(file: str, start: str, dialect: Dialect) -> Iterator[str]:
    if dialect.title:
        yield (
            f"{file}: line {dialect.lines_above + 1} is taken for the header, and what is above it "
            f"for a title ({shown(dialect.title, 60)}). `source.header_line` settles this."
        )
    rows = table_of(start, dialect)[1:] if len(start) < START_BYTES // 2 else []
    totals = [bool(_TOTAL.fullmatch(next(filter(None, row)))) for row in rows]
    if sum(totals) == 1 and totals[-1]:
        yield f"{file}: its last row looks like a row of totals, and is read as a record. If it is one, delete it."
