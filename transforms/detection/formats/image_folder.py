"""A folder a class, for classification."""

import re
from collections.abc import Iterator

from shardwright.records import storage
from shardwright.records.errors import ConfigError
from shardwright.records.names import USUAL_SPLIT_WORD
from shardwright.transforms.detection.annotations import AnnotatedImage, Note, Parsed
from shardwright.transforms.detection.classes import final_name
from shardwright.transforms.detection.finder import IMAGE_SUFFIXES
from shardwright.transforms.detection.reader import CLASS_OPTIONS, ImageReader
from shardwright.transforms.sources.listing import Input

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


class ImageFolderReader(ImageReader):
    suffixes = ("",)  # every file, since an image is recognised by its content
    options = (*CLASS_OPTIONS, "decode")
    has_boxes = False

    def find_inputs(self) -> list[Input]:
        files = super().find_inputs()
        nested = [file.key.split("/") for file in files if "/" in file.key and _is_image(file)]
        tops = {parts[0]: USUAL_SPLIT_WORD.search(parts[0].lower()) for parts in nested if len(parts) > 2}
        words = [match[1] for match in tops.values() if match]
        are_splits = len(set(words)) > 1 or all(USUAL_SPLIT_WORD.search(top.lower()) for top in {p[0] for p in nested})
        if not (words and are_splits) or files[0].split:
            _require_classes_on_top(nested)
            self.warnings += [
                f"{top} is read as one class. If the folders in it are the classes, give it as `source.path`."
                for top, word in tops.items()
                if word
            ]
            return [file._replace(detail=file.key) for file in files]
        found = []
        for file in files:
            top, _, rest = file.key.partition("/")
            word = USUAL_SPLIT_WORD.search(top.lower())
            split = word[1] if word and words.count(word[1]) <= 1 else re.sub(r"\W+", "_", top)
            found.append(file._replace(split=split if rest else None, detail=rest.removeprefix(f"{top}/") or top))
        return found

    def files_of(self, file: Input) -> list[Input]:
        return []  # an image is fingerprinted when it is read

    def parse(self, file: Input) -> Iterator[Parsed]:
        if not _is_image(file):
            yield Note(file.name, "file is not an image", "It gives no record.")
            return
        label, is_in_folder, _ = file.detail.partition("/")
        image = AnnotatedImage(origin=file.origin("file"), name=file.detail, split=file.split, path=file.path)
        if not is_in_folder:
            image.reject(
                "label",
                "no class",
                "is in no class's folder. Move it into one, or give as `source.path` the folder that holds those.",
            )
        elif final_name(label, self.source) is None:
            yield Note(file.name, "image of a class that is left out", f"Its class is {label}.")
            return
        else:
            image.label = label
        yield image


def _is_image(file: Input) -> bool:
    return file.path.lower().endswith(IMAGE_SUFFIXES) or storage.read(file.path, 0, 4).startswith(_SIGNATURES)


def _require_classes_on_top(nested: list[list[str]]) -> None:
    """A path one folder too high would make its only folder the only class."""
    if len({parts[0] for parts in nested}) == 1 and len({parts[1] for parts in nested if len(parts) > 2}) > 1:
        raise ConfigError(
            f"All images are below {nested[0][0]}, which would be the only class. If its folders are the classes, "
            "give it as `source.path`."
        )
