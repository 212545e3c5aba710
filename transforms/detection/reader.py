"""What all image formats share: parse once into ranges of annotations, settle the ids, then read the images."""

import itertools
import pickle
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.labels import LABEL_MAP, format_label_map
from shardwright.records.manifest import InputFile, store
from shardwright.records.names import encodable
from shardwright.records.spacing import evenly_spaced
from shardwright.transforms.columns.batch import Batch, Origin
from shardwright.transforms.detection.annotations import AnnotatedImage, Classes, GivenClass, Note, Parsed, given_class
from shardwright.transforms.detection.classes import settle_labels
from shardwright.transforms.detection.finder import Folders
from shardwright.transforms.detection.pending import Pending
from shardwright.transforms.detection.records import image_schema
from shardwright.transforms.detection.repeats import find_repeats, place_of
from shardwright.transforms.detection.source_ids import ImageKey, settle_source_ids
from shardwright.transforms.detection.stamping import Stamper
from shardwright.transforms.inference.survey import ImageSurvey
from shardwright.transforms.job import Job
from shardwright.transforms.packed import Packed
from shardwright.transforms.plan import Binding, Plan
from shardwright.transforms.reuse.stamps import circumstances
from shardwright.transforms.sources.listing import Input, shown_name
from shardwright.transforms.sources.named_splits import named_splits
from shardwright.transforms.sources.reader import RANGE_BYTES, Range, Reader, Work

CLASS_OPTIONS = ("exif", "rename_classes", "drop_classes", "keep_classes", "ignore_splits")
BOX_OPTIONS = (*CLASS_OPTIONS, "images", "units", "box_format", "encoding")
_REPEAT = -1  # in place of the source id of an image that gives no record
_LEAST_IMAGE_BYTES = 32 << 10  # an image costs about this much work however small its file is


@dataclass(frozen=True)
class SideFile:
    """The `detail` of an input that holds no annotations, such as a list of names, with what was read from it."""

    items: Sequence[Parsed]
    is_stored: bool = True  # False if the config itself holds the names


