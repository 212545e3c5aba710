"""Makes a record into a card: its picture, with its boxes and masks, and the start of its other values."""

import base64
import io
import warnings
from collections.abc import Mapping

import numpy as np
from PIL import Image

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.conventions import PER_BOX
from shardwright.inspection.foreign.detection import CORNERS, IMAGE, LABEL, TEXT
from shardwright.inspection.report.facts import Card, Outline
from shardwright.records.dtypes import Array
from shardwright.records.errors import counted, first_of, shown

_SIDE, _QUALITY, _MOST_PIXELS = 400, 72, 100_000_000
_MOST_BOXES, _MOST_MASK_PIXELS = 100, 20_000_000
_FEATURES, _VALUES, _CHARACTERS = 24, 6, 160
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")  # Pillow would run a program for some others
_COLOURS = (
    "#00e5ff",
    "#ffd600",
    "#76ff03",
    "#ff4fd8",
    "#ff9100",
    "#b388ff",
    "#1de9b6",
    "#ffffff",
    "#82b1ff",
    "#ffab91",
)


def colour_of(class_id: int) -> str:
    return _COLOURS[(class_id - 1) % len(_COLOURS)]


def make_card(record: Mapping[str, Array], place: str, class_names: Mapping[str, Mapping[int, str]]) -> Card:
    """`class_names` are by feature and id. The record may be faulty in any way."""
    pictures = ((name, _open(record[name])) for name in sorted(record, key=lambda name: name not in (IMAGE, "image")))
    key, picture = next(((name, picture) for name, picture in pictures if picture), (None, None))
    size = picture.size if picture else _stated_size(record)
    outlines, boxes = _outlines(record, size or (1, 1))
    title = _first_text(record.get("image/filename"))
    card = Card(title=title or place, place=place if title else "", size=size if picture or boxes else None)
    card.picture, card.outlines = _data_url(picture, record) if picture else None, outlines
    if key == IMAGE and not card.picture:
        card.lines.append("Its image cannot be decoded.")
    has_image_keys = "image/encoded" in record or "image/height" in record
    if has_image_keys and size:
        what = counted(boxes, "box", "boxes") if CORNERS[0] in record else _first_text(record.get("image/class/text"))
        more = f", of which {_MOST_BOXES} are drawn" if boxes > _MOST_BOXES else ""
        card.lines.append(", ".join(filter(None, [f"{size[0]} x {size[1]}", what])) + more)
    known = ("bbox", "keypoints", "image", "label") if has_image_keys else ()
    names = [name for name in record if name not in known and not (has_image_keys and name.startswith("image/"))]
    card.values = {name: _preview(record[name], class_names.get(name, {})) for name in names[:_FEATURES]}
    return card


def add_picture(card: Card, content: bytes) -> None:
    if picture := _open(np.array(content, object)):
        size, card.picture = picture.size, _data_url(picture, {})
        card.size = size if card.picture else None


def _open(values: Array) -> Image.Image | None:
    """Encoded bytes, or an array that is shaped like a picture. EXIF is ignored, as TensorFlow ignores it."""
    if values.dtype == object:
        try:
            with warnings.catch_warnings(action="ignore"):
                picture = Image.open(io.BytesIO(values.item()), formats=_FORMATS) if values.size == 1 else None
        except Exception:  # Pillow raises many kinds for damaged files
            return None
        return picture if picture and 0 < picture.width * picture.height <= _MOST_PIXELS else None
    pixels = values[..., 0] if values.ndim == 3 and values.shape[-1] == 1 else values
    is_picture = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,)) and min(pixels.shape[:2]) >= 8
    return Image.fromarray(np.ascontiguousarray(pixels)) if is_picture and pixels.dtype == np.uint8 else None


def _data_url(picture: Image.Image, record: Mapping[str, Array]) -> str | None:
    try:
        picture.draft("RGB", (_SIDE // 2 + 1, _SIDE // 2 + 1))  # a JPEG is then decoded at a fraction of its size
        if picture.mode.startswith("I"):
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        with warnings.catch_warnings(action="ignore"):
            small = picture.convert("RGB")
        small.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR)
        _paint_masks(small, record)
    except Exception:
        return None
    small.info.clear()
    small.save(content := io.BytesIO(), kind := "png" if max(small.size) <= 96 else "jpeg", quality=_QUALITY)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _paint_masks(picture: Image.Image, record: Mapping[str, Array]) -> None:
    masks, pixels = record.get(f"{PER_BOX}mask", np.zeros(0)).reshape(-1), 0
    for position, encoded in enumerate(masks[:_MOST_BOXES] if masks.dtype == object else ()):
        if pixels < _MOST_MASK_PIXELS and (mask := _open(np.array(encoded, object))):
            pixels += mask.width * mask.height
            small = mask.resize(picture.size, Image.Resampling.NEAREST).getchannel(0)
            opacity = Image.fromarray(np.where(np.asarray(small), np.uint8(115), np.uint8(0)))
            picture.paste(colour_of(_class_of(record, position)[0]), mask=opacity)


def _stated_size(record: Mapping[str, Array]) -> tuple[int, int] | None:
    sides = [record.get(f"image/{side}", np.zeros(0)) for side in ("width", "height")]
    is_stated = all(side.size == 1 and side.dtype.kind == "i" and side.item() > 0 for side in sides)
    return (sides[0].item(), sides[1].item()) if is_stated else None


def _outlines(record: Mapping[str, Array], size: tuple[int, int]) -> tuple[list[Outline], int]:
    """Those that are drawn, and the number of boxes."""
    corners = [record.get(key, np.zeros(0)).reshape(-1) for key in CORNERS]
    count = min(len(one) if one.dtype.kind in "fiu" else 0 for one in corners)
    boxes = np.column_stack([one[: min(count, _MOST_BOXES)] for one in corners]).astype(np.float64) * (*size, *size)
    outlines = []
    for position, box in enumerate(boxes.tolist()):
        if np.isfinite(box).all():
            number, name = _class_of(record, position)
            outlines.append(Outline(corners=tuple(box), label=name, colour=colour_of(number)))
    return outlines, count


def _class_of(record: Mapping[str, Array], position: int) -> tuple[int, str]:
    ids, names = (record.get(key, np.zeros(0)).reshape(-1)[position:] for key in (LABEL, TEXT))
    number = int(ids[0]) if len(ids) and ids.dtype.kind == "i" else None
    return number or 1, _first_text(names)[:40] or ("" if number is None else str(number))


def _first_text(values: Array | None) -> str:
    return _text(values.item(0)) if values is not None and values.size and values.dtype == object else ""


def _text(value: bytes) -> str:
    if (content := contents.sniff(value)) in (contents.TEXT, contents.NOTHING):
        return shown(value[: 4 * _CHARACTERS + 4].decode(errors="replace"), _CHARACTERS)
    return f"{counted(len(value), 'byte')} ({content})"


def _preview(values: Array, class_names: Mapping[int, str]) -> str:
    def spell(value: object) -> str:
        if isinstance(value, bytes):
            return _text(value) if not values.ndim else f'"{shown(_text(value), 40)}"'
        if isinstance(value, int):
            return f"{value} ({shown(class_names[value], 40)})" if value in class_names else str(value)
        return f"{value:.6g}"

    start = first_of(list(map(spell, values.reshape(-1)[:_VALUES].tolist())), values.size)
    return f"shape {list(values.shape)}: {start or 'empty'}" if values.ndim else start
