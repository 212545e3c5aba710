"""Which columns of a CSV file have their numbers in a spreadsheet's own notation."""

from typing import NamedTuple

from shardwright.columns import local_numbers
from shardwright.columns.selection import Selection
from shardwright.records.errors import DataError
from shardwright.settings.dataset import Settings


class Decimals(NamedTuple):
    texts: frozenset[int] = frozenset()  # the columns that are declared to be no numbers
    mark: str = "."
    columns: frozenset[int] = frozenset()  # whose numbers are written with `mark`, and may be grouped
    unsure: frozenset[int] = frozenset()  # those of `columns` whose first rows do not show what a point is


def find_decimals(
    file: str, names: list[str], rows: list[list[str]], settings: Settings, *, others_have_commas: bool
) -> Decimals:
    """`rows` are the first. There are none if the file gives no reason to look."""
    declared = {spec.source_column(name): spec for name, spec in (settings.features or {}).items()}
    dtypes = [spec and ("string" if spec.classes else spec.dtype) for spec in map(declared.get, names)]
    texts = frozenset(at for at, dtype in enumerate(dtypes) if dtype in ("string", "bytes"))
    stated = settings.source.decimal
    if not (rows or stated):
        return Decimals(texts)
    has_commas = others_have_commas or local_numbers.has_decimal_commas(rows, texts)
    columns = {*local_numbers.numeric_columns(rows, stated or ","), *(at for at, one in enumerate(dtypes) if one)}
    columns -= texts
    if stated:
        return Decimals(texts, stated, frozenset(columns))

    wants = Selection.at_source(settings).wants
    numeric = {*columns, *local_numbers.numeric_columns(rows, ".")} - texts
    points = {at: local_numbers.points_in(rows, at) for at in sorted(numeric) if names[at:]}
    shows_points = "decimal" in points.values()
    for at, kind in points.items():
        # Between semicolons, 1.200 is as often twelve hundred.
        if wants(names[at]) and (kind == "unclear" if has_commas else kind and not shows_points):
            raise DataError(
                f"{file}: the points in {names[at]} may be decimal or may mark thousands, since the file has "
                f"{'decimal commas' if has_commas else 'semicolons'}. Set `source.decimal`, and declare as string the "
                "columns that are no numbers."
            )
    if not has_commas:
        return Decimals(texts)
    unsure = frozenset(at for at in columns if not local_numbers.has_marks(rows, at))
    return Decimals(texts, ",", frozenset(at for at in columns if points.get(at) != "decimal"), unsure)
