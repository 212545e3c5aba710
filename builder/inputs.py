"""Finds the inputs, puts them into groups, and takes their fingerprints."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from shardwright.builder.read.choosing import may_be_chosen
from shardwright.builder.reuse.opened import still_right
from shardwright.builder.reuse.published import open_published
from shardwright.builder.rows import Rows, write_rows
from shardwright.builder.run import InputStats, Run
from shardwright.columns.left_out import LeftOut
from shardwright.columns.packed import Packed
from shardwright.columns.texts import canonical, newest
from shardwright.records import storage
from shardwright.records.inputs import INPUTS, inputs_table
from shardwright.records.manifest import InputFile
from shardwright.settings.feature_spec import FeatureSpec
from shardwright.settings.formats import IN_MEMORY
from shardwright.settings.request import Request
from shardwright.settings.typed import merge_implied, require_use_of_keys, with_implied
from shardwright.sources import reader_for
from shardwright.sources.files.changing import joined, revision_of
from shardwright.sources.files.listing import Input, describe_file, find_files
from shardwright.sources.reader import RANGE_BYTES, Chunk, Range
from shardwright.sources.source_hash import find_config_hashes
from shardwright.sources.user_code.own_files import find_own_code, here

_FILES_A_GROUP = 1000
# A chunk's number is its group's, then its own in the group. The fewer groups, the more numbers each has.
_NUMBER_BITS, _LEAST_GROUP_BITS = 52, 12


def match_inputs(run: Run) -> Iterator[Run | Chunk | Rows]:
    """Gives each group as a chunk that is not yet cut: one large input of a source, or many small ones."""
    own_files = fingerprint_own_files(run.request)
    groups, warnings, left_out, numbers = list[tuple[int, list[Input]]](), [*run.warnings], LeftOut(), itertools.count()
    implied = dict[str, FeatureSpec]()
    for source in range(len(run.settings.sources)):
        reader = reader_for(context := run.context(source))
        inputs = _only_newest(reader.find_inputs(), reader.source.last)
        for at, file in enumerate(inputs):  # in place, since a folder can hold millions
            inputs[at] = file._replace(number=next(numbers))
        if inputs and not reader.source.preprocess:
            implied = merge_implied(implied, reader.implied_features(inputs))
        warnings += reader.warnings
        left_out.merge(reader.account.take())
        if run.is_trial:
            chosen = [file for file in inputs if may_be_chosen(file.fields, context)]
            groups.append((source, reader.sample_inputs(chosen or inputs)))
        else:
            groups += [(source, group) for group in _in_groups(inputs)]

    run = replace(run, request=replace(run.request, settings=with_implied(run.settings, implied)))
    require_use_of_keys(run.settings)
    inputs = [file for _, group in groups for file in group]
    paths = (one.path for file in inputs for one in file.files if run.settings.gates.max_input_age)
    modified = max((storage.revision(path)[1] for path in paths if storage.is_file(path)), default=0)
    numbers_a_group = 1 << (_NUMBER_BITS - max(_LEAST_GROUP_BITS, len(groups).bit_length()))
    count, size = len(inputs), 0
    del inputs
    for number, (source, group) in enumerate(groups):
        whole = Chunk(number * numbers_a_group, source, number, is_cut=False)
        yield (chunk := whole.with_ranges([Range(file, 0, None, file.size, file.split) for file in group]))
        size += chunk.size
        group.clear()  # the chunk has them packed
    run = replace(run, warnings=tuple(warnings), inputs=InputStats(count, size, modified, numbers_a_group, left_out))
    if not run.is_trial and run.settings.source.format != IN_MEMORY:
        leftovers = () if run.request.is_full else tuple(still_right(run.request.staging.leftovers(), run))
        run = open_published(
            replace(run, config_hashes=find_config_hashes(run.settings, own_files), leftovers=leftovers)
        )
    yield run
    yield from write_rows(run.new_scratch("rows"), -1, {INPUTS: inputs_table(own_files)})


def fingerprint_inputs(group: Chunk, run: Run) -> Iterator[Chunk | Rows]:
    if run.is_trial:  # which reads only the start of its inputs
        yield group
        return
    reader, ranges, files = reader_for(run.context(group.source)), [], list[InputFile]()
    reader.fetch_ahead(group)
    for piece in group.ranges:
        if own := reader.files_of(piece.input):
            revision = revision_of(piece.input)  # first, so that a write during the fingerprint is noticed
            files += (taken := list(map(_fingerprint, own)))
            fingerprint = joined(one.fingerprint for one in taken)
            piece = piece._replace(input=piece.input._replace(fingerprint=fingerprint, revision=revision))
        ranges.append(piece)
    yield replace(group, ranges=Packed(ranges)) if files else group
    yield from write_rows(run.new_scratch("rows"), group.number, {INPUTS: inputs_table(files)})


def fingerprint_own_files(request: Request) -> list[InputFile]:
    """Of the user's modules, the label map, and what `depends_on` names."""
    label_map, home = request.settings.label_map, replace(request, base=here(request))
    paths = [*find_own_code(request).files, *([here(request, label_map)] if isinstance(label_map, str) else [])]
    files = [describe_file(home.base, path, home.base) for path in paths if storage.is_file(path)]
    for pattern in dict.fromkeys(pattern for source in request.settings.each_source for pattern in source.depends_on):
        files += find_files(home, here(request, pattern) if pattern.startswith(("/", "~")) else pattern, ("",))
    return list(map(_fingerprint, files)) if request.limit is None else []


def _fingerprint(file: Input) -> InputFile:
    return InputFile.at(file.path, file.name, file.size)


def _in_groups(inputs: list[Input]) -> Iterator[list[Input]]:
    held: list[Input] = []
    size = 0
    for file in inputs:
        if held and (size + file.size > RANGE_BYTES or len(held) == _FILES_A_GROUP):
            yield held
            held, size = [], 0
        held.append(file)
        size += file.size
    yield held


def _only_newest(inputs: list[Input], last: dict[str, int]) -> list[Input]:
    """Where `last` names a field of the path, the older files are not opened at all."""
    for name, count in last.items():
        values = [dict(file.fields).get(name) for file in inputs]
        kept = {None, *newest(filter(None, values), count)}
        inputs = [file for file, value in zip(inputs, values, strict=True) if (value and canonical(value)) in kept]
    return inputs
