"""What all image formats share: parse once into ranges of annotations, settle the ids, then read the images."""

import functools
import itertools
import posixpath
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from shardwright.columns.batch import Batch, Origin
from shardwright.columns.plan import Plan
from shardwright.columns.scratch_tables import write_table
from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.manifest import InputFile
from shardwright.records.spacing import evenly_spaced
from shardwright.sources.context import ReadContext
from shardwright.sources.files.listing import Input
from shardwright.sources.files.named_splits import named_splits
from shardwright.sources.images.annotations import AnnotatedImage, Classes, GivenClass, Note, Parsed, given_class
from shardwright.sources.images.finder import Folders, ImageFolder, usual_folders
from shardwright.sources.images.keys import make_keys
from shardwright.sources.images.pending import Pending, name_of_file
from shardwright.sources.images.plan import plan_images
from shardwright.sources.images.source_ids import REPEAT, ids_of
from shardwright.sources.images.stats import ImageStats
from shardwright.sources.images.stored import Stored
from shardwright.sources.reader import RANGE_BYTES, Chunk, Range, Reader
from shardwright.sources.source_hash import circumstances, hash_values

_LEAST_IMAGE_BYTES = 32 << 10  # an image costs about this much work however small its file is
_NOTE_BYTES = 256


@dataclass(frozen=True)
class SideFile:
    """The `detail` of an input that holds no annotations, such as a list of names, with what was read from it."""

    items: Iterable[Parsed]  # a few, or else from `put_aside`
    is_stored: bool = True  # False if the config itself holds the names


