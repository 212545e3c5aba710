"""How a table was saved: its delimiter, and the lines above its header. Both readers of CSV go by this."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from shardwright.columns.text import NO_VALUE
from shardwright.records.names import composed

_DELIMITERS = ",\t;|"
_ROWS, _MOST_ABOVE = 200, 30
_STATED = re.compile(r'"?sep=([\t -!#-~])"?\s*$', re.IGNORECASE)  # a line that Excel obeys
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d(e[+-]?\d+)?\s*", re.IGNORECASE)


class Dialect(NamedTuple):
    delimiter: str
    lines_above: int  # the header
    has_spaces: bool  # after each delimiter
    title: str = ""  # what is above the header, where that was a guess


def find_dialect(start: str, delimiter: str | None = None, header_line: int | None = None) -> Dialect:
    lines = list(io.StringIO(start, newline=""))
    above, title = 0, ""
    if lines and (stated := _STATED.match(lines[0])):
        above, delimiter = 1, delimiter or stated[1]
    above = header_line - 1 if header_line else above
    while above < len(lines) and not lines[above].strip(' \r\n"' + _DELIMITERS):
        above += 1
    first = lines[above] if above < len(lines) else ""
    likeliest = delimiter or _likeliest_delimiter("".join(lines[above : above + _MOST_ABOVE]))
    if not header_line and not _starts_with_header(rows_of(lines[above:], likeliest)):
        for one in [delimiter] if delimiter else dict.fromkeys(likeliest + _DELIMITERS):
            if (more := _lines_of_title(lines[above:], one)) is not None:
                above, likeliest, title = above + more, one, first.strip(' \r\n"' + one)
                break
    header = re.sub(r'"[^"]*"', "x", lines[above] if above < len(lines) else "").rstrip()
    if likeliest == " ":  # columns that are lined up
        has_spaces = "  " in start or "\n " in f"\n{start}"
    else:
        has_spaces = 0 < header.removesuffix(likeliest).count(likeliest) == header.count(f"{likeliest} ")
    return Dialect(likeliest, above, has_spaces, title)


def rows_of(lines: Iterable[str], delimiter: str, most: int | None = _ROWS) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of lines before it."""
    rows, before, reader = [], 0, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with contextlib.suppress(csv.Error):
        for cells in itertools.islice(reader, most):
            rows.append((before, [cell.strip() for cell in cells]))
            before = reader.line_num
    return rows


def table_of(start: str, dialect: Dialect, most: int | None = None) -> list[list[str]]:
    """The header, and the rows below it that have anything in them."""
    lines = itertools.islice(io.StringIO(start, newline=""), min(dialect.lines_above, len(start)), None)
    return [cells for _, cells in rows_of(lines, dialect.delimiter, most) if any(cells)]


def fold_name(name: str) -> str:
    """The same for `Image Id` and `image_id`."""
    return re.sub(r"[\s_]+", "_", composed(name).casefold())


def _likeliest_delimiter(text: str) -> str:
    """The most frequent in the first line, outside quotes. But names and values hold commas far more often than tabs
    or semicolons, so those come first if each row has as many."""
    first, *others = re.split("[\r\n]+", re.sub(r'"[^"]*"', "", text))
    rows = [row for row in others[:-1] or others if row.strip()]  # the last may be cut short
    for one in "\t;":
        is_beside_commas = not re.search(f"(?<!,){one}(?!,)", first)
        if rows and not is_beside_commas and all(row.count(one) == first.count(one) for row in rows):
            return one
    return max(_DELIMITERS, key=first.count)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _starts_with_header(rows: list[tuple[int, list[str]]]) -> bool:
    full = [cells for _, cells in rows if any(cells)]
    if len(full) < 2:
        return True
    width, header = Counter(map(len, full[1:])).most_common(1)[0][0], full[0]
    # pandas leaves the index's name empty.
    return 1 < width == len(header) and _filled(header) + (not header[0]) >= max(map(_filled, full))


def _lines_of_title(lines: list[str], delimiter: str) -> int | None:
    """Above the first full row, if that is set off by an empty row, or is names above numbers or below a caption."""
    rows = rows_of(lines, delimiter)
    most = max((_filled(cells) for _, cells in rows), default=0)
    at = next(
        (at for at, (_, cells) in enumerate(rows[:_MOST_ABOVE]) if _filled(cells) + (cells[:1] == [""]) >= most), 0
    )
    if not at or most < 2:
        return None
    header, above = rows[at][1], [_filled(cells) for _, cells in rows[:at]]
    below = [cells for _, cells in rows[at + 1 :] if len(cells) == len(header) and any(cells)]
    is_table = 2 * len(below) > sum(any(cells) for _, cells in rows[at + 1 :])
    are_names = not any(map(_NUMBER.fullmatch, header)) and len(set(header) - {""}) == _filled(header)
    columns = ([cell for cell in own if cell.lower() not in ("", *NO_VALUE)] for own in zip(*below, strict=True))
    has_numbers = any(2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in own) > len(own) for own in columns)
    # A caption is padded, or else is several words: one word is as likely the header of a single column.
    caption, is_uniform = rows[0][1], 1 < len(below) == sum(any(cells) for _, cells in rows[at + 1 :])
    is_padded, has_words = len(caption) > 2, delimiter in "\t;" and " " in "".join(caption)
    is_captioned = max(above) == 1 and is_uniform and any(caption[:1]) and (is_padded or has_words)
    is_set_off = not above[-1] and (are_names or (at > 1 and max(above) == 1 and has_numbers))
    is_sparse = max(above) == 1 or max(above) < most - 1
    is_header = is_set_off or (are_names and ((has_numbers and is_sparse) or is_captioned))
    return rows[at][0] if is_table and is_header else None
