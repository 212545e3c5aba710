"""An image has one record in a split. With two, each would teach that the other's objects are background."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from shardwright.records import storage
from shardwright.records.errors import DataError, counted
from shardwright.settings.dataset import TRAIN
from shardwright.settings.source_spec import SourceSpec
from shardwright.sources.accounting import Account
from shardwright.sources.context import ReadContext
from shardwright.sources.images.annotations import AnnotatedImage
from shardwright.sources.images.source_ids import ImageKey
from shardwright.sources.source_hash import hash_values

_ALLOWED = "repeated images"  # in `source.ignore`
_SAMPLE_BYTES = 1024


class _Use(NamedTuple):
    position: int  # among all images
    source: str
    split: str
    name: str
    place: str


def place_of(image: AnnotatedImage, source: SourceSpec) -> str | None:
    """Which image an annotation is about. None if it may not end up as that image's record."""
    if image.rejection or source.where or source.last or source.preprocess:
        return None
    return image.path or f"{image.origin.file.rpartition('/')[0]}/{image.name}"


def find_repeats(
    context: ReadContext, keys: dict[int, list[ImageKey]], load: Callable[[int], list[AnnotatedImage]]
) -> list[int]:
    """The positions of the images that a source gives again just as before. Any other repeat stops the build."""
    flat = [key for own in keys.values() for key in own]
    are_distinct = len({key.place for key in flat}) == len({key.name for key in flat}) == len(flat)
    if are_distinct or any(Account(source.ignore).ignores(_ALLOWED) for source in context.settings.sources):
        return []
    uses = [
        _Use(position, source, split or TRAIN, key.name, key.place)
        for position, key in enumerate(flat)
        for source, _, split in [key.scope.partition("/")]
        if key.place
    ]
    copies = _copies(uses) if context.settings.source.images is not False else {}
    groups = list(_shared(uses, lambda use: (use.split, copies.get(use.place, use.place))))
    annotations = _annotations({use.position for group in groups for use in group}, keys, load)
    repeats, conflicts = [], []
    for group in groups:
        sources: dict[str, str] = {}  # by place
        for use in group:
            is_again = use.place in sources
            is_same = annotations[use.position][1] == annotations[group[0].position][1]
            if not is_same or sources.setdefault(use.place, use.source) != use.source:
                conflicts.append((group[0], use))
                break
            repeats += [use.position] * is_again
    if conflicts:
        first, second = conflicts[0]
        raise DataError(
            f"{counted(len(conflicts), 'image')} would have several records in one split, each without the other's "
            f"objects: {first.name} is annotated in {annotations[first.position][0]} and in "
            f"{annotations[second.position][0]}. Put an image's boxes into one annotation, or leave one of them out of "
            f"`source.path`. If each is meant as a record, set `source.ignore: [{_ALLOWED}]`."
        )
    return repeats


def _copies(uses: list[_Use]) -> dict[str, str]:
    """The checksums of the files that may be copies of each other, going by name, size and a few bytes."""
    alike = (
        group
        for named in _shared(uses, lambda use: (use.split, use.name))
        for sized in _shared(named, lambda use: storage.size(use.place))
        for group in _shared(sized, lambda use: storage.read(use.place, storage.size(use.place) // 2, _SAMPLE_BYTES))
    )
    return {use.place: storage.checksum(use.place) for group in alike for use in group}


def _shared(uses: Iterable[_Use], key: Callable[[_Use], Hashable]) -> Iterator[list[_Use]]:
    groups = defaultdict(list)
    for use in uses:
        groups[key(use)].append(use)
    return (group for group in groups.values() if len(group) > 1)


def _annotations(
    wanted: set[int], keys: dict[int, list[ImageKey]], load: Callable[[int], list[AnnotatedImage]]
) -> dict[int, tuple[str, int]]:
    """By position: the annotation's file, and a hash of its boxes."""
    found = {}
    for (chunk, own), start in zip(
        keys.items(), itertools.accumulate(map(len, keys.values()), initial=0), strict=False
    ):
        if not wanted.isdisjoint(range(start, start + len(own))):
            for position, image in enumerate(load(chunk), start):
                if position in wanted:
                    found[position] = image.origin.file, hash_values([(box.label, box.numbers) for box in image.boxes])
    return found
