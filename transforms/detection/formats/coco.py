"""COCO's JSON: boxes, crowd flags, and on request masks and keypoints."""

import marshal
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardwright.records.errors import DataError
from shardwright.records.storage.finding import natural_order
from shardwright.transforms.detection import annotations as parsed
from shardwright.transforms.detection.annotations import (
    AnnotatedImage,
    Box,
    Classes,
    GivenClass,
    Parsed,
    as_box,
    to_flag,
    to_number,
)
from shardwright.transforms.detection.finder import usual_folders
from shardwright.transforms.detection.formats.grouping import Grouping
from shardwright.transforms.detection.reader import BOX_OPTIONS, ImageReader
from shardwright.transforms.sources.decoding import open_text
from shardwright.transforms.sources.json_stream import stream_arrays
from shardwright.transforms.sources.listing import Input

_ARRAYS = ("images", "annotations", "categories")


class CocoReader(ImageReader):
    suffixes = (".json", ".json.gz")
    options = (*BOX_OPTIONS, "masks", "keypoints")

    def find_inputs(self) -> list[Input]:
        return self.named_splits(super().find_inputs())

    def parse(self, file: Input) -> Iterator[Parsed]:
        origin = file.origin("image")
        with Grouping() as annotations:
            images, categories = self._scan(file, annotations)
            ordered = [categories[key] for key in sorted(categories, key=natural_order)]
            yield Classes([name for name, _ in ordered], [number for _, number in ordered], file.name)
            folder = None
            if self.source.images is not False:
                folder = self.folders.choose(file.split, usual_folders(file.path), [name for _, name, _ in images])
            uses = Counter(image_id for image_id, _, _ in images)
            for row, (image_id, name, size) in enumerate(images):
                image = AnnotatedImage(origin=origin, row=row, name=name, split=file.split, original_id=image_id)
                image.declared_size, image.in_fractions = size, self.source.units == "fractions"
                if uses[image_id] > 1:
                    message = f"shares the id {image_id} with another image, so their boxes cannot be told apart."
                    image.reject(None, "image id used twice", f"{message} Give each image an id of its own.")
                if folder:
                    folder.attach(image)
                image.boxes = _with_names(annotations.take(image_id), categories, image)
                yield image
            for row, image_id in enumerate(annotations.keys(), len(images)):
                orphan = AnnotatedImage(origin=origin, row=row, name=f"image_id {image_id}", split=file.split)
                orphan.reject(
                    None, "unknown image id", "has annotations, but no entry in `images`. Add one, or remove them."
                )
                yield orphan

    def _scan(self, file: Input, annotations: Grouping) -> tuple[list[tuple[str, str, Any]], dict[str, GivenClass]]:
        """The images and the categories. The annotations go into `annotations`."""
        images, categories = [], dict[str, GivenClass]()
        seen: Counter[str] = Counter()
        try:
            with open_text(file.path, self.source.encoding, self.job.settings.limits.growth) as text:
                for key, items in stream_arrays(text):
                    for position, item in enumerate(items if key in _ARRAYS else (), seen[key]):
                        if type(item) is not dict:
                            raise ValueError(f"item {position} of `{key}` is not an object")
                        if key == "annotations":
                            box = self._box(item, position)
                            annotations.add(_id(item.get("image_id")), box, _memory_of(box))
                        elif key == "images":
                            images.append(_image(item))
                        else:
                            _add_category(item, categories)
                    seen[key] += len(items)
            if not images:
                raise ValueError("it lists no `images`")
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{file.name} is not a COCO annotation file: {error}. Correct it, or check `source`."
            ) from None
        return images, categories

    def _box(self, annotation: dict[str, Any], position: int) -> tuple[Any, ...]:
        """The fields of a `Box`, with its category's id for a label, since the names may come later in the file."""
        source, get = self.source, annotation.get
        given, segmentation, area = get("bbox"), get("segmentation"), None
        if type(given) is list and len(given) == 4:
            layout = source.box_format or "xywh"
            numbers = tuple([number if type(number) is float else to_number(number) for number in given])
        elif "bbox" not in annotation and "caption" in annotation:
            raise ValueError("it holds captions, not boxes")
        else:
            layout, numbers = "xyxy", parsed.enclosing([] if given else _flat(segmentation or None))
        if segmentation and source.units != "fractions":
            area = to_number(get("area"))
        return (
            _id(get("category_id")),
            f"annotation {annotation['id']}" if "id" in annotation else f"annotations[{position}]",
            numbers,
            layout,
            to_flag(get("iscrowd")),
            to_flag(get("difficult")),
            to_flag(get("truncated")),
            area if area and 0 < area < math.inf else None,
            segmentation or None if source.masks else None,  # most of a file, so kept only if it is needed
            _flat(annotation["keypoints"]) if source.keypoints and get("keypoints") else None,
        )


def _image(item: dict[str, Any]) -> tuple[str, str, Any]:
    name = item.get("file_name") or item.get("filename") or str(item.get("coco_url", "")).rpartition("/")[2]
    image_id = _id(item.get("id"))
    return image_id, str(name or image_id), parsed.to_size(item.get("width"), item.get("height"))


def _add_category(item: dict[str, Any], categories: dict[str, GivenClass]) -> None:
    key, name = _id(item.get("id")), item.get("name")
    name = ("" if name is None else str(name).strip()) or key
    number = int(key) if re.fullmatch("[0-9]{1,9}", key) else None  # a label map holds 32 bits
    if categories.setdefault(key, (name, number))[0] != name:
        raise ValueError(f"the category id {key} is both {categories[key][0]!r} and {name!r}")


def _with_names(rows: list[tuple[Any, ...]], categories: dict[str, GivenClass], image: AnnotatedImage) -> list[Box]:
    boxes = [as_box((own[0], *row[1:], own[1])) for row in rows if (own := categories.get(row[0]))]
    for category, place, *_ in rows if len(boxes) < len(rows) else ():
        if category not in categories:
            message = f"has the category id {category} ({place}), which `categories` does not list. Add it there."
            image.reject("image/object/class/label", "unknown category", message)
    return boxes


def _memory_of(box: tuple[Any, ...]) -> int:
    """Roughly. A number of its segmentation or its keypoints takes 32 bytes, and 9 in marshal's form."""
    return 500 + (4 * len(marshal.dumps(box[-2:])) if box[-2] or box[-1] else 0)


def _id(value: Any) -> str:
    """Files mix 7, 7.0 and "7"."""
    return str(int(value) if type(value) is float and value.is_integer() else value)


def _flat(numbers: Any) -> list[float]:
    if not isinstance(numbers, list):
        return [math.nan]
    return [to_number(number) for item in numbers for number in (item if isinstance(item, list) else [item])]
