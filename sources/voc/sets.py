"""The splits that the lists in a VOC dataset's ImageSets give."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.names import USUAL_SPLIT_WORD, composed
from shardwright.sources.files.decoding import read_text
from shardwright.sources.files.listing import Input, describe_file, shown_name
from shardwright.sources.images.annotations import Note
from shardwright.sources.images.finder import strip_suffix
from shardwright.sources.images.reader import ImageReader, SideFile

UNLISTED = "unlisted"
_FOLDERS = ("ImageSets/Main", "ImageSets", "ImageSets/Segmentation", "ImageSets/Layout", "ImageSets/Action")
_USUAL_LISTS = ("train", "val", "valid", "validation", "test", "trainval")
_NO_SPLITS = "Correct the lists, or set `source.ignore_splits: true` and give `splits`."


class ImageSets:
    """`files` are the XML files below `root`, each with its id: its stem, behind its folders in Annotations."""

    def __init__(self, reader: ImageReader, root: str | None, files: list[tuple[str, Input]]) -> None:
        if len({posixpath.basename(name) for name, _ in files}) == len(files):  # a list may then leave the folders out
            files = [(posixpath.basename(name), file) for name, file in files]
        self._reader, self._files, self._ids = reader, files, {name for name, _ in files}
        self.lists: list[tuple[str, Input, set[str]]] = []  # a split, a file, and its ids
        if root is None:
            return
        for folder in _FOLDERS:
            self.lists = self.lists or list(self._read(root, f"{root}/{folder}"))
        if not self.lists and not reader.context.settings.splits:  # where converters and PaddleDetection put them
            loose = [one for one in self._read(root, root) if one[0] in _USUAL_LISTS and one[2] & self._ids]
            self.lists = loose if len(loose) > 1 else []

    def inputs(self) -> Iterator[Input]:
        """The lists, and each XML file once for each split that it is in."""
        members = self._members()
        for split, file, ids in self.lists:
            lacking = sorted(ids - self._ids) if split in members else []
            notes = [
                Note(file.name, "listed, but not annotated", f"{one} has no XML file, so no record.") for one in lacking
            ]
            yield file._replace(detail=SideFile(self._reader.put_aside(notes)))
        are_by_class = any("_" in posixpath.basename(file.key) for _, file, _ in self.lists)
        for name, file in self._files:
            splits = [split for split, ids in members.items() if name in ids]
            if len(splits) > 1 and are_by_class:
                raise DataError(
                    f"{file.name}: the lists in ImageSets put it into both {splits[0]} and {splits[1]}. {_NO_SPLITS}"
                )
            yield from (file._replace(split=split) for split in splits)
            if not splits:
                yield file._replace(split=UNLISTED, detail=UNLISTED)

    def _members(self) -> dict[str, set[str]]:
        members = defaultdict[str, set[str]](set)
        for split, _, ids in self.lists:
            members[split] |= ids
        if self.lists and all(ids.isdisjoint(self._ids) for ids in members.values()):
            raise DataError(
                f"{self.lists[0][1].name} and the lists beside it name none of the XML files, such as "
                f"{self._files[0][0]}. {_NO_SPLITS}"
            )
        validation = members.keys() & {"val", "valid", "validation"}
        if "trainval" in members and (validation or "train" in members):
            rest = members.pop("trainval") - set().union(*(members[s] for s in members.keys() & {"train", *validation}))
            if not validation or "train" not in members:
                members["train" if validation else "val"] = rest
        return dict(members)

    def _read(self, root: str, folder: str) -> Iterator[tuple[str, Input, set[str]]]:
        request, account = self._reader.context.request, self._reader.account
        names = [name for name in storage.list_names(folder) if re.fullmatch(r"[\w -]+\.txt", name)]
        splits = _splits_of([name for name in names if not account.ignores(f"{folder}/{name}")])
        for name in names:
            path = f"{folder}/{name}"
            lines = read_text(path, self._reader.source.encoding).splitlines() if name in splits else []
            ids = {_id_of(line, self._ids) for line in map(str.strip, lines) if line}
            if ids and (splits[name] in _USUAL_LISTS or not ids.isdisjoint(self._ids)):
                yield splits[name], describe_file(request.base, path, root), ids
            elif folder != root:
                account.leave_out("list in ImageSets that gives no split", shown_name(request.base, path))


def _splits_of(names: list[str]) -> dict[str, str]:
    """By a list's name. cat_train.txt and its like are about one class each, and count only where there is no other."""
    stems = {name: name.removesuffix(".txt") for name in names}
    usual = {name: stem.lower() for name, stem in stems.items() if stem.lower() in _USUAL_LISTS}
    words = {name: re.findall(rf"{USUAL_SPLIT_WORD.pattern}|(trainval)", stem.lower()) for name, stem in stems.items()}
    worded = {name: "".join(found[-1]) for name, found in words.items() if found and not stems[name].isalnum()}
    return usual or worded or {name: stem for name, stem in stems.items() if stem.isalnum()}


def _id_of(line: str, known: Container[str]) -> str:
    """A line may be an image's path, and may go on with a class's mark, an object's number or another path."""
    line = composed(line).replace("\\", "/")
    bare = re.sub(r"(\s+-?\d{1,3}){1,2}$", "", line[-1000:])
    ids = [strip_suffix(one).removesuffix(".xml") for one in (line, re.sub(r"\s+-?[01]$", "", line), bare)]
    ids += [posixpath.basename(one) for one in ids]
    return next((one for one in ids if one in known), ids[1])
