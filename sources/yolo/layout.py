"""Pairs a YOLO dataset's labels and images: by Ultralytics' data.yaml, or as Darknet does."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.quoting import as_yaml
from shardwright.records.storage.finding import as_stored, natural_order
from shardwright.sources.files.decoding import read_text, start_of
from shardwright.sources.files.listing import Input, describe_file, shown_name
from shardwright.sources.images.annotations import Classes, Note, Parsed
from shardwright.sources.images.finder import ImageFolder, strip_suffix
from shardwright.sources.images.reader import ImageReader, SideFile
from shardwright.sources.yolo.names import YAML, NameFinder, Names, read_yaml
from shardwright.sources.yolo.paths import Entry, find_entries, locate_image

_LISTS = re.compile(r"(?i)(train|val|valid|validation|test)\.txt")
_NOT_LABELS = re.compile(rf"{_LISTS.pattern}|(readme.*|license|classes|names|labels|trainval)\.txt")
_ROW = re.compile(r"\s*\d\S*([ \t,]+[-\d.]\S*){4}")
_IMAGE_FOLDERS = ("images", "JPEGImages")


@dataclass(frozen=True)
class Pair:
    name: str
    image: str | None
    label: str | None
    rivals: tuple[str, ...] = ()  # the images that share the label's stem
    names: Names | None = None


class Pairing:
    """Of one of the config's paths."""

    def __init__(self, reader: ImageReader) -> None:
        self._reader, self._request, self._source = reader, reader.context.request, reader.source
        self._folders, self._account = reader.folders, reader.account
        self._notes: dict[Note, None] = {}  # each once, in order

    def inputs(self, pattern: str, split: str | None) -> list[Input]:
        """One for each image, and one for each file of names. The first of those carries what gives no record."""
        path = as_stored(storage.resolve(pattern, self._request.base))
        description = path if path.lower().endswith(YAML) and storage.is_file(path) else self._description_in(path)
        finder = NameFinder(self._request, self._account, description)
        if description:
            inputs = list(self._from_description(description, split))
        else:
            texts = self._reader.find_files(pattern, split)
            stated = finder.stated and finder.stated.path
            texts = [file for file in texts if file.path != stated and not self._account.ignores(file.name)]
            inputs = self._in_listed_splits(list(self._from_labels(texts)), texts)
        if not any(file.detail.label and (file.detail.image or file.detail.rivals) for file in inputs):
            raise DataError(
                f"{pattern}: no label file has an image of its name. Labels belong in a `labels` folder beside "
                "`images`, or beside their images. Or give the label folder as `source.path` and the images' as "
                "`source.images`."
            )
        folders = [posixpath.dirname(file.detail.label or "") for file in inputs]
        names = finder.by_folder(list(dict.fromkeys(filter(None, folders))))
        side_files: list[Input] = []
        for one in {one.path: one for one in names.values()}.values():
            holder = describe_file(self._request.base, one.path, "") if one.path else inputs[0]
            place = holder.name if one.path else "`source.names`"
            classes = Classes(list(one.by_number.values()), [n + 1 for n in one.by_number], place, may_move=False)
            items: list[Parsed] = [classes, *(() if side_files else self._notes)]
            side_files.append(
                holder._replace(detail=SideFile(self._reader.put_aside(items), is_stored=one.path is not None))
            )
        return side_files + [
            file._replace(detail=replace(file.detail, names=names.get(folder)))
            for file, folder in zip(inputs, folders, strict=True)
        ]

    def _description_in(self, folder: str) -> str | None:
        paths = (f"{folder}/{name}" for name in storage.list_names(folder) if name.lower().endswith(YAML))
        found = [path for path in paths if path != self._request.config_path and "/." not in path[len(folder) :]]
        found = [path for path in found if re.search(r"(?i)^(train|val)\s*:", start_of(path), re.MULTILINE)]
        if len(found) > 1:
            raise ConfigError(f"{folder} has several YAML files that describe a dataset. Give one as `source.path`.")
        return found[0] if found else None

    def _from_description(self, path: str, only_split: str | None) -> Iterator[Input]:
        fields, home = read_yaml(path, self._source.encoding), posixpath.dirname(path)
        for entry in find_entries(self._request, self._folders, self._account, path, fields, only_split):
            read = self._from_list if storage.is_file(entry.path) else self._from_images
            inputs = list(read(entry, home, only_split or entry.key))
            images = [file for file in inputs if file.detail.image]
            if images and not any(file.detail.label for file in inputs):
                self._refuse_unlabelled(path, entry, images[0].detail.image)
            yield from inputs

    def _refuse_unlabelled(self, description: str, entry: Entry, image: str) -> None:
        folder = self._shown(entry.path)
        cause = f"none of its images has a label file, such as {self._shown(_labels_of(image)[0])}"
        if not self._account.ignores(f"{folder}/labels"):
            raise DataError(
                f"{self._shown(description)}: `{entry.key}: {entry.written}` is there, but {cause}. Move the labels "
                f"there, or leave the split out with `source.ignore: {as_yaml([entry.key])}`. If the images show no "
                f"object, keep them with `source.ignore: {as_yaml([f'{folder}/labels'])}`."
            )

    def _from_images(self, entry: Entry, home: str, split: str) -> Iterator[Input]:
        folder = self._folders.at(entry.path)
        labels = {
            (path := posixpath.join(folder.path, name)): _label_of(path)
            for name in sorted(folder.images, key=natural_order)
        }
        owners = defaultdict(list)
        for image, label in labels.items():
            owners[label].append(image)
        mirrors = [_swap(folder.path, name, "labels") for name in _IMAGE_FOLDERS]
        usual = [*(one for one in mirrors if one != folder.path), f"{folder.path}/labels", folder.path]
        mirror = next(filter(storage.is_folder, usual))
        for path in sorted(self._folders.at(mirror).files):
            if path.lower().endswith(".txt") and path not in owners:
                # Such as a.jpg.txt, or a.txt for A.jpg, which Windows takes for one name.
                found = [one for one in folder.find(path[len(mirror) + 1 : -4]) if labels.get(one, "") is None]
                if len(found) == 1:
                    labels[found[0]] = path
                else:
                    self._note_orphan(path)
        for image, label in labels.items():
            rivals = tuple(owners[label]) if label and len(owners[label]) > 1 else ()
            pair = Pair(image.removeprefix(folder.path + "/"), None if rivals else image, label, rivals)
            yield describe_file(self._request.base, label or image, home, split)._replace(detail=pair)

    def _from_list(self, entry: Entry, home: str, split: str) -> Iterator[Input]:
        for line in self._lines(entry.path):
            if image := locate_image(entry.root, entry.path, line):
                pair = Pair(image.removeprefix(entry.root + "/"), image, _label_of(image))
                yield describe_file(self._request.base, pair.label or image, home, split)._replace(detail=pair)
            else:
                listing = describe_file(self._request.base, entry.path, home, split)
                yield listing._replace(key=line, detail=Pair(line, None, None))

    def _from_labels(self, labels: list[Input]) -> Iterator[Input]:
        claimed: dict[tuple[ImageFolder, str | None], set[str]] = defaultdict(set)
        paired, orphans = set(), defaultdict(list)
        for file in labels:
            own = posixpath.dirname(file.path)
            folder = self._folders.configured(file.split)
            name = posixpath.splitext(file.key if folder else posixpath.basename(file.path))[0]
            folder = folder or self._folders.at(_images_of(own))
            found = [path for path in folder.find(name) if not path.lower().endswith(".txt")]
            claimed[folder, file.split].update(found)
            if not found:
                orphans[own].append(file.path)
                continue
            paired.add(own)
            if len(found) == 1:
                yield file._replace(detail=Pair(found[0].removeprefix(folder.path + "/"), found[0], file.path))
            else:
                yield file._replace(detail=Pair(name, None, file.path, tuple(found)))
        for own, paths in orphans.items():
            if paired and own not in paired and any(_ROW.match(start_of(path)) for path in paths):
                shown, images = self._shown(own), self._shown(_swap(own, "labels", "images"))
                cause = f"none of its label files has an image. Put those into {images}, or give `source.images`."
                self._account.refuse(shown, shown, cause)
            for path in paths:
                self._note_orphan(path)
        yield from self._unlabelled(labels[0].path.removesuffix(labels[0].key) if labels else "", claimed)

    def _unlabelled(self, root: str, claimed: dict[tuple[ImageFolder, str | None], set[str]]) -> Iterator[Input]:
        """The images that have no label file, but lie among some that have."""
        covered = {posixpath.dirname(image) for images in claimed.values() for image in images}
        if root and not self._source.images:
            everything = self._folders.at(_images_of(root.rstrip("/")))
            for path in (posixpath.join(everything.path, name) for name in everything.images):
                if posixpath.dirname(path) not in covered:
                    self._note(path, "image in a folder with no labels")
        for (folder, split), images in claimed.items():
            neighbours = {posixpath.dirname(image) for image in images}
            for name in sorted(folder.images, key=natural_order):
                path = posixpath.join(folder.path, name)
                if path not in images and posixpath.dirname(path) in neighbours:
                    key = _swap(path, "images", "labels").removeprefix(root) if not self._source.images else name
                    yield Input(path, self._shown(path), key, 0, split, detail=Pair(name, path, None))

    def _in_listed_splits(self, inputs: list[Input], texts: list[Input]) -> list[Input]:
        """Darknet keeps all images in one folder, and names each split's in a list."""
        labels = {file.detail.label for file in inputs}
        lists = [file for file in texts if _LISTS.fullmatch(posixpath.basename(file.path)) and file.path not in labels]
        if len(lists) < 2 or lists[0].split or self._source.ignore_splits:
            return inputs
        by_name = defaultdict(list)
        for image in filter(None, (file.detail.image for file in inputs)):
            by_name[strip_suffix(posixpath.basename(image))].append(image)
        splits = defaultdict[str | None, dict[str, None]](dict)
        for file in lists:
            root = file.path.removesuffix(file.key).rstrip("/")
            for line in self._lines(file.path):
                named = by_name.get(strip_suffix(re.split(r"[/\\]", line)[-1]), [])
                if image := named[0] if len(named) == 1 else locate_image(root, file.path, line):
                    splits[image][posixpath.basename(file.path)[:-4].lower()] = None
                else:
                    self._account.leave_out("listed image that is not there", f"{line} in {file.name}")
        if not splits:
            return inputs
        return [file._replace(split=split) for file in inputs for split in splits[file.detail.image] or ["unlisted"]]

    def _lines(self, path: str) -> list[str]:
        return list(filter(None, map(str.strip, read_text(path, self._source.encoding).splitlines())))

    def _note_orphan(self, label: str) -> None:
        if not _NOT_LABELS.fullmatch(posixpath.basename(label)):
            self._note(label, "label file without an image")

    def _note(self, path: str, reason: str) -> None:
        self._notes[Note(self._shown(path), reason, "It gives no record.")] = None

    def _shown(self, path: str) -> str:
        return shown_name(self._request.base, path)


def _labels_of(image: str) -> list[str]:
    """Where its label file may be."""
    beside = strip_suffix(image) + ".txt"
    return list(dict.fromkeys([*(_swap(beside, name, "labels") for name in _IMAGE_FOLDERS), beside]))


def _label_of(image: str) -> str | None:
    return next(filter(storage.is_file, map(as_stored, _labels_of(image))), None)


def _images_of(labels: str) -> str:
    """The folder of images that mirrors one of labels, or else that itself."""
    return next(filter(storage.is_folder, (_swap(labels, "labels", name) for name in _IMAGE_FOLDERS)), labels)


def _swap(path: str, old: str, new: str) -> str:
    """The path with its last folder of one name given another."""
    before, found, after = f"{path}/".rpartition(f"/{old}/")
    if not found and old.islower():
        return _swap(path, old.title(), new.title())
    return f"{before}/{new}/{after}".rstrip("/") if found else path
