"""The checks of encoded images: the header and the end of each, and a sample is decoded."""

import contextlib
import io
import re
import struct
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.detection import IMAGE, has_boxes
from shardwright.inspection.foreign.fitting import Misfit
from shardwright.inspection.foreign.forms import Form
from shardwright.inspection.wire.table import BYTES, Table
from shardwright.records.dtypes import Array
from shardwright.records.errors import shown
from shardwright.records.jpeg_header import plain_jpeg_size

if TYPE_CHECKING:
    from PIL import Image

_ENCODED = re.compile(r"(.*/)?(image/(segmentation/.*/)?encoded|image_encoded|encoded_image)")
_MOST_PIXELS = 100_000_000  # of an image that is decoded
_HEADER_BYTES = 2048  # of a plain JPEG, which is then not copied whole
_OTHER_SIZE, _NO_IMAGE, _EMPTY = "another size", "no known image", "empty image"
_DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, IndexError, struct.error)

Fault = tuple[str, str]  # the cause, and the rest of a sentence that begins with the key


def holds_images(form: Form) -> bool:
    """By most of its values, or by a key that readers give to an image decoder. A declared dtype overrules both."""
    if form.kind != BYTES or (form.is_declared and form.encoding != "list"):
        return False
    return form.content in contents.IMAGES or bool(_ENCODED.fullmatch(form.key))


def check_pictures(table: Table, key: str, quotas: Array, counts: Counter[tuple[str, bool]]) -> Iterator[Misfit]:
    """Decodes up to each record's quota. Adds the images to `counts`, by their key and whether they were decoded."""
    lists, faults = table.features[key].of_kind(BYTES), defaultdict[str, list[tuple[int, str]]](list)
    sizes = np.column_stack([table.scalars("image/width"), table.scalars("image/height")]).tolist()
    rows, wire, left = np.repeat(lists.rows, lists.counts).tolist(), lists.wire.content, quotas.tolist()
    for row, start, end in zip(rows, *(one.tolist() for one in lists.string_ranges()), strict=True):
        if start == end:  # which stands for an absent mask, or for an image that was not saved with its labels
            if key == IMAGE:
                faults[_EMPTY].append((row, "is empty, so a reader that decodes it will fail."))
            continue
        size, is_decoded, fault = _examine(memoryview(wire[start:end]), may_decode=left[row] > 0)
        counts[key, is_decoded] += 1
        if is_decoded:
            left[row] -= 1
        if size and not fault and key == IMAGE and min(sizes[row]) >= 0 and list(size) != sizes[row]:
            found, told = (" x ".join(map(str, one)) for one in (size, sizes[row]))
            fault = _OTHER_SIZE, f"is {found}, but image/width and image/height say {told}."
        if fault:
            faults[fault[0]].append((row, fault[1]))
    for cause, own in faults.items():
        messages = [f"{shown(key)} {words}" for _, words in own]
        is_meant = cause == _NO_IMAGE and key == IMAGE and _rows_called_raw(table).issuperset(row for row, _ in own)
        warns = is_meant or cause == _EMPTY or (cause == _OTHER_SIZE and not has_boxes(table))
        yield Misfit(key, cause, np.array([row for row, _ in own]), messages.__getitem__, warns)


def _rows_called_raw(table: Table) -> set[int]:
    """TF-Slim's readers take those for plain pixels."""
    formats = table.context("image/format").of_kind(BYTES)
    formats = formats.take(formats.sizes == len(b"raw"))
    return {row for at, row in enumerate(formats.rows.tolist()) if formats.first_string(at).lower() == b"raw"}


def _examine(view: memoryview, *, may_decode: bool) -> tuple[tuple[int, int] | None, bool, Fault | None]:
    """The size that the image's header gives, whether the image went to a decoder, and its fault."""
    size, is_decoded = plain_jpeg_size(b"".join([view[:_HEADER_BYTES], view[_HEADER_BYTES:][-2:]])), False
    kind = "JPEG image" if size else contents.sniff(content := bytes(view))
    if kind not in contents.IMAGES:
        found = f"Its {len(content):,} bytes look like {contents.describe(content)}."
        return None, False, (_NO_IMAGE, f"does not decode: it is no image that TensorFlow decodes. {found}")
    try:
        size = size or _measure(content, kind)
        if may_decode and size and size[0] * size[1] <= _MOST_PIXELS:
            is_decoded = True
            _decode(bytes(view), kind)
    except _DAMAGE as error:
        cause = shown(str(error).partition(" <")[0])
        return size, is_decoded, ("damaged image", f"does not decode. It is a damaged {kind}: {cause}.")
    return size, is_decoded, None


def _measure(content: bytes, kind: str) -> tuple[int, int] | None:
    if kind == "PNG image":
        size, header_end, marker = struct.unpack_from(">II", content, 16), 24, b"IEND"
    elif image := _open(stream := io.BytesIO(content), kind):
        size, header_end, marker = image.size, stream.tell(), b"\xff\xd9" if kind == "JPEG image" else b""
    else:
        return None
    if marker and content.rfind(marker, header_end) < 0:
        raise OSError("it is cut short")
    return size[0], size[1]


def _decode(content: bytes, kind: str) -> None:
    """JPEG and PNG go to the libraries that TensorFlow uses. Pillow is more lenient, and TensorFlow slow to load."""
    import imagecodecs

    if kind == "JPEG image":
        imagecodecs.jpeg8_decode(content)
    elif kind == "PNG image":
        imagecodecs.png_decode(content)
    elif image := _open(io.BytesIO(content), kind):
        image.load()


def _open(stream: io.BytesIO, kind: str) -> "Image.Image | None":
    from PIL import Image

    with contextlib.suppress(Image.DecompressionBombError), warnings.catch_warnings(action="ignore"):
        return Image.open(stream, formats=[kind.split()[0].upper()])
    return None
