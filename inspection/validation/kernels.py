"""TensorFlow's operations through the C API of the library that its Python package ships.

They are the kernels that a trainer runs, without the seconds that `import tensorflow` takes. A property test holds the
results to those of `tf.raw_ops`.
"""

import contextlib
import ctypes
import glob
import importlib.util
import mmap
import os
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_ubyte, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.inspection.validation.in_file import InFile
from shardwright.records.dtypes import DTYPES, Array

_STRING, _INT, _BOOL, _TYPE, _SHAPE = 0, 1, 3, 4, 5  # TF_AttrType
_TEXT = DTYPES["bytes"].tensor_code
# bfloat16 comes back as its bits, which spares the import of its NumPy dtype.
_NUMPY_DTYPES = {one.tensor_code: name.replace("bfloat", "uint") for name, one in DTYPES.items() if not one.is_text}

_P = c_void_p
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_AllocateTensor": (_P, c_int, POINTER(c_int64), c_int, c_size_t),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorData": (_P, _P),
    "TF_TensorByteSize": (c_size_t, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_StringInit": (None, _P),
    "TF_StringAssignView": (None, _P, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
    "TFE_NewContextOptions": (_P,),
    "TFE_NewContext": (_P, _P, _P),
    "TFE_NewTensorHandle": (_P, _P, _P),
    "TFE_DeleteTensorHandle": (None, _P),
    "TFE_TensorHandleResolve": (_P, _P, _P),
    "TFE_NewOp": (_P, _P, c_char_p, _P),
    "TFE_DeleteOp": (None, _P),
    "TFE_OpAddInput": (None, _P, _P, _P),
    "TFE_OpAddInputList": (None, _P, POINTER(_P), c_int, _P),
    "TFE_OpGetAttrType": (c_int, _P, c_char_p, POINTER(c_ubyte), _P),
    "TFE_OpSetAttrInt": (None, _P, c_char_p, c_int64),
    "TFE_OpSetAttrBool": (None, _P, c_char_p, c_ubyte),
    "TFE_OpSetAttrType": (None, _P, c_char_p, c_int),
    "TFE_OpSetAttrString": (None, _P, c_char_p, c_char_p, c_size_t),
    "TFE_OpSetAttrTypeList": (None, _P, c_char_p, POINTER(c_int), c_int),
    "TFE_OpSetAttrStringList": (None, _P, c_char_p, POINTER(c_char_p), POINTER(c_size_t), c_int),
    "TFE_OpSetAttrShapeList": (None, _P, c_char_p, POINTER(POINTER(c_int64)), POINTER(c_int), c_int, _P),
    "TFE_Execute": (None, _P, POINTER(_P), POINTER(c_int), _P),
}
_STRING_BYTES = 24  # of a TF_TString


class KernelError(Exception):
    """TensorFlow refused an operation."""


@dataclass(frozen=True)
class Handle:
    """A tensor. It lives as long as its scope."""

    scope: "Scope"
    address: int

    def numpy(self) -> Array:
        return self.scope.read(self)


def load_kernels() -> "Kernels | None":
    """None where this TensorFlow has no such library, as on Windows."""
    spec = importlib.util.find_spec("tensorflow")
    for folder in (spec and spec.submodule_search_locations) or ():
        for name in glob.glob("libtensorflow_cc.*", root_dir=folder):
            with contextlib.suppress(OSError, AttributeError):
                return Kernels(ctypes.CDLL(os.path.join(folder, name)))
    return None


class Kernels:
    def __init__(self, library: ctypes.CDLL) -> None:
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        self._c, self._context = library, None
        with self.scope() as scope:
            self._context = scope.checked(library.TFE_NewContext, library.TFE_NewContextOptions())

    def scope(self) -> "contextlib.closing[Scope]":
        return contextlib.closing(Scope(self._c, self._context))


class Scope:
    """Runs operations as `parse.Operations` asks, for one thread, and frees their tensors when it is closed."""

    def __init__(self, library: Any, context: int | None) -> None:
        self._c, self._context, self._status = library, context, library.TF_NewStatus()
        self._handles: list[int] = []
        self._viewed: list[bytes] = []
        self._mapped: list[mmap.mmap] = []

    def close(self) -> None:
        library, self._c = self._c, None  # any later use fails in Python, and not in C
        for address in self._handles:
            library.TFE_DeleteTensorHandle(address)
        library.TF_DeleteStatus(self._status)
        self._viewed, self._mapped = [], []

    def __call__(self, name: str, /, **arguments: Any) -> Any:
        c = self._c
        # No operation that is used has more outputs than this.
        count = c_int(2 * sum(len(value) if isinstance(value, list) else 1 for value in arguments.values()))
        operation, addresses = self.checked(c.TFE_NewOp, self._context, name.encode()), (_P * count.value)()
        try:
            # Inputs first: TensorFlow infers attributes from them only until one is set.
            kinds = {key: self._attribute_kind(operation, key) for key in arguments}
            for value in (value for key, value in arguments.items() if kinds[key] is None):
                if isinstance(value, list):
                    handles = _c_array(_P, [self._handle(one) for one in value])
                    self.checked(c.TFE_OpAddInputList, operation, handles, len(value))
                else:
                    self.checked(c.TFE_OpAddInput, operation, self._handle(value))
            for key, kind in kinds.items():
                if kind is not None:
                    self._set_attribute(operation, key.encode(), kind, arguments[key])
            self.checked(c.TFE_Execute, operation, addresses, byref(count))
        finally:
            c.TFE_DeleteOp(operation)
        for mapped in self._mapped:  # or a record would stay in memory beside all that is made of it
            mapped.madvise(mmap.MADV_DONTNEED)
        outputs = [Handle(self, int(address or 0)) for address in addresses[: count.value]]
        self._handles += [output.address for output in outputs]
        return outputs[0] if len(outputs) == 1 else outputs

    def read(self, handle: Handle) -> Array:
        c = self._c
        tensor = self.checked(c.TFE_TensorHandleResolve, handle.address)
        shape = [c.TF_Dim(tensor, axis) for axis in range(c.TF_NumDims(tensor))]
        start, code = c.TF_TensorData(tensor) or 0, c.TF_TensorType(tensor)
        memory = (c_ubyte * c.TF_TensorByteSize(tensor)).from_address(start)
        weakref.finalize(memory, c.TF_DeleteTensor, tensor)  # numbers are not copied, and so outlive their scope
        if code != _TEXT:
            return np.frombuffer(memory if len(memory) else b"", _NUMPY_DTYPES[code]).reshape(shape)
        strings = np.empty(shape, object)
        for number in range(strings.size):
            one = start + _STRING_BYTES * number
            strings.reshape(-1)[number] = ctypes.string_at(c.TF_StringGetDataPointer(one), c.TF_StringGetSize(one))
        return strings

    def _handle(self, value: Handle | Array | np.generic) -> int:
        if isinstance(value, Handle):
            return value.address
        c, array = self._c, np.asarray(value, order="C")
        is_text = array.dtype == object
        code = _TEXT if is_text else DTYPES[array.dtype.name].tensor_code
        size = _STRING_BYTES * array.size if is_text else array.nbytes
        tensor = c.TF_AllocateTensor(code, _c_array(c_int64, array.shape), array.ndim, size)
        start = c.TF_TensorData(tensor)
        if is_text:
            for number, text in enumerate(array.flat):
                c.TF_StringInit(start + _STRING_BYTES * number)
                c.TF_StringAssignView(start + _STRING_BYTES * number, self._kept(text), len(text))
        elif size:
            ctypes.memmove(start, array.ctypes.data, size)
        try:
            self._handles.append(self.checked(c.TFE_NewTensorHandle, tensor))
        finally:
            c.TF_DeleteTensor(tensor)
        return self._handles[-1]

    def _kept(self, text: bytes | InFile) -> bytes | c_char_p:
        """Its bytes, which stay where they are for as long as the scope."""
        if not isinstance(text, InFile):
            self._viewed.append(text)
            return text
        self._mapped.append(mapped := text.mapped())
        return c_char_p(np.frombuffer(mapped, np.uint8).ctypes.data + text.start)

    def _attribute_kind(self, operation: int, key: str) -> int | None:
        kind = self._c.TFE_OpGetAttrType(operation, key.encode(), byref(c_ubyte()), self._status)
        return None if self._c.TF_GetCode(self._status) else kind

    def _set_attribute(self, operation: int, key: bytes, kind: int, value: Any) -> None:
        c = self._c
        if kind == _SHAPE:
            shapes = _c_array(POINTER(c_int64), [_c_array(c_int64, shape) for shape in value])
            ranks = _c_array(c_int, list(map(len, value)))
            self.checked(c.TFE_OpSetAttrShapeList, operation, key, shapes, ranks, len(value))
        elif kind == _TYPE and isinstance(value, list):
            c.TFE_OpSetAttrTypeList(operation, key, _c_array(c_int, value), len(value))
        elif kind == _STRING and isinstance(value, list):
            texts = [text.encode() for text in value]
            sizes = _c_array(c_size_t, list(map(len, texts)))
            c.TFE_OpSetAttrStringList(operation, key, _c_array(c_char_p, texts), sizes, len(texts))
        elif kind == _STRING:
            c.TFE_OpSetAttrString(operation, key, value.encode(), len(value.encode()))
        else:
            setters = {_INT: c.TFE_OpSetAttrInt, _BOOL: c.TFE_OpSetAttrBool, _TYPE: c.TFE_OpSetAttrType}
            setters[kind](operation, key, value)

    def checked(self, function: Any, *arguments: Any) -> Any:
        result = function(*arguments, self._status)
        if self._c.TF_GetCode(self._status):
            raise KernelError(self._c.TF_Message(self._status).decode(errors="replace"))
        return result


def _c_array(kind: Any, values: Any) -> Any:
    return (kind * len(values))(*values)
