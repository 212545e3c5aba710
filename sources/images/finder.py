"""Finds the image that an annotation names, and never outside the folder of images."""

import contextlib
import functools
import itertools
import posixpath
import re
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from shardwright.records import storage
from shardwright.records.errors import ConfigError, some_of
from shardwright.records.names import USUAL_SPLIT_WORD, composed
from shardwright.records.spacing import evenly_spaced
from shardwright.records.storage.finding import as_stored, files_below, is_litter
from shardwright.settings.request import Request
from shardwright.sources.context import ReadContext
from shardwright.sources.files.listing import shown_name
from shardwright.sources.files.outputs import skips_outputs
from shardwright.sources.images.annotations import AnnotatedImage
from shardwright.sources.images.shared_index import SharedIndex
from shardwright.sources.source_hash import hash_values

IMAGE_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES += (".ppm", ".pgm", ".avif", ".jp2", ".j2k", ".heic", ".heif", ".jpe", ".pnm", ".pbm", ".tga")
MASK_FOLDER = re.compile(r"(?i)(.*[_ -])?(masks?|labels?|annotations?|segmentation\w*|gt|ground.?truth|trimaps?|depth)")
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".jpe")
TRIAL_IMAGES = 50
_ONE_REQUEST = 1000  # files, which a worker lists as quickly as it reads an index


