"""A table with a box on each row."""

import csv
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any, TextIO

from shardwright.records.errors import DataError, counted
from shardwright.transforms.columns import local_numbers
from shardwright.transforms.columns.text import NO_VALUE
from shardwright.transforms.config.source_spec import SourceSpec
from shardwright.transforms.detection.annotations import AnnotatedImage, Box, Note, Parsed, to_flag, to_number, to_size
from shardwright.transforms.detection.finder import usual_folders
from shardwright.transforms.detection.formats.box_columns import BoxColumns, check_mapping, find_columns
from shardwright.transforms.detection.formats.grouping import Grouping
from shardwright.transforms.detection.reader import BOX_OPTIONS, ImageReader
from shardwright.transforms.sources.csv import CsvReader
from shardwright.transforms.sources.decoding import START_BYTES, open_text
from shardwright.transforms.sources.dialect import find_dialect, table_of
from shardwright.transforms.sources.listing import Input

# By which of the cells after the image's name are numbers.
_HEADERLESS: dict[tuple[bool, ...], list[str]] = {
    (True, True, True, True, False): ["image", "xmin", "ymin", "xmax", "ymax", "label"],
    (False, True, True, True, True): ["image", "label", "xmin", "ymin", "xmax", "ymax"],
}


class BoxCsvReader(ImageReader):
    suffixes = CsvReader.suffixes
    options = (*BOX_OPTIONS, "columns", "delimiter", "header_line", "decimal")

    @classmethod
    def check_source(cls, source: SourceSpec) -> None:
        super().check_source(source)
        check_mapping(source.columns or {})

    def find_inputs(self) -> list[Input]:
        return self.named_splits(super().find_inputs())

    def parse(self, file: Input) -> Iterator[Parsed]:
        with Grouping() as by_image:
            with open_text(file.path, self.source.encoding, self.job.settings.limits.growth) as text:
                columns, has_decimal_commas, is_small = self._scan(file, text, by_image)
            in_fractions = self.source.units == "fractions" or (
                self.source.units is None and (columns.in_fractions or is_small)
            )
            if in_fractions and not self.source.units and not columns.in_fractions:
                message = "No coordinate is past 1, so they are read as fractions. `source.units` settles this."
                yield Note(file.name, "coordinates read as fractions", message)
            names, folder = by_image.keys(), None
            if self.source.images is not False:
                folder = self.folders.choose(file.split, usual_folders(file.path), names)
            for name in names:
                rows = by_image.take(name)
                image = AnnotatedImage(origin=file.origin("line"), row=rows[0][0], name=name, split=file.split)
                image.in_fractions = in_fractions
                for line, cells in rows:
                    self._add_row(image, columns, line, cells, has_decimal_commas or in_fractions)
                if folder:
                    folder.attach(image)
                yield image

    def _scan(self, file: Input, text: TextIO, by_image: Grouping) -> tuple[BoxColumns, bool, bool]:
        """Groups the rows. Returns the columns, whether a comma is surely decimal, and whether boxes are fractions."""
        dialect = find_dialect(start := text.read(START_BYTES), self.source.delimiter, self.source.header_line)
        delimiter, mark = dialect.delimiter, self.source.decimal
        text.seek(0)
        lines = ("\n" if number < dialect.lines_above else line for number, line in enumerate(text))
        rows = _numbered(file, csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
        line, header = next(rows, (1, []))
        is_number = [math.isfinite(to_number(cell or 0)) for cell in header]
        if sum(is_number) >= 4 and not self.source.columns:
            if (names := _HEADERLESS.get(tuple(is_number[1:]))) is None:
                raise DataError(f"{file.name} has no header, and its columns cannot be told apart. Add a header row.")
            rows, header = itertools.chain([(line, header)], rows), names
        columns = find_columns(file.name, header, self.source)
        boxes = small = 0
        numeric = {at for role, at in columns.positions.items() if role not in ("image", "label", "box")}
        if not mark and delimiter != ",":
            first = table_of(start, dialect)[1:]
            has_points = any(local_numbers.points_in(first, at) == "decimal" for at in numeric)
            has_commas = local_numbers.has_decimal_commas(first, set(range(columns.width)) - numeric)
            mark = "," if has_commas and not has_points else None
        for line, cells in rows:
            if mark:
                cells = [
                    local_numbers.to_plain_cell(one, mark) if at in numeric else one for at, one in enumerate(cells)
                ]
            name = columns.cell(cells, "image").removeprefix("./") or f"line {line}"
            by_image.add(name, (line, cells), 64 * (2 + len(cells)))
            written = _coordinates(columns, cells)
            numbers = [abs(_number(cell)) for cell in written]
            if any(numbers) and all(map(math.isfinite, numbers)):
                boxes, small = boxes + 1, small + (max(numbers) <= 1.1 and not "".join(written).isdecimal())
        return columns, delimiter != ",", small > 0.9 * boxes

    def _add_row(
        self, image: AnnotatedImage, columns: BoxColumns, line: int, cells: list[str], is_decimal: bool
    ) -> None:
        if len(cells) != columns.width or not columns.cell(cells, "image"):
            uneven = f"has {counted(len(cells), 'cell')} on line {line}, but the header has {columns.width}."
            nameless = f"has no image name on line {line}."
            image.reject(None, "faulty row", uneven if len(cells) != columns.width else nameless)
            return
        image.declared_size = image.declared_size or to_size(
            *(columns.cell(cells, f"image_{side}") for side in ("width", "height"))
        )
        written, label = _coordinates(columns, cells), columns.cell(cells, "label")
        if all(cell.lower() in ("", "nan", *NO_VALUE) for cell in written):  # how a table names an image with no boxes
            return
        if not is_decimal and (
            odd := next((cell for cell in written if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell)), None)
        ):
            image.reject(
                "bbox",
                "ambiguous number",
                f"has {odd} on line {line}, whose comma may be decimal or not. Give `source.decimal`.",
            )
        if not label and "label" in columns.positions:
            image.reject("image/object/class/text", "faulty class name", f"has no class on line {line}. Add it.")
            return
        a, b, c, d = map(_number, written)
        is_crowd, difficult, truncated = (
            to_flag(columns.cell(cells, flag)) for flag in ("is_crowd", "difficult", "truncated")
        )
        image.boxes.append(
            Box(label or "object", f"line {line}", (a, b, c, d), columns.layout, is_crowd, difficult, truncated)
        )


def _numbered(file: Input, reader: Any) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file.name}, line {line}: this is not CSV ({error}). Check its quotes.") from None


def _coordinates(columns: BoxColumns, cells: list[str]) -> list[str]:
    written = [columns.cell(cells, role) for role in columns.coordinates]
    if len(written) == 4:
        return written
    try:
        numbers = json.loads("[" + written[0].strip("[]()") + "]")
    except (ValueError, RecursionError):
        numbers = [None]
    return list(map(str, numbers)) if len(numbers) == 4 else ["nan" if numbers else ""] * 4


def _number(cell: str) -> float:
    if "," in cell and "." in cell:  # the later is the decimal mark
        cell = local_numbers.to_plain_cell(cell, max(",.", key=cell.rfind))
    return to_number(cell.replace(",", "."))