class ImageReader(Reader):
    has_file_an_image: ClassVar[bool] = False  # so that test.txt and train_07.txt are only names

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self.folders = Folders(context)
        self._circumstances = functools.cache(lambda fields: hash_values(circumstances(fields, context)))

    @abstractmethod
    def parse(self, file: Input) -> Iterable[Parsed]:
        """An input's annotations, each with its image found unless `source.images` is false."""

    def named_splits(self, files: list[Input]) -> list[Input]:
        settings = self.context.settings
        if self.has_file_an_image:
            settings = settings.model_copy(update={"sources": [self.source.model_copy(update={"records": "files"})]})
        return named_splits(files, settings, self.account)

    def without_ignored(self, files: list[Input]) -> list[Input]:
        ignored = {file.name for file in files if self.account.ignores(file.name)}
        for name in ignored:
            self.account.leave_out("in `source.ignore`", name)
        return [file for file in files if file.name not in ignored]

    def sharing_folders(self, files: list[Input]) -> list[Input]:
        """For files that name their images. Those that lie together likely have their images together."""
        for file in {(file.split, posixpath.dirname(file.path)): file for file in files}.values() if files[1:] else ():
            self.folders.share(file.split, usual_folders(file.path), most=1)
        return files

    def folder_of(self, file: Input, names: list[str]) -> ImageFolder | None:
        """`names` are the first of the images that the file names."""
        if self.source.images is False:
            return None
        return self.folders.choose(file.split, usual_folders(file.path), names)

    def files_of(self, file: Input) -> list[Input]:
        return [] if isinstance(file.detail, SideFile) and not file.detail.is_stored else [file]

    def cut(self, file: Input) -> Iterator[Range]:
        return self.cut_group([file])

    def sample_inputs(self, inputs: list[Input]) -> list[Input]:
        side_files = [file for file in inputs if isinstance(file.detail, SideFile)]
        return side_files + super().sample_inputs([file for file in inputs if not isinstance(file.detail, SideFile)])

    def cut_sample(self, files: list[Input]) -> Iterator[Range]:
        share, classes, by_split = self.context.trial_share, list[Parsed](), defaultdict[str | None, list[Parsed]](list)
        for file in files:
            items = list(itertools.islice(self._items_of(file), share + 1))
            classes += [item for item in items if isinstance(item, Classes)]
            by_split[file.split] += [item for item in items if isinstance(item, AnnotatedImage)]
        chosen: list[Parsed] = []
        for number, own in enumerate(lists := sorted(filter(None, by_split.values()), key=len)):
            chosen += evenly_spaced(own, -(-(share - len(chosen)) // (len(lists) - number)))
        return self._in_ranges(files, classes + chosen)

    def cut_group(self, files: list[Input]) -> Iterator[Range]:
        return self._in_ranges(files, (item for file in files for item in self._items_of(file)))

    def _in_ranges(self, files: list[Input], items: Iterable[Parsed]) -> Iterator[Range]:
        held: list[Parsed] = []
        size = 0
        for item in items:
            own = _NOTE_BYTES
            if isinstance(item, AnnotatedImage):
                item.size = (item.size or storage.size(item.path)) if item.path else 0
                own = max(_LEAST_IMAGE_BYTES, item.size)
            if size and size + own > RANGE_BYTES // 4:  # so that four fit one chunk
                yield self._store_range(files[0], held, size)
                held, size = [], 0
            held.append(item)
            size += own
        if held:
            yield self._store_range(files[0], held, size)

    def prescan(self, chunk: Chunk, seen: ImageStats) -> tuple[Chunk, list[Origin]]:
        images, names = list[AnnotatedImage](), set[GivenClass]()
        for position, item in enumerate(_items(chunk)):
            if isinstance(item, Classes):
                seen.declare(item, chunk.source, chunk.number, position)
            elif isinstance(item, AnnotatedImage):
                images.append(item)
                names.update(map(given_class, item.boxes) if item.label is None else [(item.label, None)])
                for box in item.boxes if self.source.masks or self.source.keypoints else ():
                    seen.has_masks |= bool(box.segmentation)
                    points = box.keypoints if self.source.keypoints else None
                    seen.keypoints = max(seen.keypoints, -(-len(points or ()) // 3))
        self.note_corners(images, seen)
        seen.used.update((chunk.source, *one) for one in names)
        keys = write_table(self.context.new_scratch("image-keys"), make_keys(images, self.source, chunk.source))
        return replace(chunk, image_table=keys), list(dict.fromkeys(image.origin for image in images))

    def note_corners(self, images: list[AnnotatedImage], seen: ImageStats) -> None:
        seen.has_corners |= any(box.corners for image in images for box in image.boxes)

    def settle_images(self, seen: ImageStats, fields: dict[str, str]) -> Plan:
        source = self.source
        for key, is_wanted, is_there in (
            ("masks", source.masks, seen.has_masks),
            ("keypoints", source.keypoints, seen.keypoints),
        ):
            if is_wanted and not is_there:
                raise DataError(
                    f"`source.{key}` is true, but no annotation has any. Remove it, or check `source.path`."
                )
        oriented = frozenset(number for number, are_all in seen.are_quadrilaterals.items() if are_all)
        plan = plan_images(self.context, replace(seen, has_corners=seen.has_corners or bool(oriented)), fields)
        return replace(plan, oriented=oriented)

    def read(self, piece: Range) -> Iterator[Batch]:
        raise NotImplementedError("images are read by chunk, with the plan's ids")

    def read_chunk(self, chunk: Chunk) -> Iterator[Batch]:
        plan = self.context.prescan.plan
        assert plan is not None
        pending, (images, notes) = Pending(self.context, plan, self._source_hash), self.images_and_notes(chunk)
        images = [image for position, image in enumerate(images) if position not in chunk.skipped]
        storage.fetch_ahead(image.path for image, _ in images if image.path)
        for image, _ in images:
            if image.path:
                storage.read_ahead(image.path, 0, min(image.size, RANGE_BYTES))
        pending.changes += [{"file": one.file, "reason": one.reason, "message": one.message} for one in notes]
        for image, source_id in images:
            # Larger than other batches, since each of the many columns has a fixed cost.
            if pending.items and (pending.size >= RANGE_BYTES or pending.items[0].split != image.split):
                yield pending.to_batch()
                pending = Pending(self.context, plan, self._source_hash)
            pending.add(image, source_id)
        yield pending.to_batch()

    def hash_images(self, chunk: Chunk) -> tuple[list[tuple[int, int, int, int, InputFile | None]], bool]:
        (images, notes), hashed, limit = self.images_and_notes(chunk), [], self.record_limit
        storage.fetch_ahead(image.path for image, _ in images if image.path)
        for image, source_id in images:
            file = None
            if image.path and image.size <= limit:
                file = InputFile.at(image.path, name_of_file(image, self.context), image.size)
            source_hash = self._source_hash(image, source_id, file)
            listed = None if image.is_embedded else file
            hashed.append((source_hash, image.origin.number, image.row, image.hash_of_places, listed))
        return hashed, bool(notes or chunk.left_out)

    def _source_hash(self, image: AnnotatedImage, source_id: int, file: InputFile | None) -> int:
        """Of an image's annotation, wherever in its file that stands, and of its bytes."""
        if not self.context.config_hash:
            return 0
        origin, boxes = image.origin, [box[:1] + box[2:] for box in image.boxes]  # but for `place`
        about = image.name, image.split, image.original_id, image.declared_size, image.in_fractions, image.label
        remarks = image.notes, image.rejection, image.path is None
        annotation = hash_values(
            self._circumstances(origin.fields), origin.file, origin.key, about, boxes, remarks, source_id
        )
        return hash_values(annotation, file and (file.path, file.fingerprint))

    def identify(self, chunk: Chunk) -> Any:
        """The annotations' own files are not enough: which image a name leads to depends on the folders."""
        parsed = [storage.checksum(piece.detail.path) for piece in chunk.ranges]
        return circumstances((), self.context), parsed, ids_of(chunk), sorted(chunk.skipped)

    def images_and_notes(self, chunk: Chunk) -> tuple[list[tuple[AnnotatedImage, int]], list[Note]]:
        """Each image with its source id."""
        items = list(_items(chunk))
        images = [item for item in items if isinstance(item, AnnotatedImage)]
        pairs, notes = list(zip(images, ids_of(chunk), strict=True)), [item for item in items if isinstance(item, Note)]
        notes += [
            Note(image.origin.file, "image given again", f"{image.name} has a record with the same annotation.")
            for image, source_id in pairs
            if source_id == REPEAT
        ]
        return [pair for pair in pairs if pair[1] != REPEAT], notes

    def _items_of(self, file: Input) -> Iterable[Parsed]:
        return file.detail.items if isinstance(file.detail, SideFile) else self.parse(file)

    def _store_range(self, file: Input, items: list[Parsed], size: int) -> Range:
        bare = file._replace(columns=(), detail=None, fingerprint="", revision="")  # which may be of many files
        return Range(bare, 0, None, size, None, self.put_aside(items))

    def put_aside(self, items: Sequence[Parsed]) -> Stored[Parsed]:
        return Stored.of(items, self.context.new_scratch("annotations"), list[Parsed])


def _items(chunk: Chunk) -> Iterator[Parsed]:
    return (item for piece in chunk.ranges for item in piece.detail)
