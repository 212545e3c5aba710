"""Where a YOLO dataset keeps its class names, labels and images: by Ultralytics' data.yaml, or as Darknet does."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.storage.finding import as_stored, natural_order
from shardwright.transforms.config.spellings import is_file_name_part
from shardwright.transforms.detection.annotations import Classes, Note
from shardwright.transforms.detection.finder import Folders, ImageFolder, strip_suffix
from shardwright.transforms.detection.reader import SideFile
from shardwright.transforms.job import Request
from shardwright.transforms.sources.decoding import read_text, start_of
from shardwright.transforms.sources.listing import Input, describe_file, find_files, shown_name
from shardwright.transforms.sources.yaml_faults import explain_fault, require_modest

_YAML = (".yaml", ".yml")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NO_SPLITS = ("names", "download", "license")
_NOT_LABELS = re.compile(r"(readme.*|license|classes|names|labels|train|val|valid|test|trainval)\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class Pair:
    name: str
    image: str | None
    label: str | None
    names: dict[int, str]
    keypoint_values: int = 0  # on each row of a pose dataset
    rivals: tuple[str, ...] = ()  # the images that share the label's stem


def find_pairs(request: Request, folders: Folders, pattern: str, split: str | None) -> list[Input]:
    """An input for each image, and one for the file of names, which carries what gives no record."""
    path = as_stored(storage.resolve(pattern, request.base))
    descriptions = [path] if path.lower().endswith(_YAML) else _descriptions_in(request, path)
    if descriptions and storage.is_file(descriptions[0]):
        finder = _Finder(request, folders, descriptions[0])
        inputs = list(finder.from_description(descriptions[0], split))
    else:
        labels = find_files(request, pattern, (".txt",), split)
        finder = _Finder(request, folders, _usual_names_file(request, labels[0].path))
        inputs = list(finder.from_labels([file for file in labels if file.path != finder.names_path]))
    if not any(file.detail.label and (file.detail.image or file.detail.rivals) for file in inputs):
        raise DataError(
            f"{pattern}: no label file has an image of its name. Labels belong in a `labels` folder beside `images`, "
            "or beside their images. Or give the label folder as `source.path` and the images' as `source.images`."
        )
    holder = describe_file(request, finder.names_path, "") if finder.names_path else inputs[0]
    classes = Classes(list(finder.names.values()), [number + 1 for number in finder.names], holder.name, may_move=False)
    declared = SideFile([classes, *finder.notes], is_stored=finder.names_path is not None)
    return [holder._replace(detail=declared), *inputs]


class _Finder:
    def __init__(self, request: Request, folders: Folders, nearby_names: str | None) -> None:
        self._request, self._folders, self._encoding = request, folders, request.settings.source.encoding
        self.notes: dict[Note, None] = {}  # each once, in order
        given = request.settings.source.names
        self.names_path = (
            storage.resolve(given, request.base) if isinstance(given, str) else None if given else nearby_names
        )
        listed: Any = given
        description = next(
            (one for one in (nearby_names, self.names_path) if one and one.lower().endswith(_YAML)), None
        )
        shape = (
            _read_yaml(description, self._encoding).get("kpt_shape")
            if description and storage.is_file(description)
            else None
        )
        is_pose = isinstance(shape, list) and all(map(_is_count, shape))
        self._keypoint_values = math.prod(map(int, shape or ())) if is_pose else 0
        if self.names_path is None and not given:
            raise ConfigError("YOLO's classes are numbers. Give `source.names`: a names file, a data.yaml or a list.")
        if self.names_path and not storage.is_file(self.names_path):
            raise ConfigError(f"`source.names` is {self.names_path}, which is not a file.")
        if self.names_path and self.names_path.lower().endswith(_YAML):
            listed = _read_yaml(self.names_path, self._encoding).get("names")
        elif self.names_path:
            listed = [line.strip() for line in read_text(self.names_path, self._encoding).rstrip().splitlines()]
        by_number = listed if isinstance(listed, dict) else dict(enumerate(listed)) if isinstance(listed, list) else {}
        if not any(by_number.values()) or not all(_is_count(n) and isinstance(s, str) for n, s in by_number.items()):
            raise DataError(f"{self.names_path} has no class names, as a list or by number. Give `source.names`.")
        self.names = dict(sorted((int(number), name) for number, name in by_number.items() if name))

    def from_description(self, path: str, only_split: str | None) -> Iterator[Input]:
        fields, root, shown = _read_yaml(path, self._encoding), posixpath.dirname(path), shown_name(self._request, path)
        fields = {key.lower(): value for key, value in fields.items()}
        # CVAT names a split as its user did.
        others = [
            key
            for key, value in fields.items()
            if key not in _NO_SPLITS and str(value).endswith(".txt") and is_file_name_part(key)
        ]
        keys = list(dict.fromkeys([*(key for key in _SPLIT_KEYS if fields.get(key)), *others]))
        for key in [only_split] if only_split in keys else keys:
            configured = self._folders.configured(only_split or key, is_optional=True)
            for entry in map(str, fields[key] if isinstance(fields[key], list) else [fields[key]]):
                found = _inside(configured.path if configured else root, str(fields.get("path") or ""), entry)
                found = found or (configured.path if configured and isinstance(self._source_images, dict) else None)
                if found is None:
                    message = f"`{key}: {entry}` is not in or below its folder, so that split has no record from it."
                    self.notes[Note(shown, "split folder not found", message)] = None
                elif storage.is_file(found):
                    yield from self._from_list(found, root, only_split or key)
                else:
                    yield from self._from_images(found, root, only_split or key)

    def from_labels(self, labels: list[Input]) -> Iterator[Input]:
        claimed: dict[tuple[ImageFolder, str | None], set[str]] = defaultdict(set)
        for file in labels:
            own = posixpath.dirname(file.path)
            folder = self._folders.configured(file.split)
            name = posixpath.splitext(file.key if folder else posixpath.basename(file.path))[0]
            mirror = _swap(own, "labels", "images")
            folder = folder or self._folders.at(mirror if storage.is_folder(mirror) else own)
            found = [path for path in folder.find(name) if not path.lower().endswith(".txt")]
            claimed[folder, file.split].update(found)
            if len(found) == 1:
                yield file._replace(detail=self._pair(found[0].removeprefix(folder.path + "/"), found[0], file.path))
            elif found:
                yield file._replace(detail=replace(self._pair(name, None, file.path), rivals=tuple(found)))
            else:
                self._note_orphan(file.path)
        root = labels[0].path.removesuffix(labels[0].key) if labels else ""
        covered = {posixpath.dirname(image) for images in claimed.values() for image in images}
        if (mirror := _swap(root, "labels", "images")) != root.rstrip("/") and not self._source_images:
            for name in self._folders.at(mirror).images if mirror != root else ():
                if posixpath.dirname(path := posixpath.join(mirror, name)) not in covered:
                    shown = shown_name(self._request, path)
                    self.notes[Note(shown, "image in a folder with no labels", "It gives no record.")] = None
        for (folder, split), images in claimed.items():
            neighbours = {posixpath.dirname(image) for image in images}
            for name in sorted(folder.images, key=natural_order):
                path = posixpath.join(folder.path, name)
                if path not in images and posixpath.dirname(path) in neighbours:
                    key = _swap(path, "images", "labels").removeprefix(root) if not self._source_images else name
                    yield Input(
                        path, shown_name(self._request, path), key, 0, split, detail=self._pair(name, path, None)
                    )

    @property
    def _source_images(self) -> Any:
        return self._request.settings.source.images

    def _from_images(self, folder: str, root: str, split: str) -> Iterator[Input]:
        images = [posixpath.join(folder, name) for name in sorted(self._folders.at(folder).images, key=natural_order)]
        inputs = [self._for_image(image, image.removeprefix(folder + "/"), root, split) for image in images]
        used = {file.detail.label for file in inputs}
        labels = next(filter(storage.is_folder, (_swap(folder, "images", "labels"), f"{folder}/labels", folder)))
        for path in sorted(self._folders.at(labels).files):
            if path.lower().endswith(".txt") and path not in used:
                self._note_orphan(path)
        return iter(inputs)

    def _from_list(self, path: str, root: str, split: str) -> Iterator[Input]:
        for line in filter(None, map(str.strip, read_text(path, self._encoding).splitlines())):
            image = _inside(posixpath.dirname(path), "", line) or _inside(root, "", line)
            if image and storage.is_file(image):
                yield self._for_image(image, image.removeprefix(root + "/"), root, split)
            else:
                listed = describe_file(self._request, path, root, split)
                yield listed._replace(key=line, detail=self._pair(line, None, None))

    def _for_image(self, image: str, name: str, root: str, split: str) -> Input:
        beside = strip_suffix(image) + ".txt"
        label = next(filter(storage.is_file, map(as_stored, (_swap(beside, "images", "labels"), beside))), None)
        return describe_file(self._request, label or image, root, split)._replace(detail=self._pair(name, image, label))

    def _pair(self, name: str, image: str | None, label: str | None) -> Pair:
        return Pair(name, image, label, self.names, self._keypoint_values)

    def _note_orphan(self, label: str) -> None:
        note = Note(shown_name(self._request, label), "label file without an image", "It gives no record.")
        if not _NOT_LABELS.fullmatch(posixpath.basename(label)):
            self.notes[note] = None


def _is_count(value: object) -> bool:
    return re.fullmatch(r"\d{1,18}", str(value)) is not None


def _read_yaml(path: str, encoding: str | None) -> dict[str, Any]:
    text = read_text(path, encoding)
    try:
        require_modest(yaml.compose(text, yaml.BaseLoader))
        fields = yaml.load(text, yaml.BaseLoader)  # all text, so that the classes `no` and `007` stay so
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(explain_fault(path, text, error)) from None
    return fields if isinstance(fields, dict) else {}


def _descriptions_in(request: Request, folder: str) -> list[str]:
    paths = (f"{folder}/{name}" for name in storage.list_names(folder) if name.lower().endswith(_YAML))
    found = [path for path in paths if path != request.config_path and "/." not in path[len(folder) :]]
    found = [path for path in found if re.search(r"(?i)^(train|val)\s*:", start_of(path), re.MULTILINE)]
    if len(found) > 1:
        raise ConfigError(f"{folder} has several YAML files that describe a dataset. Give one as `source.path`.")
    return found


def _usual_names_file(request: Request, label: str) -> str | None:
    folder = label
    for _ in range(3):  # as far up as labels/train/x.txt is from its dataset's root
        folder = posixpath.dirname(folder)
        names = [n for n in storage.list_names(folder) if n.endswith(".names") or n in ("classes.txt", "data.yaml")]
        names = [name for name in names if not name.startswith(".")]
        if (
            len({start_of(f"{folder}/{name}").strip() for name in names if name != "data.yaml"}) > 1
            and not request.settings.source.names
        ):
            raise ConfigError(f"{folder} has several files of class names ({', '.join(names)}). Give `source.names`.")
        if names:
            return f"{folder}/{'data.yaml' if 'data.yaml' in names else names[0]}"
    return None


def _inside(root: str, prefix: str, entry: str) -> str | None:
    """What an entry means below `root`. Its first folders are often another machine's, or one `..` too many."""
    for written in (posixpath.join(prefix.replace("\\", "/"), entry.replace("\\", "/")), entry.replace("\\", "/")):
        if (whole := storage.normal(posixpath.join(root, written))) == root:
            return root
        parts = whole.removeprefix(root + "/").split("/")
        for start in range(len(parts)):
            path = as_stored(storage.normal(posixpath.join(root, *parts[start:])))
            if storage.is_file(path) or storage.is_folder(path):
                # A bare `images` would be every split's, if the entry was such as valid/images.
                is_too_short = (
                    start == len(parts) - 1 and parts[-1] == "images" and parts[-2:-1] and parts[-2] in _SPLIT_KEYS
                )
                if not is_too_short:
                    return path
    return None


def _swap(path: str, old: str, new: str) -> str:
    """The path with its last folder of one name given another."""
    before, found, after = f"{path}/".rpartition(f"/{old}/")
    if not found and old.islower():
        return _swap(path, old.title(), new.title())
    return f"{before}/{new}/{after}".rstrip("/") if found else path
