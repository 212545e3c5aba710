"""Finds the image that an annotation names, and never outside the folder of images."""

import functools
import posixpath
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Iterable

from shardwright.records import storage
from shardwright.records.errors import ConfigError, some_of
from shardwright.records.names import USUAL_SPLIT_WORD, composed
from shardwright.records.storage.finding import as_stored, files_below
from shardwright.transforms.detection.annotations import AnnotatedImage
from shardwright.transforms.job import Request
from shardwright.transforms.sources.listing import shown_name
from shardwright.transforms.sources.outputs import skips_outputs

IMAGE_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES += (".ppm", ".pgm", ".avif", ".jp2", ".heic")
_TRIAL_IMAGES = 50


class ImageFolder:
    def __init__(self, request: Request, path: str) -> None:
        self._request, self.path = request, path

    @functools.cached_property
    def files(self) -> list[str]:
        return list(files_below(self.path, skips_outputs(self._request))) if storage.is_folder(self.path) else []

    @functools.cached_property
    def images(self) -> list[str]:
        """Every image below the folder, by its path from there."""
        return [file[len(self.path) :].lstrip("/") for file in self.files if file.lower().endswith(IMAGE_SUFFIXES)]

    def find(self, name: str) -> list[str]:
        """The paths that a name may mean: one if it is found, several if it is ambiguous."""
        is_plain = "\\" not in name and "%" not in name
        others = () if is_plain else (name.replace("\\", "/"), urllib.parse.unquote(name).replace("\\", "/"))
        spellings = dict.fromkeys([name, *others])
        if storage.is_remote(self.path):
            _ = self.files  # one listing answers for a thousand images
        for spelling in spellings:
            path = storage.normal(posixpath.join(self.path, spelling))
            if path.startswith(self.path.rstrip("/") + "/") and "\0" not in path and storage.is_file(path):
                return [path]
        for spelling in spellings:
            if found := self._search(_fold(spelling)):
                return [posixpath.join(self.path, image) for image in sorted(found)]
        return []

    def attach(self, image: AnnotatedImage, name: str | None = None) -> None:
        """Gives an annotation its image, or rejects it."""
        found = self.find(name or image.name)
        own = USUAL_SPLIT_WORD.search(f"{image.split} {image.origin.key}".lower())
        if own and self._request.settings.source.images is None:  # a search must not end in another split's folder
            extra = {path: USUAL_SPLIT_WORD.search(posixpath.dirname(path[len(self.path) :]).lower()) for path in found}
            found = [
                path for path, word in extra.items() if not word or word[1][:2] == own[1][:2] or word[1] in image.name
            ]
        if len(found) == 1:
            written, image.path, image.name = image.name, found[0], found[0].removeprefix(self.path).lstrip("/")
            image.original_id = image.original_id or written
            is_as_written = composed(image.path).endswith("/" + composed(written).removeprefix("./"))
            if not is_as_written and strip_suffix(written) != written:
                image.notes.append(("image found under another name", f"{written} was found as {image.name}."))
        elif found:
            names = some_of((path[len(self.path) + 1 :] for path in found), 5)
            image.reject(
                None, "image is ambiguous", f"may mean any of {names} in {self._shown}. Write the image's full name."
            )
        else:
            image.reject(
                None,
                "image not found",
                f"has no image in {self._shown}. Set `source.images` to the images' folder, or to false to store the "
                "annotations alone.",
            )

    @property
    def _shown(self) -> str:
        return shown_name(self._request, self.path)

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for image in self.images:
            index[strip_suffix(_fold(posixpath.basename(image)))].append(image)
        return index

    def _search(self, folded: str) -> list[str]:
        folders = folded.split("/")
        last = folders.pop()
        candidates = self._by_stem.get(strip_suffix(last), [])

        def likeness(image: str) -> tuple[int, bool, bool]:
            *own, own_last = _fold(image).split("/")
            shared = min(len(own), len(folders))
            # One path may have further folders in front, but where both have a folder it must be the same one:
            # batch_1/7.jpg is not batch_2/7.jpg.
            agrees = own[len(own) - shared :] == folders[len(folders) - shared :]
            return shared if agrees else -1, len(own) <= len(folders), own_last == last

        best = max(map(likeness, candidates), default=(-1, False, False))
        return [image for image in candidates if likeness(image) == best] if best[0] >= 0 else []


class Folders:
    """The image folders of one build. Each is listed at most once a process."""

    def __init__(self, request: Request, version: str) -> None:
        self._request, self._known = request, _folders_of(request.token, version)

    def at(self, path: str) -> ImageFolder:
        return self._known.setdefault(path, ImageFolder(self._request, path))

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
        self, split: str | None, usual: Iterable[str], names: list[str], enough: int = _TRIAL_IMAGES
    ) -> ImageFolder:
        """The configured folder, or else the first of the usual ones that has most of the first names."""
        if configured := self.configured(split):
            return configured
        folders, trial = [self.at(path) for path in usual if storage.is_folder(path)], names[:_TRIAL_IMAGES]
        best, most = folders[0], 0
        for folder in folders:
            found = sum(len(folder.find(name)) == 1 for name in trial)
            if found > most:
                best, most = folder, found
            if most >= min(enough, len(trial)):
                break
        return best


def strip_suffix(name: str) -> str:
    """A name without its extension, if that is an image's: the 1 of frame.1 is not one."""
    return posixpath.splitext(name)[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _fold(name: str) -> str:
    return composed(name).casefold().strip()


@functools.lru_cache(maxsize=1)
def _folders_of(token: str, version: str) -> dict[str, ImageFolder]:
    return {}


def usual_folders(path: str) -> list[str]:
    """Where the images of an annotation file usually are."""
    folder, stem = posixpath.dirname(path), posixpath.basename(path).partition(".")[0]
    parent, words = posixpath.dirname(folder), re.split(r"[_-]", stem)
    names = [word for word in dict.fromkeys([stem, words[-1], words[0]]) if word]
    roots = [folder, parent] if posixpath.basename(folder).lower() in ("annotations", "labels", "data") else [folder]
    below = [*(f"images/{name}" for name in names), *names, "images", "JPEGImages"]
    return [*(posixpath.join(root, one) for root in roots for one in below), *roots]
