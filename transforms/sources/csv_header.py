"""What the start of a CSV file settles for all its rows."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.records.errors import DataError, shown
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.config.settings import Settings
from shardwright.transforms.sources.csv_decimals import Decimals, find_decimals
from shardwright.transforms.sources.decoding import ENCODING_REMEDY, START_BYTES
from shardwright.transforms.sources.dialect import Dialect, fold_name, table_of

_FILE_NAME = re.compile(r".+\.(jpe?g|png|bmp|tiff?|np[yz]|wav|flac|mp[34]|dcm)\s*", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me|ma)?:?|gesamt:?", re.IGNORECASE)


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    quotes: bool | None  # None: they are used, unless that looks like a misreading
    unnamed: frozenset[int] = frozenset()
    decimals: Decimals = Decimals()
    missing: bytes | None = None  # a pattern for the cells that the config says are empty


class Usual(NamedTuple):
    """What the first files of a source settle for all of them."""

    names: tuple[str, ...] = ()  # as the first spells them
    has_decimal_commas: bool = False


def make_header(file: str, cells: list[str], start: str, dialect: Dialect, settings: Settings, usual: Usual) -> Header:
    """`cells` are the header's, or else the first row's."""
    delimiter = dialect.delimiter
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
    known = {fold_name(name): name for name in (*usual.names, *asked)}
    names = []
    for number, name in enumerate(written, 1):
        meant = known.get(fold_name(name), name)
        names.append((name if name in asked or meant in written else meant) or f"column_{number}")
    if twice := {name for name in names if names.count(name) > 1 and selection.wants(name)}:
        raise DataError(f"{file}: its header has {min(twice)!r} twice. Give each column a name of its own.")

    missing = _pattern_of_missing(source.missing, "." if delimiter == "," else ".,") if source.missing else None
    # Between tabs, 1,5 is as often a list of two labels.
    rows = table_of(start, dialect) if source.decimal or delimiter == ";" else []
    rows = rows if source.names and not source.header_line else rows[1:]
    if missing:
        rows = [["" if re.match(missing, cell.encode(errors="replace")) else cell for cell in row] for row in rows]
    decimals = find_decimals(file, names, rows, settings, others_have_commas=usual.has_decimal_commas)
    unnamed = frozenset(at for at, name in enumerate(written) if not name)
    return Header(names, delimiter, source.quotes, unnamed, decimals, missing)


def _are_values(cells: list[str]) -> bool:
    """Rising whole numbers are names: years, or pandas' own 0, 1, 2. So are files, where each has a column."""
    if any(map(_FILE_NAME.fullmatch, cells)) and len(cells) > 1 and not all(map(_FILE_NAME.fullmatch, cells[1:])):
        return True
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
    header, *rows = (table_of(start, dialect) if len(start) < START_BYTES // 2 else None) or [[]]
    for one in ("\t", ";") if len(header) == 1 and len(rows) > 1 else ():
        if one != dialect.delimiter and all(one in row[0] for row in rows):
            yield f"{file} is read as one column, though each row has {one!r}. Under a title, set `source.header_line`."
    if len(header) > 1 and header in rows:
        yield f"{file}: a row repeats the header, and is read as a record. If files were joined, delete it."
    totals = [bool(_TOTAL.fullmatch(next(filter(None, row)))) for row in rows]
    if sum(totals) == 1 and totals[-1]:
        yield f"{file}: its last row looks like a row of totals, and is read as a record. If it is one, delete it."


def _pattern_of_missing(words: list[str], marks: str) -> bytes:
    """-999 is also -999.0, which is how pandas writes it among floats."""
    patterns = []
    for word in words:
        if number := re.fullmatch(r"(-?\d+)(?:\.(\d*?)0*)?", word):
            patterns.append(f"{number[1]}(?:[{marks}]{number[2] or ''}0*){'' if number[2] else '?'}".encode())
        else:
            patterns.append(b"".join(rb"\x%02x" % byte for byte in word.encode(errors="surrogatepass")))
    return rb"^ *(?:%s) *$" % b"|".join(patterns)
