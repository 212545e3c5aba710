"""What a config can say."""

import posixpath
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    field_validator,
    model_validator,
)

from shardwright.records.errors import suggest
from shardwright.records.manifest import Compression
from shardwright.records.schema import (
    MAX_RANK,
    Dimension,
    Encoding,
    Schema,
    Shape,
    check_dtype,
    check_encoding,
    make_feature,
)

TRAIN = "train"
_TABLE_KEYS = ("features", "exclude")
_IMAGE_KEYS = ("max_side", "exif", "rotate_upright", "overhanging_boxes", "empty_boxes", "trust_boxes", "label_map")
_LARGEST_RECORD = 2**31 - 1
_BYTE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _file_name_part(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", name) or ".tfrecord" in name:
        raise ValueError(f"{name!r} goes into file names, so it can have only letters, digits and _ . + -")
    return name


def _dimension(size: Any) -> Dimension:
    if size in (None, -1, "None", "?"):  # as Python, NumPy and TensorFlow's messages spell it
        return None
    if isinstance(size, str) and size.isdecimal():
        return int(size)
    if (isinstance(size, str) and size) or (type(size) is int and size >= 0):
        return size
    raise ValueError(f"a dimension is a size, null or a name, not {size!r}")


def _shape(shape: Any) -> Shape | None:
    if shape is None or shape == "any":
        return shape
    if not isinstance(shape, list | tuple) or len(shape) > MAX_RANK:
        raise ValueError(f"a shape is `any`, or a list of up to {MAX_RANK} dimensions such as [null, 4], not {shape!r}")
    return tuple(map(_dimension, shape))


def _byte_size(size: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", str(size).lower())
    if not match or match[2] not in _BYTE_UNITS or not float(match[1]):
        raise ValueError(f"a size is a number of bytes, or such as 512KiB, 100MB or 1GiB, not {size!r}")
    return int(float(match[1]) * _BYTE_UNITS[match[2]])


def _count_or_share(allowed: Any) -> int | str:
    if (
        isinstance(allowed, str)
        and (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *%", allowed))
        and float(match[1]) <= 100
    ):
        return allowed
    if re.fullmatch(r"\d+", str(allowed)):
        return int(allowed)
    raise ValueError(f"give a count such as 10, or a share such as 0.1%, not {allowed!r}")


def _as_list(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _paths(path: Any) -> str | dict[str, str] | None:
    if path is None or (isinstance(path, str) and path):
        return path
    if isinstance(path, dict) and path and all(isinstance(one, str) and one for one in path.values()):
        return {_file_name_part(str(split)): one for split, one in path.items()}
    raise ValueError(
        f"give a file, a folder or a glob, or one for each split as {{train: ..., test: ...}}, not {path!r}"
    )


Name = Annotated[str, AfterValidator(_file_name_part)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Frame = Literal["auto", "upright", "stored"]
Paths = Annotated[str | dict[str, str] | None, PlainValidator(_paths)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, serialize_by_alias=True)


class FeatureSpec(Section):
    """With no `dtype`, the dtype is inferred, and so is the shape unless it is given."""

    dtype: Annotated[str, AfterValidator(check_dtype)] | None = None
    shape: Annotated[Any, PlainValidator(_shape)] = None
    encoding: Encoding | None = None
    shape_key: str | None = Field(default=None, min_length=1)
    optional: StrictBool = False
    default: Any = None
    column: str | None = Field(default=None, alias="from")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, spec: Any) -> Any:
        return {"dtype": spec} if isinstance(spec, str) else {} if spec is None else spec

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.dtype and self.encoding:
            check_encoding(self.dtype, self.shape or (), self.encoding)
        if self.dtype and self.shape_key and not self.shape:
            raise ValueError("a scalar stores no shape, so it takes no shape_key. Did you leave out `shape`?")
        return self


class SourceSpec(Section):
    format: str
    path: Paths = None
    records: Literal["rows", "files"] = "rows"
    columns: dict[str, Any] | None = None
    delimiter: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    quotes: StrictBool | None = None
    images: Annotated[Any, PlainValidator(lambda images: images if images is False else _paths(images))] = None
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

    @model_validator(mode="after")
    def _suits_format(self) -> Self:
        from shardwright.transforms.sources import reader_class

        reader = reader_class(self.format)
        for key in sorted(self.model_fields_set - {"format", "path", *reader.options}):
            raise ValueError(f"`{key}` does not apply to format {self.format}")
        if self.ignore_splits and isinstance(self.path, dict):
            raise ValueError("`ignore_splits` is for splits that the input gives. Give `path` without splits")
        reader.check_source(self)
        return self


class Limits(Section):
    record_size: Annotated[int, BeforeValidator(_byte_size)] = 1 << 30
    image_pixels: int = Field(default=250_000_000, ge=1)

    @field_validator("record_size")
    @classmethod
    def _within_protobuf(cls, size: int) -> int:
        if size > _LARGEST_RECORD + 1:
            raise ValueError("protobuf cannot parse a record past 2GiB")
        return min(size, _LARGEST_RECORD)


class Settings(Section):
    name: Name | None = None
    source: SourceSpec
    features: dict[Annotated[str, Field(min_length=1)], FeatureSpec] | None = Field(default=None, min_length=1)
    other_columns: Literal["drop", "keep"] = "drop"
    exclude: Names = []
    splits: dict[Name, Annotated[float, Field(ge=0, le=1)]] | None = None
    split_by: str | None = None
    shuffle: StrictBool = True
    seed: int = 0
    num_shards: int | None = Field(default=None, ge=1, le=99_999)
    compression: Compression = "none"
    max_rejects: Annotated[Any, PlainValidator(_count_or_share)] = 0
    limits: Limits = Limits()
    image_check: Literal["decode", "header"] = "decode"
    max_side: int | None = Field(default=None, ge=1)
    exif: Frame = "auto"
    rotate_upright: StrictBool = False
    overhanging_boxes: Literal["clip", "reject"] = "clip"
    empty_boxes: Literal["drop", "reject"] = "drop"
    trust_boxes: StrictBool = False
    label_map: str | list[str] | dict[str, int] | None = None
    output: str = Field(min_length=1)

    @model_validator(mode="after")
    def _suits_source(self) -> Self:
        from shardwright.transforms.sources import reader_class

        has_images = reader_class(self.source.format).has_images
        for key in _TABLE_KEYS if has_images else _IMAGE_KEYS:
            if getattr(self, key) != Settings.model_fields[key].default:
                why = ", whose records have fixed keys" if has_images else ", which has no images"
                raise ValueError(f"`{key}` does not apply to format {self.source.format}{why}")
        return self

    @field_validator("compression", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return str(name).lower()

    @field_validator("splits")
    @classmethod
    def _shares_add_up(cls, shares: dict[str, float] | None) -> dict[str, float] | None:
        if shares is not None and abs(sum(shares.values()) - 1) > 1e-3:
            raise ValueError(f"the shares add up to {sum(shares.values()):g}, but must add up to 1")
        return shares

    @field_validator("features")
    @classmethod
    def _keys_are_distinct(cls, specs: dict[str, FeatureSpec] | None) -> dict[str, FeatureSpec] | None:
        declared = {
            name: make_feature(name, spec.dtype, spec.shape or (), spec.encoding, shape_key=spec.shape_key)
            for name, spec in (specs or {}).items()
            if spec.dtype
        }
        Schema(features=declared)
        return specs

    @property
    def dataset_name(self) -> str:
        folder = posixpath.basename(self.output.rstrip("/"))
        return self.name or re.sub(r"\W+", "_", folder).strip("_") or "dataset"

    @property
    def infers_other_columns(self) -> bool:
        return self.features is None or self.other_columns == "keep"

    def rejects_allowed(self, read: int) -> int:
        if isinstance(self.max_rejects, int):
            return self.max_rejects
        return int(float(self.max_rejects.rstrip("% ")) * read / 100 + 1e-9)
