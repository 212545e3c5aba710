"""YOLO: a text file an image, with a class and a box or a polygon on each line, in fractions of the image."""

from collections.abc import Iterator

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.transforms.config.source_spec import SourceSpec
from shardwright.transforms.detection.annotations import AnnotatedImage, Box, Parsed, enclosing, to_number
from shardwright.transforms.detection.formats.yolo_layout import Pair, find_pairs
from shardwright.transforms.detection.reader import BOX_OPTIONS, ImageReader, SideFile
from shardwright.transforms.sources.decoding import ENCODING_REMEDY, read_text
from shardwright.transforms.sources.listing import Input


class YoloReader(ImageReader):
    suffixes = (".txt",)
    options = (*BOX_OPTIONS, "names", "confidence")

    @classmethod
    def check_source(cls, source: SourceSpec) -> None:
        super().check_source(source)
        if source.images is False:
            raise ValueError("YOLO labels state no image size, so `images` cannot be false")

    def find_inputs(self) -> list[Input]:
        found = [one for split, path in self.paths for one in find_pairs(self.job.request, self.folders, path, split)]
        side_files = [file for file in found if isinstance(file.detail, SideFile)]
        pairs = [file for file in found if isinstance(file.detail, Pair)]
        labelled = {pair.detail.image for pair in pairs if pair.detail.label}
        # Where splits share a folder of images, one split's images are not the other's background.
        pairs = [pair for pair in pairs if pair.detail.label or pair.detail.image not in labelled]
        seen, kept = set(), []
        for pair in pairs:
            is_repeat = self.source.ignore_splits or (not pair.detail.label and isinstance(self.source.path, dict))
            if not (is_repeat and pair.path in seen):
                kept.append(pair)
            seen.add(pair.path)
        return side_files + self.named_splits(kept)

    def files_of(self, file: Input) -> list[Input]:
        return [] if isinstance(file.detail, Pair) and file.detail.label is None else super().files_of(file)

    def parse(self, file: Input) -> Iterator[Parsed]:
        pair: Pair = file.detail
        image = AnnotatedImage(origin=file.origin("file"), name=pair.name, split=file.split)
        image.path, image.in_fractions = pair.image, self.source.units != "pixels"
        if pair.rivals:
            image.reject(None, "image is ambiguous", f"may mean any of {', '.join(pair.rivals)}. Remove all but one.")
        elif pair.image is None or not storage.is_file(pair.image):
            image.path = None
            image.reject(None, "image not found", "is listed, but there is no such image. Check `source.images`.")
        if pair.label is None:
            image.notes.append(("label file missing", f"{pair.name} has no label file, and is kept with no boxes."))
        else:
            try:
                rows = [
                    (n, line.split())
                    for n, line in enumerate(read_text(pair.label, self.source.encoding).splitlines(), 1)
                    if line.strip()
                ]
            except DataError:
                rows = []
                image.reject(None, "faulty row", f"has a label file that is not UTF-8. {ENCODING_REMEDY}")
            if not rows:
                image.notes.append(
                    ("label file empty", f"{pair.name} has an empty label file, and is kept with no boxes.")
                )
            image.boxes = [box for number, words in rows if (box := self._box(image, pair, number, words))]
        yield image

    def _box(self, image: AnnotatedImage, pair: Pair, line: int, words: list[str]) -> Box | None:
        if len(words) == 1:
            words = words[0].split(",")
        numbers, place = [to_number(word.rstrip(",").replace(",", ".")) for word in words[1:]], f"line {line}"
        if pair.keypoint_values and len(numbers) - pair.keypoint_values in (4, 5):
            del numbers[4 : 4 + pair.keypoint_values]  # a pose row: they would look like a polygon
        if len(numbers) < 4:
            message = f"has {len(words)} values on {place}, but a row is a class and then four numbers, or a polygon."
            image.reject("bbox", "faulty row", message)
            return None
        if len(numbers) > 5 and image.in_fractions and 2 in numbers[6::3]:
            message = f"has on {place} what looks like keypoints. Give a data.yaml with `kpt_shape` as `source.names`."
            image.reject("bbox", "faulty row", message)
            return None
        if len(numbers) % 2 and not self._is_confident(image, numbers.pop(), place, len(words)):
            return None
        if (number := _class_number(image, words[0].rstrip(","), pair.names, place)) is None:
            return None
        if len(numbers) > 4:
            return Box(pair.names[number], place, enclosing(numbers), "xyxy", class_id=number + 1)
        a, b, c, d = numbers
        return Box(pair.names[number], place, (a, b, c, d), self.source.box_format or "cxcywh", class_id=number + 1)

    def _is_confident(self, image: AnnotatedImage, confidence: float, place: str, columns: int) -> bool:
        least = self.source.confidence
        if least is None:
            message = (
                f"has {columns} columns on {place}. The last looks like a confidence column, as a model's predictions "
                "have. Set `source.confidence: ignore` to keep all such boxes, or to the lowest value to keep."
            )
            image.reject("bbox", "confidence column", message)
        elif least != "ignore" and not confidence >= least:
            image.notes.append(
                ("box below source.confidence", f"the box on {place} has {confidence:g}, and was dropped.")
            )
            return False
        return True


def _class_number(image: AnnotatedImage, word: str, names: dict[int, str], place: str) -> int | None:
    number = to_number(word)
    if number.is_integer() and int(number) in names:
        return int(number)
    if word in names.values():
        return next(number for number, name in names.items() if name == word)
    message = (
        f"has the class {word} on {place}, but the names go from {min(names)} to {max(names)}. Check `source.names`."
    )
    image.reject("image/object/class/label", "class has no name", message)
    return None
