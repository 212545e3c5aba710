"""Values in scratch files. The reader declares their type, so a file can name no class and run no code.

A value is stored as a checksum, its number of parts, their sizes and the parts. The last part is MessagePack, and
the others are the memory of its arrays, which is written and read with no copy in between.
"""

import dataclasses
import io
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple, TypeVar, get_args, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from msgspec import msgpack
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from pydantic import BaseModel

from shardwright.records import storage
from shardwright.records.dtypes import DTYPES, Array
from shardwright.records.errors import DataError

_Value = TypeVar("_Value")
_HEADER = struct.Struct("<QQ")  # the checksum, and the number of parts
_NATIVE = frozenset({float, bool, bytes, type(None)})


class Untyped(NamedTuple):
    """A user's value, to be read as `Any`. It keeps its types, which must be among those that this module lists."""

    value: Any


class _Extension:
    """Unlike msgspec's own, it can be a dict's key."""

    def __init__(self, code: int, arguments: Any) -> None:
        self.packed = msgpack.Ext(code, _encode(arguments))


def dumps(value: Any) -> bytes:
    dump(value, stream := io.BytesIO())
    return stream.getvalue()


def loads(content: bytes, kind: type[_Value]) -> _Value:
    values = list(load_all(io.BytesIO(content), kind))
    if len(values) != 1:
        raise _damaged("A scratch file", f"it holds {len(values)} values, not one")
    return values[0]


def dump(value: Any, stream: BinaryIO) -> None:
    """Appends a value. Raises TypeError if there is no form for something in it."""
    parts: list[Array] = []
    parts.append(np.frombuffer(_encode(_pack(value, parts, is_typed=True)), np.uint8))
    stream.write(_HEADER.pack(_checksum(parts), len(parts)) + np.array(list(map(len, parts)), "<u8").tobytes())
    for part in parts:
        stream.write(part.data)


def load_all(stream: BinaryIO, kind: type[_Value], name: str = "A scratch file") -> Iterator[_Value]:
    """Each value that was appended to a file. Raises DataError if one is damaged, or is of another type."""
    left = stream.seek(0, io.SEEK_END)
    stream.seek(0)

    def read(size: int) -> Array:
        nonlocal left
        left -= size
        if left < 0 or storage.read_into(stream, (part := np.empty(size, np.uint8)).data) < size:
            raise _damaged(name, "it is cut short")
        return part

    while left:
        checksum, count = _HEADER.unpack(read(_HEADER.size).data)
        parts = list(map(read, read(8 * count).view("<u8").tolist()))
        if checksum != _checksum(parts):
            raise _damaged(name, "its checksum does not match")
        try:
            value = msgspec.convert(_unpack(parts[-1].data, parts), kind, dec_hook=_convert)
        except Exception as error:  # each library has errors of its own for a value that it cannot make
            raise _damaged(name, str(error)) from None
        yield value


def _damaged(name: str, cause: str) -> DataError:
    return DataError(f"{name} is damaged ({cause}). Run the command again, with nothing else writing to its folder.")


def _checksum(parts: list[Array]) -> int:
    total = xxhash.xxh3_64()
    for part in parts:
        total.update(part.data)
    return total.intdigest()


def _make_array(dtype: Any, shape: list[int], content: Array) -> Array:
    """`frombuffer` refuses a dtype that holds pointers."""
    return np.frombuffer(content, DTYPES[dtype].numpy if dtype == "bfloat16" else descr_to_dtype(dtype)).reshape(shape)


def _make_arrow(kind: str, length: int, offset: int, buffers: list[Array | None]) -> pa.Array:
    own = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    array = pa.Array.from_buffers(pa.type_for_alias(kind), length, own, offset=offset)
    array.validate(full=True)
    return array


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


