"""Finds what each column of a table of boxes is, by its usual names or by the config."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.records.errors import ConfigError, DataError, some_of, suggest
from shardwright.records.names import SPLITS
from shardwright.records.quoting import as_yaml
from shardwright.settings.source_spec import SourceSpec

Row = list[str]

# By role, the likeliest name first. Names are compared in lower case, by their letters and digits alone.
_USUAL_NAMES = {
    "image": "filename imagepath imagefile imagename filepath image img imgpath imgname file path imageid imgid frame",
    "label": "class classname label labelname category categoryname celltype name type classid categoryid labelid",
    "xmin": "xmin minx left bboxleft bbleft xtl x1 bboxx1 bboxx x",
    "ymin": "ymin miny top bboxtop bbtop ytl y1 bboxy1 bboxy y",
    "xmax": "xmax maxx right xbr x2 bboxx2",
    "ymax": "ymax maxy bottom ybr y2 bboxy2",
    "x_center": "xcenter centerx xcentre centrex cx xc",
    "y_center": "ycenter centery ycentre centrey cy yc",
    "width": "bboxwidth boxwidth bbwidth bboxw boxw w width",
    "height": "bboxheight boxheight bbheight bboxh boxh h height",
    "box": "bbox box",
    "image_width": "imagewidth imgwidth imgw imagew width",
    "image_height": "imageheight imgheight imgh imageh height",
    "is_crowd": "iscrowd isgroupof crowd",
    "difficult": "difficult isdifficult",
    "truncated": "truncated istruncated",
    "score": "score confidence conf confidencescore probability prob",
    "split": "",  # known by its values
}
_OPTIONAL = ("label", "image_width", "image_height", "is_crowd", "difficult", "truncated", "score", "split")
_LAYOUTS = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "cxcywh": ("x_center", "y_center", "width", "height"),
    "xywh": ("xmin", "ymin", "width", "height"),
}
_VAGUE_NAMES = ("name", "type", "frame")  # as often something else, so no rivals of a better name
SPLIT_VALUE = re.compile(f"{SPLITS}|trainval|holdout|unassigned")
_SPLIT_NAME = re.compile(".*(split|set|use|usage|partition|stage|phase|mode|fold|folder|group|source|purpose).*")
_NUMBERED = re.compile(r"(?:bbox)?([xy])(\d{1,3})")


@dataclass(frozen=True)
class BoxColumns:
    header: Row
    positions: dict[str, int]  # by role
    coordinates: tuple[str, ...]  # four roles, those of a polygon's points, or `box` alone
    layout: str
    in_fractions: bool

    def cell(self, cells: Row, role: str) -> str:
        position = self.positions.get(role, len(cells))
        return cells[position] if position < len(cells) else ""

    def name_of(self, role: str) -> str:
        return fold(self.cell(self.header, role))


def check_mapping(mapping: dict[str, Any]) -> None:
    for role, column in mapping.items():
        if role not in _USUAL_NAMES:
            raise ConfigError(f"`source.columns` has no key {role!r}. {suggest(role, _USUAL_NAMES)}")
        if not isinstance(column, str) and not (column is None and role in _OPTIONAL):
            raise ConfigError(f"`source.columns.{role}` must be a column's name, not {column!r}.")


def find_columns(file: str, header: Row, source: SourceSpec, rows: Sequence[Row] = ()) -> BoxColumns:
    """`rows` are some from under the header, and as long. An empty name in the header is never recognised."""
    folded, mapping = list(map(fold, header)), source.columns or {}
    positions = {}
    for role, column in mapping.items():
        if column is not None:
            if column not in header and fold(column) not in folded:
                raise ConfigError(
                    f"`source.columns.{role}`: {file} has no column {column!r}. {suggest(column, header)}"
                )
            positions[role] = header.index(column) if column in header else folded.index(fold(column))
    if {"x0", "y0", "x1", "y1"} <= set(folded) and "x2" not in folded:  # x1 is then the far corner
        folded = [{"x0": "xmin", "y0": "ymin", "x1": "xmax", "y1": "ymax"}.get(name, name) for name in folded]
    if not {"w2", "width2"}.isdisjoint(folded):  # x2 is then a second box's
        folded = [f"second{name}" if name in ("x2", "y2") else name for name in folded]

    def candidates(role: str) -> list[int]:
        if role in mapping or role in positions:
            return [positions[role]] if role in positions else []
        free = {name: at for at, name in reversed(list(enumerate(folded))) if at not in positions.values()}
        return [free[name] for name in _USUAL_NAMES[role].split() if name in free]

    def find(roles: Sequence[str]) -> dict[str, int]:
        return {role: found[0] for role in roles if (found := candidates(role))}

    layouts = {name: find(roles) for name, roles in _LAYOUTS.items() if len(find(roles)) == 4 and "box" not in mapping}
    layout, geometry = _choose_geometry(layouts, folded, mapping)
    geometry = geometry or find(["box"])
    positions |= geometry
    rivals = {role: candidates(role) for role in ("image", "label")}
    positions |= find(("image", *_OPTIONAL))
    splits = [at for at, name in enumerate(folded) if at not in positions.values() and _has_splits(name, rows, at)]
    if splits and "split" not in mapping:
        positions["split"] = splits[0]

    if twice := [header[at] for at in positions.values() if folded[at] and folded.count(folded[at]) > 1]:
        raise DataError(f"{file}: its header has {twice[0]!r} twice. Give each column a name of its own.")
    columns = f"Its columns: {some_of(filter(None, header)) or 'none'}."
    if "image" not in positions or not geometry:
        what = "the image's name" if "image" not in positions else "the box"
        example = "{image: ..., label: ..., xmin: ..., ymin: ..., xmax: ..., ymax: ...}"
        raise DataError(
            f"{file}: no column was recognised as {what}. {columns} Map them with `source.columns: {example}`."
        )
    has_others = any(name and at not in positions.values() for at, name in enumerate(header))
    if "label" not in positions and "label" not in mapping and has_others:
        raise DataError(
            f"{file}: no column was recognised as the class. {columns} Set `source.columns: {{label: COLUMN}}`, or "
            "`{label: null}` if all boxes are of one class."
        )
    if not (source.box_format or layout):
        raise DataError(
            f"{file}: the order of the four numbers in one cell is unknown. Set `source.box_format`, such as xywh."
        )
    for role, found in rivals.items():
        _require_no_finer(file, header, rows, role, found)
    layout = source.box_format if source.box_format and len(geometry) <= 4 else layout
    return BoxColumns(header, positions, tuple(geometry), layout, {"imageid", "labelname"} <= set(folded))


def _choose_geometry(
    layouts: dict[str, dict[str, int]], folded: Row, mapping: dict[str, Any]
) -> tuple[str, dict[str, int]]:
    """What the config maps comes first. Numbered columns come last: beside another box, they are its landmarks."""
    numbered = {(int(match[2]), match[1]): at for at, name in enumerate(folded) if (match := _NUMBERED.fullmatch(name))}
    numbers = sorted({number for number, _ in numbered if {(number, "x"), (number, "y")} <= numbered.keys()})
    polygon = {f"{axis}{number}": numbered[number, axis] for number in numbers for axis in "xy"}
    if len(numbers) > 2 and mapping.keys().isdisjoint({"box", *itertools.chain(*_LAYOUTS.values())}):
        plain = ["" if at in polygon.values() else name for at, name in enumerate(folded)]
        for name, roles in _LAYOUTS.items():
            found = {
                role: plain.index(one) for role in roles for one in _USUAL_NAMES[role].split()[::-1] if one in plain
            }
            if len(found) == 4:
                return name, found
        return "xyxy", polygon
    layout = max(layouts, key=lambda name: len(mapping.keys() & layouts[name]), default="")
    return layout, layouts.get(layout, {})


def _has_splits(name: str, rows: Sequence[Row], column: int) -> bool:
    """One word alone shows it only under a fitting name: a status may be `valid`, and a vehicle a `train`."""
    cells = [row[column].lower() for row in rows if row[column] and name]
    words = list(filter(SPLIT_VALUE.fullmatch, cells))
    return 2 * len(words) > len(cells) and (len(set(words)) > 1 or _SPLIT_NAME.fullmatch(name) is not None)


def _require_no_finer(file: str, header: Row, rows: Sequence[Row], role: str, found: list[int]) -> None:
    """A second column for a role is harmless if it only repeats the first, as an id does a name."""
    for rival in (at for at in found[1:] if fold(header[at]) not in _VAGUE_NAMES):
        pairs = {(row[found[0]], row[rival]) for row in rows if row[rival]}
        if len(pairs) > len(dict(pairs)):
            first, second = header[found[0]], header[rival]
            raise DataError(
                f"{file}: both {first!r} and {second!r} may give the {role}, and they divide the rows differently. "
                f"Set `source.columns: {as_yaml({role: first})}` or `{as_yaml({role: second})}`."
            )


def fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
