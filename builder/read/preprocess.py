"""Passes each record through the user's `preprocess`, which changes, drops or multiplies it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardwright.builder.shuffle.keys import identities_of
from shardwright.columns.batch import CARRIED, Batch, Fault, Images
from shardwright.columns.batcher import RecordBatcher, to_records
from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.cell_lists import with_declared_lists
from shardwright.columns.selection import Selection
from shardwright.columns.texts import texts_of
from shardwright.sources.context import ReadContext
from shardwright.sources.user_code import functions as user_code


def preprocess_batch(batch: Batch, context: ReadContext) -> Iterator[Batch]:
    function = user_code.find_function(str(context.settings.source.preprocess), context.request)
    batch = with_declared_lists(batch, context.settings)
    records = to_records(batch, context.prescan.cell_dtypes[context.source_number])
    # A record that the function gets as it was written needs none of its columns to have a shape.
    faults = {
        fault.position: fault
        for fault in reversed(batch.faults)
        if not (batch.raw and fault.feature and fault.feature.partition("/")[0] in batch.raw[fault.position])
    }
    deciding = {CARRIED + name: texts_of(batch, name) for name in context.settings.split_columns}
    batcher, identities = RecordBatcher(Selection.of(context.settings), batch.split), identities_of(batch)
    made: list[tuple[int, int]] = []  # for each new record, its original's position and its own number
    dropped = Counter[int]()

    def take() -> Batch:
        originals, parts = np.array(made, np.int64).reshape(-1, 2).T
        made.clear()
        new = batcher.take()
        new.identities, new.parts = identities[originals], parts
        if batch.images:
            new.images = Images(BoxEvidence(), [batch.images.names[original] for original in originals])
        return new

    for position, record in enumerate(records):
        origin, row = batch.origin(position), int(batch.rows[position])
        results = [faults[position]] if position in faults else list(user_code.records_of(function, record))
        if not results:
            dropped[origin.source_hash] += 1
        elif isinstance(results[-1], Fault):
            results = results[-1:]  # the record is rejected whole
        carried = {name: texts.of(position) for name, texts in deciding.items()}
        for part, result in enumerate(results):
            batcher.add(origin, row, result if isinstance(result, Fault) else result | carried)
            made.append((position, part))
            if batcher.is_full:
                yield take()

    last = take()
    last.filtered, last.files, last.left_out = batch.filtered + dropped, batch.files, batch.left_out
    if batch.images and last.images:
        last.images = replace(batch.images, names=last.images.names)
    yield last