# All that a file can have made besides MessagePack's own types. A position in this table is an extension's code.
_MAKERS: dict[str, Callable[..., Any]] = {
    "array": _make_array,
    "scalar": lambda array: array[()],
    "arrow": _make_arrow,
    "str": lambda content: content.decode(errors="surrogatepass"),
    "int": lambda digits: int(digits, 16),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "complex": complex,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": lambda text, zone: _in_zone(datetime.fromisoformat(text), zone),
    "timedelta": timedelta,
    "Timestamp": lambda text, zone: _in_zone(import_module("pandas").Timestamp(text), zone),
    "Timedelta": lambda text: import_module("pandas").Timedelta(text),
    "Decimal": Decimal,
    "UUID": UUID,
}
_CODES, _BY_CODE, _PART = {name: code for code, name in enumerate(_MAKERS)}, list(_MAKERS.values()), len(_MAKERS)


def _pack(value: Any, parts: list[Array], is_typed: bool) -> Any:
    """As MessagePack can hold it. Where a declared type will say what it was, only its content is kept."""
    kind = type(value)
    if kind in _NATIVE or (kind is int and -(2**63) <= value < 2**64):
        return value
    if kind is str and (value.isascii() or value.isprintable()):  # and so has no lone surrogate
        return value
    if isinstance(value, dict):
        return {_pack(key, parts, is_typed): _pack(item, parts, is_typed) for key, item in value.items()}
    if kind is Untyped:
        return _pack(value.value, parts, is_typed=False)
    if kind is list or (is_typed and isinstance(value, tuple | set | frozenset)):
        return tuple([_pack(item, parts, is_typed) for item in value])  # which can be a key
    if is_typed and dataclasses.is_dataclass(value):
        return {one.name: _pack(getattr(value, one.name), parts, is_typed) for one in dataclasses.fields(value)}
    if is_typed and isinstance(value, BaseModel | np.generic):
        return _pack(value.model_dump() if isinstance(value, BaseModel) else value.item(), parts, is_typed)
    if isinstance(value, pa.Buffer | memoryview):
        parts.append(np.frombuffer(value, np.uint8))
        return _Extension(_PART, len(parts) - 1)
    name, *arguments = _take_apart(value)
    return _Extension(_CODES[name], _pack(arguments, parts, is_typed=False))


def _take_apart(value: Any) -> tuple[Any, ...]:
    """The name of its maker, and that one's arguments."""
    kind, is_of_pandas = type(value), type(value).__module__.startswith("pandas")
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        dtype = "bfloat16" if value.dtype.type.__name__ == "bfloat16" else dtype_to_descr(value.dtype)
        return "array", dtype, list(value.shape), np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if isinstance(value, pa.Array) and not value.type.num_fields:
        return "arrow", str(value.type), len(value), value.offset, value.buffers()
    if isinstance(value, str):
        return "str", value.encode(errors="surrogatepass")
    if isinstance(value, int):
        return "int", hex(value)
    if isinstance(value, datetime):
        return "Timestamp" if is_of_pandas else "datetime", value.isoformat(), getattr(value.tzinfo, "key", None)
    if isinstance(value, timedelta) and is_of_pandas:  # which counts nanoseconds
        return "Timedelta", str(value)
    if isinstance(value, timedelta):
        return "timedelta", value.days, value.seconds, value.microseconds
    if kind in (tuple, set, frozenset):
        return kind.__name__, list(value)
    if kind in (complex, date, time, Decimal, UUID):
        return kind.__name__, str(value)
    raise TypeError(f"a value of type {kind.__name__} cannot be stored")


def _encode(packed: Any) -> bytes:
    return msgpack.encode(packed, enc_hook=lambda extension: extension.packed)


def _unpack(content: memoryview, parts: list[Array]) -> Any:
    def make(code: int, data: memoryview) -> Any:
        return parts[msgpack.decode(data)] if code == _PART else _BY_CODE[code](*_unpack(data, parts))

    return msgpack.decode(content, ext_hook=make)


def _convert(kind: Any, value: Any) -> Any:
    """For the types that msgspec does not know. It checks that the result is of the declared one."""
    if get_origin(kind) is Counter:
        return Counter(msgspec.convert(value, dict[*get_args(kind), int], dec_hook=_convert))  # type: ignore[misc]
    return kind.model_validate(value) if isinstance(kind, type) and issubclass(kind, BaseModel) else value
