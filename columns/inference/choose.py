"""Chooses the dtype and the shape that hold all that was observed in a column."""

from collections.abc import Iterator

import numpy as np

from shardwright.columns.batch import NUMBER, OPAQUE16
from shardwright.columns.inference.cells import WORD
from shardwright.columns.inference.observation import Observation
from shardwright.columns.selection import exclusion
from shardwright.records.errors import DataError
from shardwright.records.schema import Shape


def choose_dtype(name: str, seen: Observation) -> str:
    if not seen.dtypes:
        return min(seen.empty_dtypes, default="float32" if choose_shape(seen) else "string")
    if OPAQUE16 in seen.dtypes:
        raise DataError(
            f"{seen.dtypes[OPAQUE16]}: {name} has two-byte values of no stated type. "
            "If they are bfloat16, declare that dtype under `features`."
        )
    if dtype := common_dtype(seen):
        return dtype
    found = " and ".join(
        f"{'a number too long for int64 and float64' if dtype == NUMBER else dtype} ({place})"
        for dtype, place in sorted(seen.dtypes.items())
    )
    raise DataError(
        f"No one dtype holds all the values of {name} exactly: it has {found}. Declare its dtype under `features` "
        f"(with `other_columns: keep` for the rest): as string it keeps every value as text, and as a number it "
        f"rejects the records that do not fit. Or leave it out with {exclusion(name)}."
    )


def doubt_about(name: str, seen: Observation) -> str | None:
    """Why the cells of a table do not settle its dtype."""
    if seen.is_typed or seen.is_from_path or not seen.cells.counts:
        return None
    return seen.cells.doubt(name, choose_dtype(name, seen), has_fractions="float64" in seen.dtypes)


def remarks_on_text(name: str, dtype: str, seen: Observation) -> Iterator[str]:
    words, numbers = seen.cells.counts[WORD], seen.cells.numbers
    if dtype != "string" or seen.is_flat or 9 * words >= numbers:  # an Example states its types
        return
    if not seen.is_typed and words:
        yield (
            f"{name} is stored as text, since {words:,} of its {words + numbers:,} cells are not numbers, such as "
            f"{seen.cells.examples[WORD]}. Declare its dtype to reject those rows and keep the numbers."
        )
    elif seen.is_typed and not words:
        yield f"{name} is stored as text, as the input has it, but spells numbers. Declare its dtype to store those."


def common_dtype(seen: Observation) -> str | None:
    dtypes = set(seen.dtypes)
    if dtypes <= {"string", "bytes"}:
        return min(dtypes)
    common = None if dtypes & {"string", "bytes", NUMBER, OPAQUE16} else _common_number(dtypes, seen)
    if not seen.is_typed and (common is None or ("bool" in dtypes and len(dtypes) > 1)):
        return "string"
    return common


def _common_number(dtypes: set[str], seen: Observation) -> str | None:
    if len(dtypes) == 1:
        return next(iter(dtypes))
    promoted = np.result_type(*sorted("float32" if dtype == "bfloat16" else dtype for dtype in dtypes))
    if promoted.kind in "iu":
        return promoted.name
    if all(dtype == "bool" or "int" in dtype for dtype in dtypes):  # uint64 beside a signed dtype
        return "uint64" if not seen.has_negative else None if seen.has_huge else "int64"
    return None if seen.has_inexact_integer else promoted.name


def choose_shape(seen: Observation) -> Shape:
    if seen.is_flat and 0 in seen.ranks and len(seen.sizes) == 1:
        return (None,)
    if len(seen.ranks) > 1 or min(seen.ranks, default=seen.least_rank) < seen.least_rank:
        return "any"
    # A size that is always 0 says only that no value has been seen yet.
    return tuple(next(iter(sizes)) or None if len(sizes) == 1 else None for sizes in seen.sizes)
