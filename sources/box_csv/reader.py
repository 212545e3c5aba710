"""Tables with a box on each row."""

from collections import defaultdict
from collections.abc import Iterator

from shardwright.settings.dataset import TRAIN
from shardwright.sources.box_csv.columns import Row, check_mapping
from shardwright.sources.box_csv.grouping import Grouping
from shardwright.sources.box_csv.rows import BoxRows
from shardwright.sources.csv.reader import CsvReader
from shardwright.sources.files.listing import Input
from shardwright.sources.images.annotations import AnnotatedImage, Corners, Note, Parsed, RejectedImageError
from shardwright.sources.images.finder import ImageFolder, strip_suffix, usual_folders
from shardwright.sources.images.reader import ImageReader
from shardwright.sources.reader import Range


class BoxCsvReader(ImageReader):
    suffixes = CsvReader.suffixes

    def find_inputs(self) -> list[Input]:
        """One input stands for many tables, since any of them may have further boxes of an image."""
        check_mapping(self.source.columns or {})
        together, is_trial = defaultdict(list), self.context.request.limit is not None  # a trial samples each split
        found = super().find_inputs()
        for file in (file for file in found if self.account.ignores(file.name)):
            self.account.leave_out("in `source.ignore`", file.name)
        for file in self.named_splits([file for file in found if not self.account.ignores(file.name)]):
            together[file.fields, is_trial and file.split].append(file)
        return [
            files[0]._replace(
                columns=tuple((file.key, file) for file in files),
                size=sum(file.size for file in files),
                split=files[0].split if len({file.split for file in files}) == 1 else None,
            )
            for files in together.values()
        ]

    def files_of(self, file: Input) -> list[Input]:
        return file.files

    def cut_group(self, files: list[Input]) -> Iterator[Range]:
        """The ranges go without the list of tables, which would be copied for each."""
        bare = files[0]._replace(columns=(), fingerprint="", revision="")
        return (piece._replace(input=bare) for piece in super().cut_group(files))

    def parse(self, file: Input) -> Iterator[Parsed]:
        tables, by_image = list[tuple[BoxRows, ImageFolder | None]](), defaultdict[object, list[str]](list)
        with Grouping() as rows:
            for number, own in enumerate(file.files):
                table, names = BoxRows(own._replace(number=file.number), self), dict[str, None]()
                for line, name, cells in table.scan():
                    names[name] = None
                    rows.add(f"{number}/{name}", (line, cells), 64 * (2 + len(cells)))
                if table.is_guessed:
                    message = "No coordinate is past 1, so they are read as fractions. `source.units` settles this."
                    yield Note(own.name, "coordinates read as fractions", message)
                folder = None
                if self.source.images is not False:
                    folder = self.folders.choose(own.split, usual_folders(own.path), list(names))
                tables.append((table, folder))
                for name in names:
                    by_image[tuple(folder.find(name) if folder else ()) or name].append(f"{number}/{name}")
            for keys in by_image.values():
                parts = []
                for key in keys:
                    position, _, name = key.partition("/")
                    parts += _images_of(*tables[int(position)], name, rows.take(key))
                yield from self._joined(parts) if parts[1:] else parts

    def _joined(self, parts: list[AnnotatedImage]) -> list[AnnotatedImage]:
        """One record for each image and split."""
        whole: dict[tuple[str, str], AnnotatedImage] = {}
        for part in parts:
            if (image := whole.setdefault((part.place, part.split or TRAIN), part)) is not part:
                self._add_part(image, part)
        first_of: dict[str, AnnotatedImage] = {}
        for (place, _), image in whole.items():
            first = first_of.setdefault(place, image)
            if image.path and _objects(image) != _objects(first):
                message = (
                    f"has some of its boxes in the split {first.split or TRAIN} and others in "
                    f"{image.split or TRAIN}. Divide the table by image, or set `source.ignore_splits: true` "
                    "and give `splits`."
                )
                for one in (first, image):
                    one.reject(None, "image in two splits", message)
        return list(whole.values())

    def _add_part(self, image: AnnotatedImage, part: AnnotatedImage) -> None:
        where = f"{part.origin.file}, line {part.row}"
        names = sorted((f"/{one.original_id or one.name}".replace("\\", "/") for one in (image, part)), key=len)
        if not strip_suffix(names[1]).casefold().endswith(strip_suffix(names[0]).casefold()):
            message = f"is all that was found for both {names[0][1:]} and {names[1][1:]} ({where})."
            image.reject(None, "image is ambiguous", f"{message} Set `source.images` to the folder that has both.")
        sizes = {one.declared_size for one in (image, part)} - {None}
        if len(sizes) > 1 or (image.boxes and part.boxes and image.in_fractions != part.in_fractions):
            image.reject(None, "two image sizes", f"has another size or other units in {where}. Make them alike.")
        image.in_fractions = image.in_fractions if image.boxes else part.in_fractions
        image.declared_size, image.rejection = next(iter(sizes), None), image.rejection or part.rejection
        known = _objects(image)
        for box in part.boxes:
            if (box.label, box.numbers) in known:
                self.account.leave_out("box that another table has too", f"{part.origin.file}, {box.place}")
            else:
                image.boxes.append(box._replace(place=f"{box.place} of {part.origin.file}"))


def _images_of(
    table: BoxRows, folder: ImageFolder | None, name: str, rows: list[tuple[int, Row]]
) -> list[AnnotatedImage]:
    """One for each split that its rows are in."""
    images: dict[str | None, AnnotatedImage] = {}
    for line, cells in rows:
        if (split := table.split_of(cells)) not in images:
            origin = table.file.origin("line")
            images[split] = AnnotatedImage(
                origin=origin, row=line, name=name, split=split, in_fractions=table.in_fractions
            )
        try:
            table.add(images[split], line, cells)
        except RejectedImageError as rejection:
            images[split].reject(*rejection.args)
    if folder:
        for image in images.values():
            folder.attach(image)
    return list(images.values())


def _objects(image: AnnotatedImage) -> set[tuple[str, Corners]]:
    return {(box.label, box.numbers) for box in image.boxes}
