"""One entry under `features`."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator, StrictBool, model_validator

from shardwright.records.schema import DTypeName, Encoding, Feature, Schema, check_encoding, make_feature
from shardwright.settings import spellings
from shardwright.settings.section import Section, Text

if TYPE_CHECKING:
    from shardwright.inspection.foreign.forms import Assumption


class FeatureSpec(Section):
    """With no `dtype`, the dtype is inferred, and so is the shape unless it is given."""

    dtype: DTypeName | None = None
    shape: Annotated[Any, PlainValidator(spellings.parse_shape)] = None
    encoding: Encoding | None = None
    shape_key: Text | None = None
    optional: StrictBool = False
    ragged: StrictBool = False
    default: Any = None
    column: str | None = Field(default=None, alias="from")
    file: Text | None = None
    classes: Annotated[Any, PlainValidator(spellings.parse_classes)] = None
    offsets: str | None = None
    lengths: str | None = None

    def source_column(self, name: str) -> str:
        """The column of a batch that holds the values of the feature `name`."""
        return name if self.file or self.bounds else self.column or name

    def assumption(self, name: str) -> "Assumption":
        """What this says of a TFRecord's key."""
        from shardwright.inspection.foreign.forms import Assumption

        shape = () if self.shape is None and self.dtype and self.is_declared else self.shape
        is_required = not self.optional and self.default is None
        return Assumption(self.source_column(name), self.dtype, shape, self.encoding, self.shape_key, is_required)

    @property
    def bounds(self) -> str | None:
        return self.offsets or self.lengths

    @property
    def file_columns(self) -> list[str]:
        return spellings.template_columns(self.file or "")

    @property
    def is_sequence(self) -> bool:
        return any(wildcard in (self.file or "") for wildcard in "*?")

    @property
    def is_declared(self) -> bool:
        """Whether nothing about it has to be inferred."""
        has_shape = self.shape is not None or not (
            self.bounds or self.ragged or (self.file and (self.is_sequence or self.dtype not in ("bytes", "string")))
        )
        return self.dtype is not None and has_shape and self.classes != "auto"

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, spec: Any) -> Any:
        return {"dtype": spec} if isinstance(spec, str) else {} if spec is None else spec

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.file and not self.file_columns:
            raise ValueError('`file` needs a column in braces, such as "scans/{id}.npy"')
        if (self.offsets and self.lengths) or (self.file and (self.bounds or self.column)):
            raise ValueError("give only one of `offsets`, `lengths` and `file`, and `from` not with `file`")
        if self.ragged and self.shape is not None and (len(self.shape) < 2 or set(self.shape) != {None}):
            raise ValueError("the shape of a `ragged` feature is two or more nulls, such as [null, null]")
        if self.classes and "int" not in (self.dtype or "int64"):
            raise ValueError("a feature with `classes` stores ids, so its dtype must be an integer one")
        if self.dtype and self.encoding:
            check_encoding(self.dtype, self.shape or (), self.encoding)
        if self.is_declared and self.shape_key and not self.shape:
            raise ValueError("a scalar stores no shape, so it takes no shape_key. Did you leave out `shape`?")
        return self


def declared_features(specs: dict[str, FeatureSpec]) -> dict[str, Feature]:
    return {
        name: make_feature(name, spec.dtype, spec.shape or (), spec.encoding, shape_key=spec.shape_key)
        for name, spec in specs.items()
        if spec.dtype and spec.is_declared
    }


def _keys_are_distinct(specs: dict[str, FeatureSpec]) -> dict[str, FeatureSpec]:
    Schema(features=declared_features(specs))
    return specs


Features = Annotated[dict[Text, FeatureSpec], Field(min_length=1), AfterValidator(_keys_are_distinct)]
