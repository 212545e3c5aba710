"""Which of an input's columns a build reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.records.errors import DataError
from shardwright.records.schema import named_axes
from shardwright.transforms.settings import Settings


@dataclass(frozen=True)
class Selection:
    named: frozenset[str]  # the columns that the config uses by name
    takes_others: bool = True
    excluded: frozenset[str] = frozenset()

    @staticmethod
    def of(settings: Settings) -> "Selection":
        named = {settings.split_by} if settings.split_by else set()
        for name, spec in (settings.features or {}).items():
            named |= {spec.column or name, *(dimension for _, dimension in named_axes(spec.shape or ()))}
        return Selection(frozenset(named), settings.infers_other_columns, frozenset(settings.exclude))

    def wants(self, column: str) -> bool:
        """Whether the column, or a field nested in it, is needed."""
        if column in self.named or self.is_other(column):
            return True
        return any(name.startswith(column + "/") for name in self.named)

    def is_other(self, column: str) -> bool:
        """Whether the column becomes a feature without being declared."""
        return self.takes_others and self.excluded.isdisjoint([column, *parents_of(column)])


def parents_of(column: str) -> Iterator[str]:
    while "/" in column:
        column = column.rpartition("/")[0]
        yield column


def unsupported(file: str, column: str, found: object) -> DataError:
    return DataError(
        f"{file}: column {column!r} is of type {found}, which has no faithful form in a TFRecord. "
        f"Leave it out with `exclude: [{column}]`, or convert it to numbers or text."
    )
