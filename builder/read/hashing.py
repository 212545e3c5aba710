"""The hash of a snapshot, whatever the order of its keys. These hashes decide the order of a dataset."""

import functools
from itertools import chain
from typing import Any

import numpy as np
import xxhash
from msgspec import json

from shardwright.columns.snapshot import PLAIN

_SMALL_BYTES = 1 << 16  # larger arrays are hashed where they lie
_NUMBERS, _SCALARS = frozenset({int, float}), frozenset({int, float, bool, str, type(None)})


def hash_content(record: dict[str, Any]) -> int:
    """As `_hash_any`, and several times sooner for the commonest records."""
    pieces: list[bytes] = []
    for key in sorted(record):
        if (kind := type(value := record[key])) is np.ndarray and value.ndim and value.nbytes < _SMALL_BYTES:
            pieces += _heading(key, value.dtype, value.shape), value.tobytes()
        elif kind in _SCALARS:
            pieces.append(f"{key!a},{value!a},".encode())
        elif kind is list and (spelled := _spell_numbers(value)):
            pieces += f"{key!a},".encode(), spelled
        else:
            return _hash_any(record)
    return xxhash.xxh3_64_intdigest(b"".join(pieces))


def _hash_any(record: dict[str, Any]) -> int:
    total = xxhash.xxh3_64()

    def add(value: Any) -> None:
        if isinstance(value, dict):
            for key in sorted(value):
                add(key)
                add(value[key])
        elif isinstance(value, np.ndarray) and value.ndim:
            total.update(f"{value.dtype.name}{value.shape}".encode())
            total.update(value.reshape(-1).view(np.uint8).data)
        elif isinstance(value, list) and not PLAIN.issuperset(map(type, value)):
            total.update(b"[%d" % len(value))
            for item in value:
                add(item)
        else:
            plain = value.item() if isinstance(value, np.generic | np.ndarray) else value
            total.update(b"%d:%b" % (len(plain), plain) if type(plain) is bytes else f"{plain!a},".encode())

    add(record)
    return total.intdigest()


@functools.lru_cache(4096)
def _heading(key: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return f"{key!a},{dtype.name}{shape}".encode()


def _spell_numbers(values: list[Any]) -> bytes | None:
    """A list of numbers, or of such lists. msgspec finds the digits of `repr` in a tenth of its time."""
    is_nested = (kinds := set(map(type, values))) == {list}
    if not _NUMBERS.issuperset(map(type, chain.from_iterable(values)) if is_nested else kinds):
        return None
    text = json.encode(values)
    is_alike = not (b"e" in text or b"n" in text or b"0.0000" in text)  # it spells exponents and NaN in its own way
    text = text.replace(b",", b", ") if is_alike else repr(values).encode()
    return b"[%d%b," % (len(values), text[1:-1].replace(b"], ", b"],")) if is_nested else text + b","