class ImageReader(Reader):
    has_images = True
    has_boxes = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.folders = Folders(job.request, job.version)

    @abstractmethod
    def parse(self, file: Input) -> Iterable[Parsed]:
        """An input's annotations, each with its image found unless `source.images` is false."""

    def named_splits(self, files: list[Input]) -> list[Input]:
        return named_splits(files, self.job.settings, self.account)

    def files_of(self, file: Input) -> list[Input]:
        return [] if isinstance(file.detail, SideFile) and not file.detail.is_stored else [file]

    def cut(self, file: Input) -> Iterator[Range]:
        return self.cut_group([file])

    def sample_inputs(self, inputs: list[Input]) -> list[Input]:
        side_files = [file for file in inputs if isinstance(file.detail, SideFile)]
        return side_files + super().sample_inputs([file for file in inputs if not isinstance(file.detail, SideFile)])

    def cut_sample(self, files: list[Input]) -> Iterator[Range]:
        share, classes, by_split = self.job.trial_share, list[Parsed](), defaultdict[str | None, list[Parsed]](list)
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
            own = 0
            if isinstance(item, AnnotatedImage):
                own = max(_LEAST_IMAGE_BYTES, storage.size(item.path) if item.path else 0)
            if size and size + own > RANGE_BYTES // 4:  # so that four fit one work
                yield self._store_range(files[0], held, size)
                held, size = [], 0
            held.append(item)
            size += own
        if held:
            yield self._store_range(files[0], held, size)

    def scout(self, work: Work, seen: ImageSurvey) -> list[Origin]:
        origins: dict[Origin, None] = {}
        keys, names, source = [], set[GivenClass](), self.source
        for item in _items(work):
            if isinstance(item, Classes):
                seen.declared.setdefault(work.number, []).append((self.job.source_number, item))
            elif isinstance(item, AnnotatedImage):
                origins[item.origin] = None
                context = f"{self.job.source_number}/{item.split or ''}"
                keys.append(ImageKey(encodable(item.name), context, item.original_id, place_of(item, source)))
                names.update(map(given_class, item.boxes) if item.label is None else [(item.label, None)])
                for box in item.boxes if source.masks or source.keypoints else ():
                    seen.has_masks |= bool(box.segmentation)
                    seen.keypoints = max(seen.keypoints, -(-len(box.keypoints or ()) // 3))
        seen.keys[work.number], seen.stored[work.number] = Packed(keys), [piece.detail for piece in work.ranges]
        seen.used.update((self.job.source_number, *one) for one in names)
        return list(origins)

    def settle_images(self, seen: ImageSurvey, fields: dict[str, str]) -> Plan:
        source = self.source
        for key, is_wanted, is_there in (
            ("masks", source.masks, seen.has_masks),
            ("keypoints", source.keypoints, seen.keypoints),
        ):
            if is_wanted and not is_there:
                raise DataError(
                    f"`source.{key}` is true, but no annotation has any. Remove it, or check `source.path`."
                )
        labels = settle_labels(self.job, seen, has_boxes=self.has_boxes)
        keys = {work: list(seen.keys[work]) for work in sorted(seen.keys)}
        numbers, table = settle_source_ids(self.job, [key for own in keys.values() for key in own])
        for position in find_repeats(self.job, keys, lambda work: _images(seen.stored[work])):
            numbers[position] = _REPEAT
        by_work = np.split(np.array(numbers, np.int64), np.cumsum([len(own) for own in keys.values()]))
        schema = image_schema(self.job.settings, has_boxes=self.has_boxes, keypoints=seen.keypoints, fields=fields)
        return Plan(
            schema,
            {name: Binding(name, optional_if_missing=one.optional) for name, one in schema.features.items()},
            labels.warnings,
            task="detection" if self.has_boxes else "classification",
            labels=labels.ids,
            twins=labels.twins,
            source_ids=dict(zip(keys, by_work, strict=False)),
            files=[store(self.job.folder, LABEL_MAP, format_label_map(labels.ids).encode()), table],
        )

    def read(self, piece: Range) -> Iterator[Batch]:
        raise NotImplementedError("images are read by work, with the plan's ids")

    def read_work(self, work: Work) -> Iterator[Batch]:
        plan = self.job.scouting.plan
        assert plan is not None
        pending, (images, notes) = Pending(self.job, plan), self._images_and_notes(work)
        images = [image for position, image in enumerate(images) if position not in work.skipped]
        storage.fetch_ahead(image.path for image, _ in images if image.path)
        pending.images.changes += [{"file": one.file, "reason": one.reason, "message": one.message} for one in notes]
        for image, source_id in images:
            # Larger than other batches, since each of the many columns has a fixed cost.
            if pending.items and (pending.size >= RANGE_BYTES or pending.items[0].split != image.split):
                yield pending.to_batch()
                pending = Pending(self.job, plan)
            pending.add(image, source_id)
        yield pending.to_batch()

    def stamp_images(self, work: Work) -> tuple[list[tuple[int, int, InputFile | None]], bool]:
        (images, notes), stamper, stamped = self._images_and_notes(work), Stamper(self.job), []
        storage.fetch_ahead(image.path for image, _ in images if image.path)
        for image, source_id in images:
            file = None
            if image.path and (size := storage.size(image.path)) <= self.record_limit:
                file = InputFile.at(image.path, shown_name(self.job.request, image.path), size)
            stamped.append((stamper.stamp(image, source_id, file), image.origin.number, file))
        return stamped, bool(notes or work.left_out)

    def identify(self, work: Work) -> Any:
        """The annotations' own files are not enough: which image a name leads to depends on the folders."""
        scouting = self.job.scouting
        assert scouting.plan is not None
        parsed = [storage.checksum(piece.detail) for piece in work.ranges]
        source_ids = scouting.plan.source_ids.get(work.number, np.zeros(0)).tobytes()
        return circumstances((), self.job), parsed, source_ids, sorted(work.skipped)

    def _images_and_notes(self, work: Work) -> tuple[list[tuple[AnnotatedImage, int]], list[Note]]:
        """Each image with its source id."""
        assert self.job.scouting.plan is not None
        items, source_ids = list(_items(work)), self.job.scouting.plan.source_ids.get(work.number, np.zeros(0)).tolist()
        images = [item for item in items if isinstance(item, AnnotatedImage)]
        pairs, notes = list(zip(images, source_ids, strict=True)), [item for item in items if isinstance(item, Note)]
        notes += [
            Note(image.origin.file, "image given again", f"{image.name} has a record with the same annotation.")
            for image, source_id in pairs
            if source_id == _REPEAT
        ]
        return [pair for pair in pairs if pair[1] != _REPEAT], notes

    def _items_of(self, file: Input) -> Iterable[Parsed]:
        return file.detail.items if isinstance(file.detail, SideFile) else self.parse(file)

    def _store_range(self, file: Input, items: list[Parsed], size: int) -> Range:
        path = self.job.new_scratch("annotations")
        storage.write(path, pickle.dumps(items, pickle.HIGHEST_PROTOCOL))
        return Range(file, 0, None, size, None, path)


def _items(work: Work) -> Iterator[Parsed]:
    return _load(piece.detail for piece in work.ranges)


def _images(paths: list[str]) -> list[AnnotatedImage]:
    return [item for item in _load(paths) if isinstance(item, AnnotatedImage)]


def _load(paths: Iterable[str]) -> Iterator[Parsed]:
    for path in paths:
        yield from pickle.loads(storage.read(path))  # this build wrote it