class ImageFolder:
    def __init__(self, request: Request, path: str, index_path: str) -> None:
        """`index_path` is where its index is, if that is shared."""
        self._request, self.path, self._index_path = request, path, index_path
        self._is_shared = False
        self._pairs: dict[tuple[str, str], list[tuple[str, str]]] = {}

    @functools.cached_property
    def files(self) -> list[str]:
        return list(files_below(self.path, skips_outputs(self._request))) if storage.is_folder(self.path) else []

    @functools.cached_property
    def images(self) -> list[str]:
        """Every image below the folder, by its path from there."""
        return [self._inside(file) for file in self.files if file.lower().endswith(IMAGE_SUFFIXES)]

    def find(self, name: str) -> list[str]:
        """The paths that a name may mean: one if it is found, several if it is ambiguous."""
        is_plain = "\\" not in name and "%" not in name
        others = () if is_plain else (name.replace("\\", "/"), urllib.parse.unquote(name).replace("\\", "/"))
        spellings = dict.fromkeys([name, *others])
        for spelling in spellings:
            path = storage.normal(posixpath.join(self.path, spelling))
            if path.startswith(self.path.rstrip("/") + "/") and "\0" not in path and self._has(path):
                return [path]
        for spelling in spellings:
            if found := self._search(_fold(spelling)):
                return [posixpath.join(self.path, image) for image in sorted(found)]
        return []

    def attach(self, image: AnnotatedImage, name: str | None = None) -> None:
        """Gives an annotation its image, or rejects it."""
        name = name or image.name
        found = [path for path in self.find(name) if not self._is_of_another_split(image, path)]
        if len(found) == 1 and (twin := self._missing_twin(image, name, found[0])):
            message = (
                f"has no image in {self._shown}. {self._inside(found[0])} may be another picture than the missing "
                f"{twin}, as others there come in such pairs. Restore the image, or write its full name."
            )
            image.reject(None, "image not found", message)
        elif len(found) == 1:
            written, image.path, image.name = image.name, found[0], self._inside(found[0])
            image.size = self._listed_size(image.path) or 0
            image.original_id = image.original_id or written
            is_as_written = composed(image.path).endswith("/" + composed(written).removeprefix("./"))
            if not is_as_written and strip_suffix(written) != written:
                image.notes.append(("image found under another name", f"{written} was found as {image.name}."))
        elif found:
            message = f"may mean any of {some_of(map(self._inside, found), 5)} in {self._shown}."
            image.reject(None, "image is ambiguous", f"{message} Write the image's full name.")
        else:
            remedy = "Set `source.images` to the images' folder, or to false to store the annotations alone."
            image.reject(None, "image not found", f"has no image in {self._shown}. {remedy}")

    def share(self, scratch: str) -> None:
        if storage.is_remote(self.path) and not self._is_shared and len(self.files) > _ONE_REQUEST:
            SharedIndex.write(self._own_index, self._index_path, scratch)
            self._is_shared = True

    @property
    def _shown(self) -> str:
        return shown_name(self._request.base, self.path)

    @functools.cached_property
    def _index(self) -> SharedIndex | dict[str, Any]:
        if storage.is_remote(self.path):
            with contextlib.suppress(FileNotFoundError):
                return SharedIndex(self._index_path)
        return self._own_index

    @functools.cached_property
    def _own_index(self) -> dict[str, Any]:
        """The images of each stem, a sample of each kind, the folders' names, and the sizes of remote files."""
        index, by_kind = dict[str, Any](), defaultdict(list)
        for image in self.images:
            index.setdefault(f"stem {_stem(image)}", []).append(image)
            by_kind[_kind(image)].append(image)
        for kind, images in by_kind.items():
            index[f"kind {'/'.join(kind)}"] = evenly_spaced(images, TRIAL_IMAGES)
            index |= {f"folder {name}": True for name in _fold(kind[0]).split("/") if name}
        if storage.is_remote(self.path):
            index |= {f"size {self._inside(file)}": storage.size(file) for file in self.files}
        return index

    def _listed_size(self, path: str) -> int | None:
        """In an object store, where one listing answers for a thousand images."""
        return self._index.get(f"size {self._inside(path)}") if storage.is_remote(path) else None

    def _has(self, path: str) -> bool:
        if storage.is_remote(path) and not any(map(is_litter, self._inside(path).split("/"))):
            return self._listed_size(path) is not None
        return storage.is_file(path)

    def _inside(self, path: str) -> str:
        return path.removeprefix(self.path).lstrip("/")

    def _search(self, folded: str) -> list[str]:
        *folders, last = folded.split("/")
        likeness = {image: _likeness(folded, image) for image in self._index.get(f"stem {strip_suffix(last)}", [])}
        # Where there is a batch_1, batch_1/7.jpg is not 7.jpg.
        fewest_shared = 1 if folders and self._index.get(f"folder {folders[-1]}") else 0
        fitting = [one for one, own in likeness.items() if own[0] >= fewest_shared and not _is_mask(one, folders)]
        best = max((likeness[image] for image in fitting), default=None)
        return [image for image in fitting if likeness[image] == best]

    def _is_of_another_split(self, image: AnnotatedImage, path: str) -> bool:
        """Unless the config names the folder, a search must not end among another split's images."""
        if self._request.settings.source.images is not None:
            return False
        word = USUAL_SPLIT_WORD.search(posixpath.dirname(self._inside(path)).lower())
        own = word and USUAL_SPLIT_WORD.search(f"{image.split} {image.origin.key}".lower())
        return bool(word and own and word[1][:2] != own[1][:2] and word[1] not in image.name.lower())

    def _missing_twin(self, image: AnnotatedImage, name: str, path: str) -> str | None:
        """Where images come in pairs, as a.jpg and a.png or 1/a.jpg and 2/a.jpg do, the one left is no match."""
        if (found := self._inside(path)) == name.removeprefix("./"):
            return None
        folded, stem = _fold(name).replace("\\", "/"), strip_suffix(posixpath.basename(found))
        for folder, suffix in self._paired_kinds(_kind(found)):
            twin = posixpath.join(folder, stem + suffix)
            fits = _likeness(folded, twin) >= _likeness(folded, found) and not _is_mask(twin, folded.split("/"))
            if fits and not self._is_of_another_split(image, twin):
                return twin
        return None

    def _paired_kinds(self, kind: tuple[str, str]) -> list[tuple[str, str]]:
        """Those that have the stems of half of this kind's images, or more."""
        if kind not in self._pairs:
            sample = self._index.get(f"kind {'/'.join(kind)}", [])
            counts = Counter(_kind(image) for one in sample for image in self._index.get(f"stem {_stem(one)}", []))
            self._pairs[kind] = [other for other, n in counts.items() if other != kind and 2 * n >= len(sample)]
        return self._pairs[kind]


