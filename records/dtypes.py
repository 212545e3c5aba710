"""The dtypes that a feature can have, and the facts about each that the stored format depends on."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
ListKind = Literal["int64_list", "float_list", "bytes_list"]


@dataclass(frozen=True)
class DType:
    name: str
    itemsize: int  # 0 for string and bytes
    tensor_code: int  # TensorFlow's DataType enum
    list_kind: ListKind | None  # None where no Example list holds the values exactly

    @property
    def is_text(self) -> bool:
        return self.itemsize == 0

    @property
    def is_integer(self) -> bool:
        return "int" in self.name

    @property
    def can_be_nan(self) -> bool:
        return "float" in self.name or "complex" in self.name

    @property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # takes a second to import, so only its users pay

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name)


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", 1, 10, "int64_list"),
        DType("int8", 1, 6, "int64_list"),
        DType("uint8", 1, 4, "int64_list"),
        DType("int16", 2, 5, "int64_list"),
        DType("uint16", 2, 17, "int64_list"),
        DType("int32", 4, 3, "int64_list"),
        DType("uint32", 4, 22, "int64_list"),
        DType("int64", 8, 9, "int64_list"),
        DType("uint64", 8, 23, "int64_list"),
        DType("float16", 2, 19, "float_list"),
        DType("bfloat16", 2, 14, "float_list"),
        DType("float32", 4, 1, "float_list"),
        DType("float64", 8, 2, None),
        DType("complex64", 8, 8, None),
        DType("complex128", 16, 18, None),
        DType("string", 0, 7, "bytes_list"),
        DType("bytes", 0, 7, "bytes_list"),
    )
}
DTYPES_BY_CODE = {dtype.tensor_code: dtype for dtype in reversed(DTYPES.values())}
SIGNED_TWINS = {"uint32": "int32", "uint64": "int64"}  # decode_raw has no kernel for the unsigned ones
KIND_FIELDS: dict[ListKind, int] = {"bytes_list": 1, "float_list": 2, "int64_list": 3}  # of a tf.train.Feature


def dtypes_of_size(itemsize: float) -> list[str]:
    return [dtype.name for dtype in DTYPES.values() if itemsize and dtype.itemsize == itemsize]
