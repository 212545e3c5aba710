"""Which columns of a CSV file have their numbers in a spreadsheet's own notation."""

from typing import NamedTuple

from shardwright.records.errors import DataError
from shardwright.transforms.columns import local_numbers
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.config.settings import Settings


class Decimals(NamedTuple):
    mark: str = "."
    columns: frozenset[int] = frozenset()  # whose numbers are written with `mark`, and may be grouped
    doubt: str | None = None  # a warning
    unsure: frozenset[int] = frozenset()  # those of `columns` whose first rows do not show what a point is


def find_decimals(
    file: str, names: list[str], rows: list[list[str]], settings: Settings, *, others_have_commas: bool
) -> Decimals:
    """`rows` are the first. There are none if the file gives no reason to look."""
    declared = {spec.source_column(name): spec for name, spec in (settings.features or {}).items()}
    dtypes = [spec and ("string" if spec.classes else spec.dtype) for spec in map(declared.get, names)]
    texts = {at for at, dtype in enumerate(dtypes) if dtype in ("string", "bytes")}
    stated = settings.source.decimal
    if not (stated or (rows and (others_have_commas or local_numbers.has_decimal_commas(rows, texts)))):
        return Decimals()
    columns = {
        *local_numbers.numeric_columns(rows, stated or ","),
        *(at for at, one in enumerate(dtypes) if one),
    } - texts
    if stated:
        return Decimals(stated, frozenset(columns))

    wants = Selection.at_source(settings).wants
    numeric = {*columns, *local_numbers.numeric_columns(rows, ".")} - texts
    points = {at: local_numbers.points_in(rows, at) for at in sorted(numeric) if names[at:] and wants(names[at])}
    remedy = "Set `source.decimal`, and declare as string the columns that are no numbers."
    for at in (at for at, kind in points.items() if kind == "unclear"):
        raise DataError(
            f"{file}: other cells have decimal commas, so the points in {names[at]} may be decimal or may mark "
            f"thousands. {remedy}"
        )
    doubts = {
        "decimal": "is read with decimal points, and other columns with decimal commas",
        "grouping": "is read without its points, as other columns have decimal commas",
    }
    doubt = next(
        (f"{file}: {names[at]} {doubts[kind]}. If that is wrong: {remedy}" for at, kind in points.items() if kind), None
    )
    unsure = frozenset(at for at in columns if not local_numbers.has_marks(rows, at))
    return Decimals(",", frozenset(at for at in columns if points.get(at) != "decimal"), doubt, unsure)