class Folders:
    """The image folders of one build. Each is listed at most once a process, and one that is shared once in all."""

    def __init__(self, context: ReadContext) -> None:
        self._context, self._request = context, context.request
        self._known = _folders_of(context.request.token, context.version)

    def at(self, path: str) -> ImageFolder:
        if path not in self._known:
            name = f"{hash_values(path):016x}"
            self._known.setdefault(path, ImageFolder(self._request, path, self._context.scratch("folders", name)))
        return self._known[path]

    def share(self, split: str | None, usual: list[str], most: int | None = None) -> None:
        """Lists the remote folders that `choose` tries, or its first ones, so that the workers need not."""
        if self._request.limit is not None:
            return
        there = (self.at(path) for path in usual if storage.is_remote(path) and storage.is_folder(path))
        is_usual = self._request.settings.source.images in (None, True)
        for folder in itertools.islice(there, most) if is_usual else [self.configured(split, is_optional=True)]:
            if folder:
                folder.share(self._context.new_scratch("folders"))

    def configured(self, split: str | None, *, is_optional: bool = False) -> ImageFolder | None:
        images = self._request.settings.source.images
        if isinstance(images, dict):
            if split not in images and not is_optional:
                raise ConfigError(f"`source.images` has no folder for the split {split or 'train'}. Add one for it.")
            images = images.get(split)
        if not isinstance(images, str):
            return None
        path = as_stored(storage.resolve(images, self._request.base))
        if not storage.is_folder(path):
            raise ConfigError(f"`source.images` is {path}, which is not a folder.")
        return self.at(path)

    def choose(
        self, split: str | None, usual: Iterable[str], names: list[str], enough: int = TRIAL_IMAGES
    ) -> ImageFolder:
        """The configured folder, or else the first of the usual ones that has most of the first names."""
        if configured := self.configured(split):
            return configured
        folders, trial = [self.at(path) for path in usual if storage.is_folder(path)], names[:TRIAL_IMAGES]
        best, most = folders[0], (0, 0)
        for folder in folders:
            found = [(name, paths[0]) for name in trial if len(paths := folder.find(name)) == 1]
            # Another extension counts for less: a folder of masks has all the stems too.
            exact = sum(_kind(name)[1] in ("", _kind(path)[1]) for name, path in found)
            if (len(found), exact) > most:
                best, most = folder, (len(found), exact)
            if most[1] >= min(enough, len(trial)):
                break
        return best


def strip_suffix(name: str) -> str:
    """A name without its extension, if that is an image's: the 1 of frame.1 is not one."""
    return posixpath.splitext(name)[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _stem(image: str) -> str:
    return strip_suffix(_fold(posixpath.basename(image)))


def _kind(image: str) -> tuple[str, str]:
    """Its folder and its extension."""
    return posixpath.dirname(image), image[len(strip_suffix(image)) :].lower()


def _likeness(folded: str, image: str) -> tuple[int, bool, bool]:
    """The folders that a name and an image share, or -1; whether the image has no more; whether they end alike."""
    (*folders, last), (*own, own_last) = folded.split("/"), _fold(image).split("/")
    shared = min(len(own), len(folders))
    # One path may have further folders in front, but where both have a folder it must be the same one:
    # batch_1/7.jpg is not batch_2/7.jpg.
    agrees = own[len(own) - shared :] == folders[len(folders) - shared :]
    return shared if agrees else -1, len(own) <= len(folders), own_last == last


def _is_mask(image: str, named: list[str]) -> bool:
    """Whether it lies in a folder of masks that the name does not give. No mask is a JPEG."""
    folders = (folder for folder in _fold(image).split("/")[:-1] if folder not in named)
    return not image.lower().endswith(_JPEG_SUFFIXES) and any(map(MASK_FOLDER.fullmatch, folders))


def _fold(name: str) -> str:
    return composed(name).casefold().strip()


@functools.lru_cache(maxsize=1)
def _folders_of(token: str, version: str) -> dict[str, ImageFolder]:
    return {}


def usual_folders(path: str) -> list[str]:
    """Where the images of an annotation file usually are."""
    folder, stem = posixpath.dirname(path), posixpath.basename(path).partition(".")[0]
    parent, words = posixpath.dirname(folder), re.split(r"[_-]", stem)
    names = [word for word in dict.fromkeys([stem, words[-1], words[0]]) if word and not MASK_FOLDER.fullmatch(word)]
    roots = [folder, parent] if posixpath.basename(folder).lower() in ("annotations", "labels", "data") else [folder]
    below = [*(f"images/{name}" for name in names), *names, "images", "JPEGImages"]
    return [*(posixpath.join(root, one) for root in roots for one in below), *roots]
