"""Measures and checks an image, and converts it where TensorFlow could not decode it or the config asks."""

import contextlib
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from shardwright.records.dtypes import Array
from shardwright.records.jpeg_header import plain_jpeg_size
from shardwright.transforms.config.settings import Settings
from shardwright.transforms.detection.annotations import RejectedImageError
from shardwright.transforms.detection.orientation import NO_TURN, Turn
from shardwright.transforms.detection.strictness import check_jpeg_markers, check_png_chunks

Size = tuple[int, int]  # width, height

_READABLE = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")  # not EPS, which runs a program
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_JPEG_QUALITY = 95

warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, which is not stored


@dataclass(frozen=True)
class Picture:
    """An image as it is stored, and how positions in the annotation's frame get there."""

    drawn_size: Size
    turn: Turn
    size: Size
    content: bytes = b""
    format: str = ""
    pixels: Array | None = None
    notes: tuple[tuple[str, str], ...] = ()
    is_original: bool = False  # `content` is the file's own

    @staticmethod
    def absent(declared: Size, max_side: int | None) -> "Picture":
        return Picture(declared, NO_TURN, _fitted(declared, max_side))

    @property
    def is_as_drawn(self) -> bool:
        return self.size == self.drawn_size and self.turn == NO_TURN

    def place(self, points: Array) -> Array:
        turned = self.turn.points(points, self.drawn_size)
        return turned * self.size / self.turn.size(self.drawn_size)


def prepare_picture(content: bytes, declared: Size | None, settings: Settings, *, as_pixels: bool = False) -> Picture:
    size = None if as_pixels or settings.image_check == "decode" else plain_jpeg_size(content)
    is_unremarkable = size and declared in (None, size) and size[0] * size[1] <= settings.limits.image_pixels
    if size and is_unremarkable and _fitted(size, settings.max_side) == size:
        return Picture(size, NO_TURN, size, content, "jpeg", is_original=True)
    return _prepare_with_pillow(content, declared, settings, as_pixels)


def _prepare_with_pillow(content: bytes, declared: Size | None, settings: Settings, as_pixels: bool) -> Picture:
    with _decoding():
        image, kind = _open(content, settings.limits.image_pixels)
        to_upright = _orientation(image, kind, content)
        is_preturned = kind == "tiff"  # Pillow gives a TIFF upright already
        stored_size = to_upright.size(image.size) if is_preturned else image.size
        is_upright = _is_drawn_upright(to_upright, stored_size, declared, settings)
        drawn_size = to_upright.size(stored_size) if is_upright else stored_size
        to_drawn = to_upright if is_upright else NO_TURN

        notes = []
        if declared is not None and declared != drawn_size:
            message = f"is {_spell(drawn_size)}, but its annotation says {_spell(declared)}. The measured size is used."
            notes.append(("size differs from the annotation's", message))
        size, obstacle = _fitted(drawn_size, settings.max_side), _obstacle(image, kind, content)
        if not (as_pixels or obstacle or size != drawn_size or (settings.rotate_upright and to_drawn != NO_TURN)):
            if settings.image_check == "decode":
                _decode(image, kind, content)
            if to_drawn != NO_TURN:
                message = "is stored turned, as TensorFlow decodes it, with any boxes turned to match."
                notes.append(("EXIF orientation", f"{message} `rotate_upright: true` stores it upright."))
            return Picture(
                drawn_size, to_drawn.inverse, stored_size, content, kind, notes=tuple(notes), is_original=True
            )

        image.load()
        pixels = to_upright.inverse.image(image) if is_preturned else image
        pixels = _in_storable_mode(to_drawn.image(pixels), needs_plain=as_pixels or size != drawn_size)
        if size != drawn_size:
            pixels = pixels.resize(size, Image.Resampling.LANCZOS)
        if as_pixels:
            return Picture(drawn_size, NO_TURN, size, pixels=_to_uint8(pixels), notes=tuple(notes))
        stored_kind = "jpeg" if kind == "jpeg" else "png"
        if obstacle:
            notes.append(("image converted", f"is {obstacle}, so it is stored as {stored_kind.upper()}."))
        return Picture(drawn_size, NO_TURN, size, encode_image(pixels, stored_kind), stored_kind, notes=tuple(notes))


def read_samples(content: bytes, most_pixels: int) -> Array:
    """An image's own samples, upright. A palette image gives its indices, which is how masks store classes."""
    with _decoding():
        image, kind = _open(content, most_pixels)
        turn = NO_TURN if kind == "tiff" else _orientation(image, kind, content)
        pages = [np.asarray(turn.image(page)) for page in ImageSequence.Iterator(image)] if kind == "tiff" else []
        if len(pages) > 1:
            return np.stack(pages)
        return pages[0] if pages else np.asarray(turn.image(image.convert("RGB") if image.mode == "CMYK" else image))


