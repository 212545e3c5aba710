"""Reads the images of one batch."""

from collections.abc import Callable

import numpy as np
from xxhash import xxh3_64_intdigest

from shardwright.columns.batch import Batch, Fault, Images, source_hash_field
from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.plan import Plan
from shardwright.records import storage
from shardwright.records.manifest import InputFile
from shardwright.records.names import encodable
from shardwright.sources.context import ReadContext
from shardwright.sources.files.listing import shown_name
from shardwright.sources.images.annotations import AnnotatedImage, RejectedImageError
from shardwright.sources.images.boxes import Change
from shardwright.sources.images.evidence import add_mismatch
from shardwright.sources.images.pictures import Picture, prepare_picture
from shardwright.sources.images.records import LoadedImage, RecordMaker

_FARTHEST = 1e9  # pixels, for a box that is listed with its corners


class Pending:
    """The images of the batch that is being filled."""

    def __init__(
        self, context: ReadContext, plan: Plan, source_hash: Callable[[AnnotatedImage, int, InputFile | None], int]
    ) -> None:
        self._context, self._plan, self._source_hash = context, plan, source_hash
        self.items: list[AnnotatedImage] = []
        self.images = Images(BoxEvidence())
        self.size = 0
        self._loaded: list[LoadedImage] = []
        self._hashes: list[int] = []
        self._files: list[InputFile] = []

    def add(self, image: AnnotatedImage, source_id: int) -> None:
        size, limit = storage.size(image.path) if image.path else 0, self._context.settings.limits.record_size
        content, file = b"", None
        if image.path and size <= limit:
            content = storage.read(image.path)
            file = InputFile.holding(content, shown_name(self._context.request.base, image.path))
            self._files.append(file)
        # Before anything is rejected here, since a rebuild takes the same hash without opening the image.
        image.origin = image.origin._replace(source_hash=self._source_hash(image, source_id, file))
        self._hashes.append(xxh3_64_intdigest(content if file else encodable(image.name).encode()))
        if size > limit:
            message = f"has an image of {size:,} bytes, and the limit is {limit:,}. Raise `limits.record_size`."
            image.rejection = None, "too large", message
        if not image.rejection and (picture := self._picture(image, content, file)):
            if picture.finding:
                add_mismatch(self.images.evidence, picture.finding, image)
            self._loaded.append(LoadedImage(len(self.items), image, picture, source_id))
            self.size += len(picture.content) if picture.pixels is None else picture.pixels.nbytes
        self.items.append(image)

    def to_batch(self) -> Batch:
        rows = np.array([image.row for image in self.items], np.int64)
        split = self.items[0].split if self.items else None
        numbers = {origin: number for number, origin in enumerate(dict.fromkeys(one.origin for one in self.items))}
        origin_of = np.array([numbers[image.origin] for image in self.items], np.int64)
        batch = Batch(list(numbers), origin_of, rows, split)
        batch.images, batch.identities, batch.files = self.images, np.array(self._hashes, np.uint64), self._files
        maker = RecordMaker(batch, self._loaded, self._context.settings, self._plan)
        for (_, image, picture, _), changes in maker.make(self.images.evidence):
            notes = [*image.notes, *((reason, f"{image.name} {message}") for reason, message in picture.notes)]
            for place, reason, message, given in [*(Change(None, *note) for note in notes), *changes]:
                entry = {"file": image.origin.file, "row": image.row, "image": image.name, "object": place}
                if given is not None and (np.abs(given) < _FARTHEST).all():
                    entry["box"] = np.sort(picture.place(given.reshape(2, 2)), axis=0).round(2).ravel().tolist()
                self.images.changes.append(
                    entry | {"reason": reason, "message": message} | source_hash_field(image.origin)
                )
        batch.faults += [Fault(at, *image.rejection) for at, image in enumerate(self.items) if image.rejection]
        self.images.names = [image.name for image in self.items]
        self.images.source_hashes = {image.origin.source_hash: image.hash_of_places for image in self.items}
        return batch

    def _picture(self, image: AnnotatedImage, content: bytes, file: InputFile | None) -> Picture | None:
        """None if that rejects the image."""
        if file:
            try:
                return prepare_picture(content, image, self._context.settings)
            except RejectedImageError as error:
                image.reject(None, error.args[1], f"has an image, {file.path}, that {error.args[2]}")
        elif image.declared_size and min(image.declared_size) > 0:
            return Picture.absent(image.declared_size, self._context.settings.max_side)
        else:
            image.reject(None, "no image size", "states no size, and with `source.images: false` none can be measured.")
        return None
