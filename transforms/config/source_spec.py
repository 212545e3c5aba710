"""One entry under `source`."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    PositiveInt,
    StrictBool,
    field_validator,
    model_validator,
)

from shardwright.records.errors import suggest
from shardwright.transforms.config import spellings
from shardwright.transforms.config.section import Name, Names, Section

_OF_ALL_FORMATS = ("format", "path", "split", "ignore")

Frame = Literal["auto", "upright", "stored"]
Function = Annotated[str, PlainValidator(spellings.parse_function)]
Paths = Annotated[Any, PlainValidator(spellings.parse_paths)]


class Choosing(Section):
    """Keys of a source that the top level can also give, for all sources."""

    where: Annotated[Any, PlainValidator(spellings.parse_conditions)] = {}
    last: dict[str, PositiveInt] = {}
    preprocess: Function | None = None
    depends_on: Names = []


class SourceSpec(Choosing):
    format: str
    split: Name | None = None
    reader: Function | None = None
    path: Paths = None
    records: Literal["rows", "files"] = "rows"
    columns: dict[str, Any] | None = None
    delimiter: str | None = Field(default=None, pattern=r"^[\t\x01\x1f -!#-~]$")
    quotes: StrictBool | None = None
    encoding: Annotated[str, AfterValidator(spellings.parse_encoding)] | None = None
    header_line: PositiveInt | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names = []
    all_rows: StrictBool = False
    day_first: StrictBool | None = None
    field: str | None = None
    orient: Literal["records", "columns", "index"] | None = None
    strip: Names = []
    ignore: Names = []
    images: Annotated[Any, PlainValidator(spellings.parse_folders)] = None
    names: str | list[str] | None = None
    units: Literal["pixels", "fractions"] | None = None
    box_format: Literal["xyxy", "xywh", "cxcywh", "yxyx", "yxhw", "xxyy"] | None = None
    confidence: Literal["ignore"] | float | None = None
    masks: StrictBool = False
    keypoints: StrictBool = False
    decode: StrictBool = False
    exif: Frame | None = None
    rename_classes: dict[str, Annotated[str, Field(min_length=1)]] = {}
    drop_classes: Names = []
    keep_classes: Names | None = None
    ignore_splits: StrictBool = False

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        from shardwright.transforms.sources import FORMATS

        if name not in FORMATS:
            raise ValueError(f"{name!r} is not a format. {suggest(name, FORMATS)}")
        return name

    @property
    def runs_user_code(self) -> bool:
        return bool(self.preprocess or self.reader)

    @model_validator(mode="after")
    def _suits_format(self) -> Self:
        from shardwright.transforms.sources import reader_class

        reader = reader_class(self.format)
        for key in sorted(self.model_fields_set - {*_OF_ALL_FORMATS, *Choosing.model_fields, *reader.options}):
            raise ValueError(f"`{key}` does not apply to format {self.format}")
        if self.ignore_splits and isinstance(self.path, dict):
            raise ValueError("`ignore_splits` is for splits that the input gives. Give `path` without splits")
        if self.split and (self.ignore_splits or isinstance(self.path, dict)):
            raise ValueError("`split` puts the whole source into one split, so it goes with a plain `path` alone")
        reader.check_source(self)
        return self
