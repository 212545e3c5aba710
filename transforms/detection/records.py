"""The record of one image: its schema and its values."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.records.schema import Schema, Shape, make_feature
from shardwright.transforms.detection.annotations import AnnotatedImage, Box, Corners, RejectedImageError
from shardwright.transforms.detection.boxes import Change, check_boxes
from shardwright.transforms.detection.classes import final_name
from shardwright.transforms.detection.evidence import BoxEvidence
from shardwright.transforms.detection.pictures import Picture
from shardwright.transforms.inference.class_ids import explain_unknown
from shardwright.transforms.settings import Settings

_OBJECT = "image/object/"
_EACH_BOX: Shape = ("boxes",)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("is_crowd", "difficult", "truncated")


def image_schema(settings: Settings, *, has_boxes: bool, keypoints: int, fields: dict[str, str]) -> Schema:
    source = settings.source
    features: dict[str, tuple[str, Shape]] = {}
    if source.decode:
        features["image"] = "uint8", "any"
    elif source.images is not False:
        features |= {"image/encoded": ("bytes", ()), "image/format": ("string", ()), "image/key/sha256": ("string", ())}
    features |= {f"image/{key}": ("string", ()) for key in ("filename", "source_id", "original_id")}
    features |= {f"image/{key}": ("int64", ()) for key in ("height", "width")}
    if has_boxes:
        features["bbox"] = "float32", ("boxes", 4)
        features |= {f"{_OBJECT}bbox/{corner}": ("float32", _EACH_BOX) for corner in _CORNERS}
        features |= {f"{_OBJECT}class/text": ("string", _EACH_BOX), f"{_OBJECT}area": ("float32", _EACH_BOX)}
        features |= {f"{_OBJECT}{key}": ("int64", _EACH_BOX) for key in ("class/label", *_FLAGS)}
    else:
        features |= {"label": ("int64", ()), "image/class/label": ("int64", ()), "image/class/text": ("string", ())}
    if source.masks:
        features[f"{_OBJECT}mask"] = "bytes", _EACH_BOX
    if source.keypoints:
        features["keypoints"] = "float32", ("boxes", keypoints, 3)
    from_paths = {
        name: make_feature(name, dtype, optional=True) for name, dtype in fields.items() if name not in features
    }
    return Schema(features={name: make_feature(name, *kind) for name, kind in features.items()} | from_paths)


@dataclass(frozen=True)
class RecordMaker:
    settings: Settings
    schema: Schema
    labels: dict[str, int]
    evidence: BoxEvidence

    def make(self, image: AnnotatedImage, picture: Picture, source_id: int) -> tuple[dict[str, Any], list[Change]]:
        record: dict[str, Any] = {
            "image/filename": image.name,
            "image/source_id": str(source_id),
            "image/original_id": image.original_id or image.name,
            "image/width": picture.size[0],
            "image/height": picture.size[1],
        }
        if picture.pixels is not None:
            record["image"] = picture.pixels
        elif picture.content:
            digest = hashlib.sha256(picture.content).hexdigest()
            record |= {"image/encoded": picture.content, "image/format": picture.format, "image/key/sha256": digest}
        if image.label is not None:
            name, number = self._class("label", image.label)
            return record | {"label": number, "image/class/label": number, "image/class/text": name}, []

        image.boxes = [box for box in image.boxes if final_name(box.label, self.settings.source) is not None]
        kept, changes = check_boxes(image, picture.drawn_size, self.settings, self.evidence)
        record |= self._boxes(kept, picture)
        if self.settings.source.masks:
            from shardwright.transforms.detection.masks import encode_mask

            masks = [encode_mask(box, picture, image.in_fractions) for box, _ in kept]
            record[f"{_OBJECT}mask"] = [png for png, _ in masks]
            changes += [
                (box.place, "empty mask", f"the {box.label} box ({box.place}) has no segmentation inside the image.")
                for (box, _), (_, has_pixels) in zip(kept, masks, strict=True)
                if not has_pixels
            ]
        if self.settings.source.keypoints:
            record["keypoints"] = self._keypoints([box for box, _ in kept], picture, image.in_fractions)
        return record, changes

    def _class(self, feature: str, given: str) -> tuple[str, int]:
        name = final_name(given, self.settings.source) or given
        if name not in self.labels:
            raise RejectedImageError(feature, "class not in the label map", explain_unknown(name, self.labels))
        return name, self.labels[name]

    def _boxes(self, kept: list[tuple[Box, Corners]], picture: Picture) -> dict[str, Any]:
        points = np.sort(picture.place(np.array([corners for _, corners in kept]).reshape(-1, 2, 2)), axis=1)
        pixels = np.clip(points, 0, picture.size).reshape(-1, 4)
        fractions = (pixels / np.tile(picture.size, 2)).astype(np.float32)
        shrink = picture.size[0] * picture.size[1] / (picture.drawn_size[0] * picture.drawn_size[1])
        areas = [shrink * (box.area or (c[2] - c[0]) * (c[3] - c[1])) for box, c in kept]
        classes = [self._class(f"{_OBJECT}class/label", box.label) for box, _ in kept]
        return {
            "bbox": pixels.astype(np.float32),
            **{f"{_OBJECT}bbox/{corner}": fractions[:, axis] for axis, corner in enumerate(_CORNERS)},
            f"{_OBJECT}class/text": [name for name, _ in classes],
            f"{_OBJECT}class/label": [number for _, number in classes],
            f"{_OBJECT}area": areas,
            **{f"{_OBJECT}{flag}": [int(getattr(box, flag)) for box, _ in kept] for flag in _FLAGS},
        }

    def _keypoints(self, boxes: list[Box], picture: Picture, in_fractions: bool) -> np.ndarray:
        keypoints = np.zeros((len(boxes), int(self.schema.features["keypoints"].shape[1] or 0), 3))
        for own, box in zip(keypoints, boxes, strict=True):
            given = np.array(box.keypoints or [])
            if len(given) % 3 or not np.isfinite(given).all():
                message = f"is not triples of x, y and visibility ({box.place}). Correct the annotation."
                raise RejectedImageError("keypoints", "faulty keypoints", message)
            own[: len(given) // 3] = given.reshape(-1, 3)
        points = picture.place(keypoints[..., :2] * (picture.drawn_size if in_fractions else 1))
        keypoints[..., :2] = np.where(keypoints[..., 2:] > 0, points, 0)
        return keypoints.astype(np.float32)
