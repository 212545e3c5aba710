"""Reads the images of one batch."""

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
from shardwright.sources.images.hashing import ImageHasher
from shardwright.sources.images.pictures import Picture, prepare_picture
from shardwright.sources.images.records import LoadedImage, RecordMaker

_FARTHEST = 1e9  # pixels, for a box that is listed with its corners


class Pending:
    """The images of the batch that is being filled."""

    def __init__(self, context: ReadContext, plan: Plan) -> None:
        self._context, self._plan, self._hasher = context, plan, ImageHasher(context)
        self.items: list[AnnotatedImage] = []
        self.images = Images(BoxEvidence())
        self.size = 0
        self._loaded: list[LoadedImage] = []
        self._faults: list[Fault] = []
        self._hashes: list[int] = []
        self._files: list[InputFile] = []

    def add(self, image: AnnotatedImage, source_id: int) -> None:
        position = len(self.items)
        self.items.append(image)
        self.images.names.append(image.name)
        self._hashes.append(xxh3_64_intdigest(encodable(image.name).encode()))
        files = len(self._files)
        try:
            picture = self._picture(image)
        except RejectedImageError as rejection:
            self._faults.append(Fault(position, *rejection.args))
            return
        finally:
            file = self._files[-1] if len(self._files) > files else None
            image.origin = image.origin._replace(source_hash=self._hasher.source_hash(image, source_id, file))
        if picture.finding:
            add_mismatch(self.images.evidence, picture.finding, image)
        self._loaded.append(LoadedImage(position, image, picture, source_id))
        self.size += len(picture.content) if picture.pixels is None else picture.pixels.nbytes

    def to_batch(self) -> Batch:
        rows = np.array([image.row for image in self.items], np.int64)
        split = self.items[0].split if self.items else None
        numbers = {origin: number for number, origin in enumerate(dict.fromkeys(one.origin for one in self.items))}
        origin_of = np.array([numbers[image.origin] for image in self.items], np.int64)
        batch = Batch(list(numbers), origin_of, rows, split, faults=self._faults)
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
        self.images.source_hashes = [image.origin.source_hash for image in self.items]
        return batch

    def _picture(self, image: AnnotatedImage) -> Picture:
        settings = self._context.settings
        if image.path is None:
            if image.rejection:
                raise RejectedImageError(*image.rejection)
            if image.declared_size is None or min(image.declared_size) <= 0:
                message = "states no size, and with `source.images: false` none can be measured."
                raise RejectedImageError(None, "no image size", message)
            return Picture.absent(image.declared_size, settings.max_side)
        size, limit = storage.size(image.path), settings.limits.record_size
        if size > limit:
            message = f"has an image of {size:,} bytes, and the limit is {limit:,}. Raise `limits.record_size`."
            raise RejectedImageError(None, "too large", message)
        content, name = storage.read(image.path), shown_name(self._context.request.base, image.path)
        self._files.append(InputFile.holding(content, name))
        self._hashes[-1] = xxh3_64_intdigest(content)
        if image.rejection:
            raise RejectedImageError(*image.rejection)
        try:
            return prepare_picture(content, image, settings)
        except RejectedImageError as error:
            raise RejectedImageError(None, error.args[1], f"has an image, {name}, that {error.args[2]}") from None
