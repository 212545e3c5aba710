"""Pascal VOC: an XML file an image, and splits in ImageSets."""

import codecs
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import webencodings
from defusedxml import DefusedXmlException, ElementTree

from shardwright.records import storage
from shardwright.records.names import composed
from shardwright.records.storage.finding import is_litter
from shardwright.transforms.detection.annotations import (
    AnnotatedImage,
    Box,
    Note,
    Parsed,
    enclosing,
    to_flag,
    to_number,
    to_size,
)
from shardwright.transforms.detection.finder import ImageFolder, strip_suffix
from shardwright.transforms.detection.reader import BOX_OPTIONS, ImageReader, SideFile
from shardwright.transforms.sources.decoding import read_text
from shardwright.transforms.sources.listing import Input, describe_file, shown_name

UNLISTED = "unlisted"
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images")
_USUAL_LISTS = ("train", "val", "valid", "validation", "test", "trainval")
_ANNOTATION_FOLDER = re.compile(r"(.*)/(?:annotations?|xmls?|labels)(/.*)?", re.IGNORECASE)


class VocReader(ImageReader):
    suffixes = (".xml",)
    options = BOX_OPTIONS

    def find_inputs(self) -> list[Input]:
        files = super().find_inputs()
        unannotated = SideFile(list(self._unannotated(files)), is_stored=False)
        return [*self._with_splits(files), files[-1]._replace(key="", detail=unannotated)]

    def _unannotated(self, files: list[Input]) -> Iterator[Note]:
        """Only where the folder of images is the annotations' own: one that the config names may serve others too."""
        stems = {composed(_stem(file.path)) for file in files}
        roots = {root for file in files if (root := _locate(file.path)[0])}
        folders = {f"{root}/{name}" for root in roots for name in _IMAGE_FOLDERS}
        folders |= {posixpath.dirname(file.path) for file in files}
        for folder in sorted(folders) if self.source.images is None else ():
            for name in storage.list_names(folder):
                if composed(strip_suffix(name)) not in stems and strip_suffix(name) != name and not is_litter(name):
                    shown = shown_name(self.job.request, f"{folder}/{name}")
                    yield Note(
                        shown, "image with no XML of its name", "It gives no record, unless a <filename> names it."
                    )

    def _with_splits(self, files: list[Input]) -> list[Input]:
        if self.source.split or isinstance(self.source.path, dict) or self.source.ignore_splits:
            return files
        by_root = defaultdict(list)
        for file in files:
            by_root[_locate(file.path)[0]].append(file)
        lists = {root: self._read_lists(root) for root in by_root if root}
        if not any(lists.values()):
            return self.named_splits(files)
        return [one for root, its in by_root.items() for one in self._listed(its, lists.get(root or "", {}))]

    def parse(self, file: Input) -> Iterator[Parsed]:
        stem = _stem(file.path)
        image = AnnotatedImage(origin=file.origin("file"), name=stem, split=file.split)
        image.in_fractions = self.source.units == "fractions"
        if file.detail == UNLISTED:
            message = f"{file.name} is in no list of ImageSets, so it is in the split `{UNLISTED}`."
            image.notes.append(("in no ImageSets list", message))
        try:
            root = _parse_xml(storage.read(file.path), self.source.encoding)
        except (ElementTree.ParseError, DefusedXmlException, LookupError, ValueError) as error:
            image.reject(None, "not VOC XML", f"cannot be read as VOC XML ({error}). Correct the file.")
            yield image
            return
        written = _text(root, "filename").replace("\\", "/").rpartition("/")[2]
        image.name = written if written and "\ufffd" not in written else stem
        image.declared_size = to_size(_text(root, "size/width"), _text(root, "size/height"))
        image.boxes = [self._box(image, item, number) for number, item in enumerate(root.findall("object"), 1)]
        image.boxes = [box for box in image.boxes if box.label]
        if self.source.images is not False:
            self._attach(file, image, stem)
        yield image

    def _box(self, image: AnnotatedImage, item: Element, number: int) -> Box:
        label = _text(item, "name")
        if not label or "\ufffd" in label:
            cause = (
                "is not in the encoding that the file declares. Give `source.encoding`"
                if label
                else "is missing. Add it"
            )
            image.reject(
                "image/object/class/text", "faulty class name", f"has no class: <name> of object {number} {cause}."
            )
        # Only the object's own bndbox: a <part> has one too.
        a, b, c, d = (_number(_text(item, f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax"))
        if item.find("bndbox") is None and (polygon := item.find("polygon")) is not None:
            a, b, c, d = enclosing([_number(point.text or "") for point in polygon.iter() if point.tag[0] in "xy"])
        return Box(
            label=label,
            place=f"object {number}",
            numbers=(a, b, c, d),
            layout=self.source.box_format or "xyxy",
            difficult=to_flag(_text(item, "difficult")),
            truncated=to_flag(_text(item, "truncated")),
        )

    def _attach(self, file: Input, image: AnnotatedImage, stem: str) -> None:
        root, below = _locate(file.path)
        own = posixpath.dirname(file.path)
        usual = [*(f"{root}/{name}" for name in _IMAGE_FOLDERS if root), own, *filter(None, [root])]
        written, by_stem = posixpath.join(below, image.name), posixpath.join(below, stem)
        folder = self.folders.choose(file.split, usual, [written, by_stem], enough=1)
        if own.startswith(folder.path + "/") and folder.find(beside := f"{own[len(folder.path) + 1 :]}/{stem}"):
            written, by_stem = posixpath.join(posixpath.dirname(beside), image.name), beside
        folder.attach(image, by_stem if _is_misnamed(folder, file, written, by_stem) else written)

    def _read_lists(self, root: str) -> dict[str, tuple[Input, set[str]]]:
        """Each list's file and ids, by split."""
        folder = next((one for one in (f"{root}/ImageSets/Main", f"{root}/ImageSets") if storage.is_folder(one)), "")
        stems = [name.removesuffix(".txt") for name in storage.list_names(folder) if re.fullmatch(r"\w+\.txt", name)]
        # cat_train.txt and its like are about one class each.
        splits = [stem for stem in stems if stem in _USUAL_LISTS] or [stem for stem in stems if "_" not in stem]
        lists = {}
        for split in splits:
            path = f"{folder}/{split}.txt"
            lines = (
                re.sub(r"\s+(-1|0|1)$", "", line.strip()).replace("\\", "/")
                for line in read_text(path, self.source.encoding).splitlines()
            )
            lists[split] = (
                describe_file(self.job.request, path, root),
                {composed(strip_suffix(one)) for one in lines if one},
            )
        return lists

    def _listed(self, files: list[Input], lists: dict[str, tuple[Input, set[str]]]) -> Iterator[Input]:
        members = {split: ids for split, (_, ids) in lists.items()}
        validation = members.keys() & {"val", "valid", "validation"}
        if "trainval" in members and (validation or "train" in members):
            rest = members.pop("trainval") - set().union(*(members[s] for s in members.keys() & {"train", *validation}))
            if not validation or "train" not in members:
                members["train" if validation else "val"] = rest
        by_id = {composed(posixpath.join(_locate(file.path)[1], _stem(file.path))): file for file in files}
        for split, (file, ids) in lists.items():
            lacking = sorted(ids - by_id.keys()) if split in members else []
            notes = [
                Note(file.name, "listed, but not annotated", f"{one} has no XML file, so no record.") for one in lacking
            ]
            yield file._replace(detail=SideFile(notes))
        for name, file in by_id.items():
            splits = [split for split, ids in members.items() if name in ids]
            yield from (file._replace(split=split) for split in splits)
            if not splits:
                yield file._replace(split=UNLISTED, detail=UNLISTED)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _locate(path: str) -> tuple[str | None, str]:
    """The dataset's root, and the folders between its Annotations and this file."""
    match = _ANNOTATION_FOLDER.fullmatch(posixpath.dirname(path))
    return (match[1], (match[2] or "").lstrip("/")) if match else (None, "")


def _is_misnamed(folder: ImageFolder, file: Input, written: str, by_stem: str) -> bool:
    """Whether <filename> was left behind when the files were renamed or copied."""
    its_own_xml = posixpath.join(posixpath.dirname(file.path), strip_suffix(posixpath.basename(written)) + ".xml")
    return strip_suffix(written) != by_stem and (bool(folder.find(by_stem)) or storage.is_file(its_own_xml))


def _parse_xml(content: bytes, encoding: str | None) -> Element:
    # Decoded here, since Python's XML parser refuses multi-byte encodings such as GBK and Shift JIS.
    declared = re.match(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"'](?!(?i:utf))([\w.-]+)", content)
    unmarked = {b"<\0": "utf-16le", b"\0<": "utf-16be"}.get(content[:2])  # as the XML specification has it
    name = unmarked or encoding or (declared[1].decode() if declared else "utf-8")
    text, _ = webencodings.decode(
        content, webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name))
    )
    root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation" and root.find("object") is None and root.find("size") is None:
        raise ValueError(f"its root is <{root.tag}>, not <annotation>")
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(text: str) -> float:
    return to_number(text.replace(",", "."))  # tools write the decimal comma of their locale
