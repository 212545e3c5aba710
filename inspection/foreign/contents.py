"""What byte strings are, and which dtype raw ones look like."""

import contextlib
import re
import zlib

import numpy as np

from shardwright.inspection.wire.tensors import as_tensor
from shardwright.records.dtypes import Array
from shardwright.records.errors import shown

TEXT, BASE64, TENSOR, RAW, NOTHING = "text", "base64 text", "TensorProto", "raw array", "empty"
IMAGES = ("JPEG image", "PNG image", "GIF image", "BMP image", "WebP image")  # that TensorFlow decodes
_MAGIC = {
    "JPEG image": rb"\xff\xd8\xff[\xc0-\xfe]",
    "PNG image": rb"\x89PNG\r\n\x1a\n",
    "GIF image": rb"GIF8[79]a",
    "BMP image": rb"BM....\0\0\0\0....[\x0c\x28\x34\x38\x6c\x7c]\0\0\0",
    "WebP image": rb"RIFF....WEBP",
    "TIFF image": rb"II\*\0|MM\0\*",
    "JPEG 2000 image": rb"\0\0\0\x0cjP  ",
    "DICOM image": rb".{128}DICM",
    "MP3 audio": rb"ID3[\x02-\x04]\0",
    "AIFF audio": rb"FORM....AIF[FC]",
    "AVI media": rb"RIFF....AVI ",
    "Matroska media": rb"\x1a\x45\xdf\xa3",
    "WAV audio": rb"RIFF....WAVE",
    "FLAC audio": rb"fLaC",
    "Ogg media": rb"OggS\0",
    "MP4 media": rb"....ftyp",
    "npy file": rb"\x93NUMPY",
    "zip archive": rb"PK\x03\x04",
    "gzip stream": rb"\x1f\x8b\x08",
}
_ANY_MAGIC = re.compile(b"|".join(b"(" + magic + b")" for magic in _MAGIC.values()), re.DOTALL)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_BASE64 = re.compile(rb"[\w+/-]{128,}={0,2}")
_MEDIA_KEY = re.compile(
    r"(?<![a-z])(image|img|photo|picture|frame|jpe?g|png|audio|sound|speech|clip|wav|mp3|video)s?"
    r"([_/.](bytes|encoded|data|content))?$",
    re.IGNORECASE,
)
_LOOKED_AT = 1 << 16
_USUAL_DTYPES = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64", 16: "complex128"}


def sniff(content: bytes) -> str:
    if not content:
        return NOTHING
    if match := _ANY_MAGIC.match(content):
        return list(_MAGIC)[(match.lastindex or 1) - 1]
    if content[0] == 8 and as_tensor(content):
        return TENSOR
    if re.match(rb"\x80[\x02-\x05]", content) and content.endswith(b"."):
        return "pickle"
    if content[0] == 0x78 and len(content) >= 8:
        with contextlib.suppress(zlib.error):
            if zlib.decompressobj().decompress(content[:_LOOKED_AT], 1 << 10):
                return "zlib stream"
    if _CONTROL.search(content, 0, _LOOKED_AT):
        return RAW
    try:
        content.decode()
    except UnicodeDecodeError:
        return RAW
    return BASE64 if len(content) % 4 == 0 and _BASE64.fullmatch(content) and len(set(content[:4096])) > 24 else TEXT


def describe(content: bytes) -> str:
    """What bytes seem to be, where an image was expected."""
    if (kind := sniff(content)) == RAW:
        dtype = recognise_dtype(np.frombuffer(content, np.uint8), len(content))
        return f"a raw array of {dtype}" if dtype else "a raw array, such as uint8 pixels"
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", content):
        return "an HTML page"
    return f"{kind}: {shown(content[:160].decode(errors='ignore'), 40)}" if kind in (TEXT, BASE64) else f"this: {kind}"


def may_be_media(key: str, kind: str | None) -> bool:
    """Whether bytes of that kind may be an image, sound or video in some encoding."""
    return str(kind).endswith((" image", " audio", " media")) or (kind != NOTHING and bool(_MEDIA_KEY.search(key)))


def guess_dtype(content: Array, itemsize: int) -> str:
    """The likeliest dtype of that size, for the bytes of some arrays."""
    if not content.any() or itemsize not in (2, 4, 8):
        return _USUAL_DTYPES[itemsize]
    if itemsize in (4, 8):
        return f"float{8 * itemsize}" if _are_floats(content, itemsize) else f"int{8 * itemsize}"
    signed = _view(content, "<i2")
    if _are_floats(content, 2):
        return "float16"
    return "int16" if signed.min() < 0 and np.median(np.abs(signed[signed < 0].astype(int))) < 1 << 13 else "uint16"


def recognise_dtype(content: Array, divisor: int) -> str | None:
    """With no shape to tell the item size: a dtype that the values clearly look like. All sizes share `divisor`."""
    if not content.any() or divisor % 4:
        return None
    has_round_doubles = divisor % 8 == 0 and not _view(content, "<u4")[::2].any()
    if _are_floats(content, 4) and not has_round_doubles:
        return "float32"
    if divisor % 8 == 0 and _are_floats(content, 8):
        return "float64"
    for dtype, bound in (("int64", 1 << 31), ("int32", 1 << 20)):
        values = _view(content, dtype)
        if divisor % values.itemsize == 0 and -bound < values.min() and values.max() < bound:
            return dtype
    return None


def _are_floats(content: Array, itemsize: int) -> bool:
    """Integers and noise, taken for floats, are tiny, huge or NaN."""
    bits, values = _view(content, f"<i{itemsize}"), _view(content, f"<f{itemsize}")
    with np.errstate(all="ignore"):
        is_plain_nan = (bits << 1) == (np.array(np.nan, values.dtype).view(bits.dtype) << 1)
        sizes = np.abs(values[((bits << 1) != 0) & ~is_plain_nan].astype(np.float64))
    if not len(sizes):
        return True
    if itemsize == 2:
        return bool(np.isfinite(sizes).all() and 1e-2 < np.median(sizes) < 1e3)
    return bool(np.mean((sizes > 1e-15) & (sizes < 1e15)) > 0.95)


def _view(content: Array, dtype: str) -> Array:
    size = np.dtype(dtype).itemsize
    return content[: min(len(content), 1 << 22) // size * size].view(dtype)
