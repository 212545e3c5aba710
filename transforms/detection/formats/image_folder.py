"""A folder a class, for classification."""

from collections.abc import Iterator
from dataclasses import replace

from shardwright.records import storage
from shardwright.transforms.columns.batch import Origin
from shardwright.transforms.detection.annotations import AnnotatedImage, Note, Parsed
from shardwright.transforms.detection.classes import final_name
from shardwright.transforms.detection.finder import IMAGE_SUFFIXES
from shardwright.transforms.detection.reader import CLASS_OPTIONS, SPLIT_WORD, ImageReader
from shardwright.transforms.sources.listing import Input

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


class ImageFolderReader(ImageReader):
    suffixes = ("",)  # every file, since an image is recognised by its content
    options = (*CLASS_OPTIONS, "decode")
    has_boxes = False

    def find_inputs(self) -> list[Input]:
        files = super().find_inputs()
        nested = [file.key.split("/") for file in files if "/" in file.key]
        tops = {parts[0].lower() for parts in nested}
        has_splits = any(len(parts) > 2 for parts in nested) and all(map(SPLIT_WORD.fullmatch, tops))
        if not has_splits or isinstance(self.source.path, dict):
            return [replace(file, detail=file.key) for file in files]
        return [
            replace(file, split=top.lower() if rest else None, detail=rest or top)
            for file in files
            for top, _, rest in [file.key.partition("/")]
        ]

    def files_of(self, file: Input) -> list[Input]:
        return []  # an image is fingerprinted when it is read

    def parse(self, file: Input) -> Iterator[Parsed]:
        if not file.path.lower().endswith(IMAGE_SUFFIXES) and not storage.read(file.path, 0, 4).startswith(_SIGNATURES):
            yield Note(file.name, "file is not an image", "It gives no record.")
            return
        label, is_in_folder, _ = file.detail.partition("/")
        image = AnnotatedImage(
            origin=Origin(file.name, file.key, "file"), name=file.detail, split=file.split, path=file.path
        )
        if not is_in_folder:
            image.reject(
                "label",
                "no class",
                "is in no class's folder. Move it into one, or give the folder above as `source.path`.",
            )
        elif final_name(label, self.source) is None:
            yield Note(file.name, "image of a class that is left out", f"Its class is {label}.")
            return
        else:
            image.label = label
        yield image
