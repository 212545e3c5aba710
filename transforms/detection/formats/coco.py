"""COCO's JSON: boxes, crowd flags, and on request masks and keypoints."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardwright.records.errors import DataError
from shardwright.transforms.detection import annotations as parsed
from shardwright.transforms.detection.annotations import AnnotatedImage, Box, Classes, Parsed, to_flag, to_number
from shardwright.transforms.detection.formats.grouping import Grouping
from shardwright.transforms.detection.formats.json_stream import stream_arrays
from shardwright.transforms.detection.reader import BOX_OPTIONS, ImageReader, usual_folders
from shardwright.transforms.sources.decoding import open_text
from shardwright.transforms.sources.listing import Input, natural_order


class CocoReader(ImageReader):
    suffixes = (".json", ".json.gz")
    options = (*BOX_OPTIONS, "masks", "keypoints")

    def find_inputs(self) -> list[Input]:
        return self.named_splits(super().find_inputs())

    def parse(self, file: Input) -> Iterator[Parsed]:
        origin = file.origin("image")
        with Grouping() as annotations:
            images, categories = self._scan(file, annotations)
            yield Classes([categories[key] for key in sorted(categories, key=natural_order)])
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
                image.boxes = [self._box(image, fields, categories) for fields in annotations.take(image_id)]
                image.boxes = [box for box in image.boxes if box.label]
                yield image
            for row, image_id in enumerate(annotations.keys(), len(images)):
                orphan = AnnotatedImage(origin=origin, row=row, name=f"image_id {image_id}", split=file.split)
                orphan.reject(
                    None, "unknown image id", "has annotations, but no entry in `images`. Add one, or remove them."
                )
                yield orphan

    def _scan(self, file: Input, annotations: Grouping) -> tuple[list[tuple[str, str, Any]], dict[str, str]]:
        """The images and the categories. The annotations go into `annotations`."""
        images, categories = [], dict[str, str]()
        seen: Counter[str] = Counter()
        try:
            with open_text(file.path) as text:
                for key, item in stream_arrays(text):
                    if key in ("images", "annotations", "categories") and not isinstance(item, dict):
                        raise ValueError(f"item {seen[key]} of `{key}` is not an object")
                    if key == "images":
                        name = (
                            item.get("file_name")
                            or item.get("filename")
                            or str(item.get("coco_url", "")).rpartition("/")[2]
                        )
                        size = parsed.to_size(item.get("width"), item.get("height"))
                        images.append((_id(item.get("id")), str(name or _id(item.get("id"))), size))
                    elif key == "annotations":
                        annotations.add(_id(item.get("image_id")), self._needed(item, seen[key]))
                    elif key == "categories":
                        number, name = _id(item.get("id")), item.get("name")
                        name = number if name in (None, "") else str(name)
                        if categories.setdefault(number, name) != name:
                            raise ValueError(f"the category id {number} is both {categories[number]!r} and {name!r}")
                    seen[key] += 1
            if not images:
                raise ValueError("it lists no `images`")
        except ValueError as error:
            raise DataError(
                f"{file.name} is not a COCO annotation file: {error}. Correct it, or check `source`."
            ) from None
        return images, categories

    def _needed(self, annotation: dict[str, Any], position: int) -> dict[str, Any]:
        """Segmentations are most of a file, so they are kept only if they are needed."""
        fields = {key: annotation.get(key) for key in ("bbox", "category_id", "iscrowd", "difficult", "truncated")}
        fields["place"] = f"annotation {annotation['id']}" if "id" in annotation else f"annotations[{position}]"
        if "bbox" not in annotation and "caption" in annotation:
            raise ValueError("it holds captions, not boxes")
        if segmentation := annotation.get("segmentation"):
            fields["area"] = annotation.get("area")
            if self.source.masks or not fields["bbox"]:
                fields["segmentation"] = segmentation
        if self.source.keypoints:
            fields["keypoints"] = annotation.get("keypoints")
        return fields

    def _box(self, image: AnnotatedImage, fields: dict[str, Any], categories: dict[str, str]) -> Box:
        category, given, layout = _id(fields["category_id"]), fields["bbox"], self.source.box_format or "xywh"
        if category not in categories:
            message = (
                f"has the category id {category} ({fields['place']}), which `categories` does not list. Add it there."
            )
            image.reject("image/object/class/label", "unknown category", message)
        if isinstance(given, list) and len(given) == 4:
            a, b, c, d = map(to_number, given)
        else:
            layout, (a, b, c, d) = "xyxy", parsed.enclosing([] if given else _flat(fields.get("segmentation")))
        area = to_number(fields.get("area"))
        return Box(
            label=categories.get(category, ""),
            place=fields["place"],
            numbers=(a, b, c, d),
            layout=layout,
            is_crowd=to_flag(fields["iscrowd"]),
            difficult=to_flag(fields["difficult"]),
            truncated=to_flag(fields["truncated"]),
            area=area if 0 < area < math.inf and not image.in_fractions else None,
            segmentation=fields.get("segmentation") if self.source.masks else None,
            keypoints=_flat(fields["keypoints"]) if fields.get("keypoints") else None,
        )


def _id(value: Any) -> str:
    """Files mix 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _flat(numbers: Any) -> list[float]:
    if not isinstance(numbers, list):
        return [math.nan]
    return [to_number(number) for item in numbers for number in (item if isinstance(item, list) else [item])]