def _open(content: bytes, most_pixels: int) -> tuple[Image.Image, str]:
    if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit must not undercut the config's
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, most_pixels)
    image = Image.open(io.BytesIO(content), formats=_READABLE)
    kind = "jpeg" if image.format in ("JPEG", "MPO") else str(image.format).lower()
    _check_header(image, kind, content, most_pixels)
    return image, kind


def encode_image(image: Image.Image, kind: str) -> bytes:
    image.info.clear()  # an orientation or a CMYK profile would no longer be true
    stream = io.BytesIO()
    image.save(stream, kind, quality=_JPEG_QUALITY, compress_level=3)
    return stream.getvalue()


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        message = "is past `limits.image_pixels`. Tile it, or raise that."
        raise RejectedImageError(None, "too many pixels", message) from None
    except UnidentifiedImageError:
        raise RejectedImageError(
            None, "not an image", "is not an image of a known format. Save it as JPEG or PNG."
        ) from None
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        IndexError,
        TypeError,
        RuntimeError,
        struct.error,
        zlib.error,
    ) as error:
        raise RejectedImageError(None, "damaged image", f"does not decode ({error}). Copy or save it again.") from None


def _check_header(image: Image.Image, kind: str, content: bytes, most_pixels: int) -> None:
    if image.width * image.height > most_pixels:
        message = f"is {_spell(image.size)}, past `limits.image_pixels` ({most_pixels:,}). Tile it, or raise that."
        raise RejectedImageError(None, "too many pixels", message)
    # The header has been read, so an end marker before this position is a thumbnail's.
    marker, position = {"jpeg": b"\xff\xd9", "png": b"IEND"}.get(kind), image.fp.tell()  # type: ignore[attr-defined]
    if marker and content.rfind(marker, position, len(content) - 4 * (kind == "png")) < 0:
        raise OSError("it is cut short")


def _orientation(image: Image.Image, kind: str, content: bytes) -> Turn:
    # For a PNG, Pillow would decode the whole image to look for a tag after it.
    if kind == "png" and "exif" not in image.info and b"eXIf" not in content[-(1 << 16) :]:
        return NO_TURN
    try:
        return Turn.to_upright(image.getexif().get(ExifTags.Base.Orientation))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return NO_TURN  # a viewer cannot read a damaged tag either


def _is_drawn_upright(to_upright: Turn, stored_size: Size, declared: Size | None, settings: Settings) -> bool:
    frame = settings.source.exif or settings.exif
    if frame != "auto":
        return frame == "upright"
    return not (declared == stored_size != to_upright.size(stored_size))


def _obstacle(image: Image.Image, kind: str, content: bytes) -> str | None:
    """What keeps `tf.io.decode_image` from giving this image as height, width and channels."""
    if kind == "jpeg":
        return None if image.mode in ("L", "RGB") else f"a {image.mode} JPEG"
    is_plain_bmp = kind == "bmp" and content[28:34] == b"\x18\0\0\0\0\0" and content[14] >= 40
    if is_plain_bmp:  # TensorFlow also wants the pixels to end the file
        row = -(-3 * image.width // 4) * 4
        is_plain_bmp = len(content) == int.from_bytes(content[10:14], "little") + row * image.height
    return None if kind == "png" or is_plain_bmp else f"a {kind.upper()} that TensorFlow cannot decode as a still image"


def _decode(image: Image.Image, kind: str, content: bytes) -> None:
    if kind == "png":
        check_png_chunks(content)
    elif kind == "jpeg":
        check_jpeg_markers(content, image.fp.tell())  # type: ignore[attr-defined]
    image.draft(None, (1, 1))  # a JPEG's every block is still decoded, but into fewer pixels
    image.load()


def _in_storable_mode(image: Image.Image, *, needs_plain: bool) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            message = "has samples that fit neither 8 nor 16 bits. Scale it to one of those, or store it as an array."
            raise RejectedImageError(None, "unsupported image", message)
        return Image.fromarray(values.astype(np.uint16))
    if image.mode in _PNG_MODES and not (needs_plain and image.mode in ("1", "P")) and not image.has_transparency_data:
        return image
    if image.mode in ("L", "LA"):
        return image.convert("LA")
    return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB")


def _to_uint8(image: Image.Image) -> Array:
    if image.mode == "I;16":
        message = "has 16-bit samples, which do not fit uint8. Keep the images encoded, or convert it."
        raise RejectedImageError(None, "unsupported image", message)
    return np.asarray(image.convert("L" if image.mode in ("L", "LA") else "RGB"))


def _fitted(size: Size, max_side: int | None) -> Size:
    if max_side is None or max(size) <= max_side:
        return size
    return max(1, round(size[0] * max_side / max(size))), max(1, round(size[1] * max_side / max(size)))


def _spell(size: Size) -> str:
    return f"{size[0]} x {size[1]}"
