"""The attributes by which netCDF and the CF conventions say what stored numbers stand for."""

import re
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.sources.arrays.stored import StoredArray, mapped, unreadable

_UNWRITTEN = 9.969209968386869e36  # netCDF's fill for floats that state none
_OTHER_SCALES = re.compile(r"(?i:scal(e|ing)[ _]?factor|slope|conversion)")
CF_ATTRIBUTES = (
    f"{_OTHER_SCALES.pattern}|add_offset|_FillValue|missing_value|valid_(range|min|max)|_Unsigned|units|calendar"
)
_EPOCH = re.compile(
    r"(?i)\s*([a-z]+?)s? since (\d{4})-(\d\d?)-(\d\d?)"
    r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?\s*(?:Z|UTC|\+?0+:?0*)?\s*"
)
_SECONDS = {
    "day": 86400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}
_FIRST_GREGORIAN_YEAR, _NANOSECOND_YEARS = 1583, range(1678, 2262)
_ANY = (-np.inf, np.inf)


def text_of(attribute: Any) -> str:
    attribute = attribute.item() if isinstance(attribute, np.ndarray) and attribute.size == 1 else attribute
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def stored_values(attribute: str) -> str:
    return f"For the values as they are stored, set `source.ignore: [{attribute}]`."


def decode_numbers(place: str, array: StoredArray, attributes: Mapping[str, Any], dataset: h5py.Dataset) -> StoredArray:
    """Packed numbers are unpacked, and missing ones become NaN."""
    for name in filter(_OTHER_SCALES.fullmatch, attributes.keys() - {"scale_factor"}):
        if _numbers(attributes[name]) not in ([], [1]):
            return unreadable(f"has the attribute {name}, by which its values may be scaled. {stored_values(name)}")
    scale, offset = _numbers(attributes.get("scale_factor", 1)), _numbers(attributes.get("add_offset", 0))
    if len(scale) != 1 or len(offset) != 1:
        name = "scale_factor" if len(scale) != 1 else "add_offset"
        return unreadable(f"has a {name} that is not one number. {stored_values(name)}")
    missing = [one for name in ("_FillValue", "missing_value") for one in _numbers(attributes.get(name, ()))]
    missing = [one for one in missing if not np.isnan(one)]
    if array.dtype.kind == "f" and float(dataset.fillvalue) == _UNWRITTEN:
        missing.append(_UNWRITTEN)
    kind, size, is_packed = array.dtype.kind, array.dtype.itemsize, (scale, offset) != ([1], [0])
    is_unsigned = kind == "i" and text_of(attributes.get("_Unsigned")).lower() == "true"
    low, high = _valid_range(attributes, array.dtype) if not is_unsigned else _ANY
    if not (missing or is_packed or (kind == "f" and (low, high) != _ANY)):
        return mapped(array, f"u{size}", lambda values: values) if is_unsigned else array
    stated = [np.asarray(attributes[name]).dtype for name in ("scale_factor", "add_offset") if name in attributes]
    dtype = np.result_type(np.float32, array.dtype, *stated)

    def decode(values: Array) -> Array:
        is_missing = (
            np.isin(values, np.array(missing, array.dtype if kind == "f" else None)) | (values < low) | (values > high)
        )
        if is_unsigned:
            values = values.astype(f"u{size}")
            is_missing |= np.isin(values, missing)
        if kind != "f" and (~is_missing & ((values > 2**53) | (values < -(2**53)))).any():
            raise DataError(
                f"{place} has a fill value, and integers that no float holds. {stored_values('_FillValue')}"
            )
        return np.where(is_missing, np.nan, values.astype(dtype) * scale[0] + offset[0])

    return mapped(array, dtype, decode)


def decode_times(array: StoredArray, attributes: Mapping[str, Any]) -> StoredArray:
    """Counts such as days since 2024-01-01, where each file can have a date of its own."""
    if not re.search(r" since \d", units := text_of(attributes.get("units"))):
        return array
    match, calendar = _EPOCH.fullmatch(units), text_of(attributes.get("calendar", "standard")).lower()
    is_gregorian = calendar == "proleptic_gregorian" or (
        calendar in ("standard", "gregorian") and match and int(match[2]) >= _FIRST_GREGORIAN_YEAR
    )
    if not (match and is_gregorian and match[1].lower() in _SECONDS):
        return unreadable(f"counts {units!r} in the {calendar} calendar, which is not read. {stored_values('units')}")
    month, day, hours, minutes, seconds = (float(number or 0) for number in match.groups()[2:])
    epoch = np.datetime64(match[2], "M") + int(month - 1) + np.timedelta64(int(day - 1), "D")
    epoch += np.timedelta64(round(1e6 * (3600 * hours + 60 * minutes + seconds)), "us")
    unit = "ns" if match[1].lower() == "nanosecond" and int(match[2]) in _NANOSECOND_YEARS else "us"
    step = 1 if unit == "ns" else 1e6 * _SECONDS[match[1].lower()]

    def decode(counts: Array) -> Array:
        is_exact = step == 1 and counts.dtype.kind != "f"  # a float would round such counts
        return epoch + (counts if is_exact else np.round(counts.astype(float) * step)).astype(f"m8[{unit}]")

    return mapped(array, f"M8[{unit}]", decode)


def _valid_range(attributes: Mapping[str, Any], dtype: np.dtype[Any]) -> tuple[float, float]:
    """In stored numbers. One of floats beside packed integers is of the unpacked numbers, and says nothing of these."""
    stated = {name: _numbers(value) for name, value in attributes.items() if name.startswith("valid_")}
    bounds = stated.get("valid_range") or [*stated.get("valid_min", _ANY[:1]), *stated.get("valid_max", _ANY[1:])]
    fits = dtype.kind == "f" or all(isinstance(bound, int) or np.isinf(bound) for bound in bounds)
    return (bounds[0], bounds[1]) if fits and len(bounds) == 2 and bounds[0] < bounds[1] else _ANY


def _numbers(attribute: Any) -> list[Any]:
    values = np.ravel(attribute)
    return values.tolist() if values.dtype.kind in "iuf" else []
