"""Finds what each column of a table of boxes is, by its usual names or by the config."""

import re
from dataclasses import dataclass
from typing import Any

from shardwright.records.errors import ConfigError, DataError, some_of, suggest
from shardwright.transforms.config.source_spec import SourceSpec

# By role, the likeliest name first. Names are compared in lower case, by their letters and digits alone.
_USUAL_NAMES = {
    "image": "filename imagepath imagefile imagename filepath image img imgpath imgname file path imageid imgid frame",
    "label": "class classname label labelname category categoryname celltype name type classid categoryid labelid",
    "xmin": "xmin minx left bboxleft xtl x1 bboxx1 bboxx x",
    "ymin": "ymin miny top bboxtop ytl y1 bboxy1 bboxy y",
    "xmax": "xmax maxx right xbr x2 bboxx2",
    "ymax": "ymax maxy bottom ybr y2 bboxy2",
    "x_center": "xcenter centerx xcentre centrex cx xc",
    "y_center": "ycenter centery ycentre centrey cy yc",
    "width": "bboxwidth boxwidth bboxw boxw w width",
    "height": "bboxheight boxheight bboxh boxh h height",
    "box": "bbox box",
    "image_width": "imagewidth imgwidth imgw imagew width",
    "image_height": "imageheight imgheight imgh imageh height",
    "is_crowd": "iscrowd isgroupof crowd",
    "difficult": "difficult isdifficult",
    "truncated": "truncated istruncated",
}
_LAYOUTS = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "cxcywh": ("x_center", "y_center", "width", "height"),
    "xywh": ("xmin", "ymin", "width", "height"),
}


@dataclass(frozen=True)
class BoxColumns:
    positions: dict[str, int]  # by role
    coordinates: tuple[str, ...]  # four roles, or `box` alone
    layout: str
    width: int
    in_fractions: bool

    def cell(self, cells: list[str], role: str) -> str:
        position = self.positions.get(role, len(cells))
        return cells[position] if position < len(cells) else ""


def check_mapping(mapping: dict[str, Any]) -> None:
    for role, column in mapping.items():
        if role not in _USUAL_NAMES:
            raise ValueError(f"`columns` has no key {role!r}. {suggest(role, _USUAL_NAMES)}")
        if not isinstance(column, str) and (role, column) != ("label", None):
            raise ValueError(f"`columns.{role}` must be a column's name, not {column!r}")


def find_columns(file: str, header: list[str], source: SourceSpec) -> BoxColumns:
    folded, mapping = list(map(_fold, header)), source.columns or {}
    positions = {}
    for role, column in mapping.items():
        if column is not None:
            if column not in header and _fold(column) not in folded:
                raise ConfigError(
                    f"`source.columns.{role}`: {file} has no column {column!r}. {suggest(column, header)}"
                )
            positions[role] = header.index(column) if column in header else folded.index(_fold(column))
    if {"x0", "y0", "x1", "y1"} <= set(folded) and "x2" not in folded:  # x1 is then the far corner
        folded = [{"x0": "xmin", "y0": "ymin", "x1": "xmax", "y1": "ymax"}.get(name, name) for name in folded]

    def find(roles: tuple[str, ...]) -> dict[str, int]:
        free = {name: at for at, name in reversed(list(enumerate(folded))) if at not in positions.values()}
        usual = {role: [free[name] for name in _USUAL_NAMES[role].split() if name in free] for role in roles}
        return {
            role: positions[role] if role in positions else usual[role][0]
            for role in roles
            if role in positions or usual[role]
        }

    layouts = {name: roles for name, roles in _LAYOUTS.items() if len(find(roles)) == 4 and "box" not in mapping}
    layout = max(layouts, key=lambda name: len(mapping.keys() & layouts[name]), default=None)
    coordinates = layouts[layout] if layout else ("box",)
    positions |= find(coordinates)
    positions |= find(("image", "image_width", "image_height", "is_crowd", "difficult", "truncated"))
    positions |= {} if "label" in mapping else find(("label",))

    if twice := [header[at] for at in positions.values() if folded.count(folded[at]) > 1]:
        raise DataError(f"{file}: its header has {twice[0]!r} twice. Give each column a name of its own.")
    columns = f"Its columns: {some_of(header) or 'none'}."
    if "image" not in positions or coordinates[0] not in positions:
        what = "the image's name" if "image" not in positions else "the box"
        example = "{image: ..., label: ..., xmin: ..., ymin: ..., xmax: ..., ymax: ...}"
        raise DataError(
            f"{file}: no column was recognised as {what}. {columns} Map them with `source.columns: {example}`."
        )
    if "label" not in positions and "label" not in mapping and len(positions) < len(header):
        raise DataError(
            f"{file}: no column was recognised as the class. {columns} Set `source.columns: {{label: COLUMN}}`, or "
            "`{label: null}` if all boxes are of one class."
        )
    if not (source.box_format or layout):
        raise DataError(
            f"{file}: the order of the four numbers in one cell is unknown. Set `source.box_format`, such as xywh."
        )
    is_open_images = {"imageid", "labelname"} <= set(folded)
    return BoxColumns(positions, coordinates, source.box_format or str(layout), len(header), is_open_images)


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
