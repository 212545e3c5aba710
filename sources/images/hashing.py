"""The source hash of one image: of its annotation, wherever in its file that stands, and of its bytes."""

import functools

from shardwright.records.manifest import InputFile
from shardwright.sources.context import ReadContext
from shardwright.sources.images.annotations import AnnotatedImage
from shardwright.sources.source_hash import circumstances, hash_values


class ImageHasher:
    def __init__(self, context: ReadContext) -> None:
        self._is_on = bool(context.config_hash)
        self._circumstances = functools.cache(lambda fields: hash_values(circumstances(fields, context)))

    def source_hash(self, image: AnnotatedImage, source_id: int, file: InputFile | None) -> int:
        if not self._is_on:
            return 0
        origin, boxes = image.origin, [box[:1] + box[2:] for box in image.boxes]  # but for `place`
        about = image.name, image.split, image.original_id, image.declared_size, image.in_fractions, image.label
        remarks = image.notes, image.rejection, image.path is None
        annotation = hash_values(
            self._circumstances(origin.fields), origin.file, origin.key, about, boxes, remarks, source_id
        )
        return hash_values(annotation, file and (file.path, file.fingerprint))
