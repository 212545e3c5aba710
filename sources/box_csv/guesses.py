"""What the first rows of a table of boxes show, where its header is missing or does not tell."""

import math
import re

from shardwright.columns import local_numbers
from shardwright.records.errors import DataError
from shardwright.sources.box_csv.columns import BoxColumns, Row
from shardwright.sources.csv.rows import is_numeral
from shardwright.sources.images.coordinates import THOUSAND_OR_ONE, to_number
from shardwright.sources.images.finder import IMAGE_SUFFIXES

_CORNERS, _POINTS = "xmin ymin xmax ymax", "x1 y1 x2 y2 x3 y3 x4 y4"
# By a row's cells: i for an image's file, t for other text, n for a number, and - for an empty one.
_HEADERLESS = {
    "[itn]nnnnt": f"image {_CORNERS} label",  # keras-retinanet
    "[itn]tnnnn": f"image label {_CORNERS}",
    "[it]nnnntnn": f"image {_CORNERS} label image_width image_height",  # SKU-110K
    "[t-][it][tn]nn(nn|--)nn(nn|--)": f"split image label {_POINTS}",  # AutoML and Vertex AI
    "[it][tn]nn--nn--": f"image label {_POINTS}",
}


def usual_names(file: str, rows: list[Row]) -> Row | None:
    """For the columns of a table with no header. None if it has one."""
    shapes = ["".join(map(_shape_of, row)) for row in rows[:200]]
    if not shapes or (shapes[0].count("n") < 4 and not re.fullmatch(r"-?[itn]{1,3}-{4,}t?", shapes[0])):
        return None
    shape = next((one for one in shapes if one.count("n") >= 4), "")
    for pattern, names in _HEADERLESS.items():
        if re.fullmatch(f"{pattern}-?", shape):  # a delimiter may end each row
            return names.split()
    raise DataError(
        f"{file} has no header, and its columns cannot be told apart. Add a header row, or name them in order, as in "
        "`source.names: [image, xmin, ymin, xmax, ymax, label]`."
    )


def _shape_of(cell: str) -> str:
    if cell.strip().lower().endswith(IMAGE_SUFFIXES):
        return "i"
    return "n" if is_numeral(cell) else "t" if cell else "-"


def decimal_mark(columns: BoxColumns, rows: list[Row]) -> str | None:
    written = [[columns.cell(row, role) for role in columns.coordinates] for row in rows]
    has_points = any(local_numbers.points_in(written, at) == "decimal" for at in range(len(columns.coordinates)))
    if "box" in columns.coordinates or has_points == local_numbers.has_decimal_commas(written, ()):
        return None
    return "." if has_points else ","


def may_group_with_points(columns: BoxColumns, rows: list[Row]) -> bool:
    """Whether whole numbers below a thousand stand beside such as 1.250, and no others."""
    cells = [cell for row in rows for role in columns.coordinates if (cell := columns.cell(row, role))]
    return any(map(str.isdecimal, cells)) and all(THOUSAND_OR_ONE.fullmatch(one) or len(one) < 4 for one in cells)


def is_size_of_box(columns: BoxColumns, rows: list[Row]) -> bool:
    """Beside corners, `width` and `height` are the image's in one tool and the box's in another."""
    if columns.name_of("image_width") != "width" or "xmax" not in columns.coordinates:
        return False
    boxes = _numbers(columns, rows, (*columns.coordinates, "image_width", "image_height"))
    inner = [(c - a - width, d - b - height) for a, b, c, d, width, height in boxes if max(a, b) > 1 or width < 1]
    return 2 * sum(max(map(abs, gaps)) <= 1 for gaps in inner) > len(inner)


def require_clear_layout(file: str, columns: BoxColumns, rows: list[Row]) -> None:
    """For columns that the config says nothing of."""
    boxes = _numbers(columns, rows, columns.coordinates)
    if len(columns.coordinates) == 8 and boxes and all(_are_two_boxes(*box) for box in boxes):
        raise DataError(
            f"{file}: its eight coordinates do not go round a shape, and may be two boxes. Give each box a row, or "
            "choose one with `source.columns: {xmin: ..., ymin: ..., xmax: ..., ymax: ...}`."
        )
    if columns.layout == "xywh" and columns.name_of("xmin") == "x" and boxes and _may_be_centres(boxes):
        raise DataError(
            f"{file}: its x and y may be each box's centre or its top left corner. "
            "Set `source.box_format: cxcywh` or `xywh`."
        )


def _are_two_boxes(x1: float, y1: float, x2: float, y2: float, x3: float, y3: float, x4: float, y4: float) -> bool:
    return x1 < x2 and y1 < y2 and x3 < x4 and y3 < y4


def _may_be_centres(boxes: list[list[float]]) -> bool:
    """They are fractions that fit as centres, as YOLO's do, or have the halves that odd sizes give a centre."""
    sides = [side for x, y, width, height in boxes for side in ((x, width), (y, height))]
    if all(max(side) <= 1 for side in sides):
        return all(middle >= size / 2 - 0.01 for middle, size in sides)
    return any(middle % 1 for middle, _ in sides) and not any(
        size % 1 or (middle - size / 2) % 1 for middle, size in sides
    )


def _numbers(columns: BoxColumns, rows: list[Row], roles: tuple[str, ...]) -> list[list[float]]:
    numbers = ([roughly(columns.cell(row, role)) for role in roles] for row in rows)
    return [own for own in numbers if all(map(math.isfinite, own))]


def roughly(cell: str) -> float:
    return to_number(cell.replace(",", "."))
