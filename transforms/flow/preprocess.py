"""Passes each record through the user's `preprocess`, which changes, drops or multiplies it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardwright.transforms.columns.batch import CARRIED, Batch, Images
from shardwright.transforms.columns.cell_lists import with_declared_lists
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.columns.texts import texts_of
from shardwright.transforms.detection.findings import ImageFindings
from shardwright.transforms.flow import user_code
from shardwright.transforms.flow.batcher import RecordBatcher, to_records
from shardwright.transforms.job import Job
from shardwright.transforms.shuffle.keys import identities_of


def preprocess_batch(batch: Batch, job: Job) -> Iterator[Batch]:
    function = user_code.find_function(str(job.settings.source.preprocess), job.request)
    batch = with_declared_lists(batch, job.settings)
    records = to_records(batch, job.scouting.cell_dtypes[job.source_number])
    # A record that the function gets as it was written needs none of its columns to have a shape.
    faults = {
        fault.position: fault
        for fault in reversed(batch.faults)
        if not (batch.raw and fault.feature and fault.feature.partition("/")[0] in batch.raw[fault.position])
    }
    deciding = {CARRIED + name: texts_of(batch, name) for name in job.settings.split_columns}
    batcher, identities = RecordBatcher(Selection.of(job.settings), batch.split), identities_of(batch)
    made: list[tuple[int, int]] = []  # for each new record, its original's position and its own number
    dropped = Counter[int]()

    def take() -> Batch:
        originals, parts = np.array(made, np.int64).reshape(-1, 2).T
        made.clear()
        new = batcher.take()
        new.identities, new.parts = identities[originals], parts
        if batch.images:
            new.images = Images(ImageFindings(), [batch.images.names[original] for original in originals])
        return new

    for position, record in enumerate(records):
        place, fault = (batch.origin(position), int(batch.rows[position])), faults.get(position)
        try:
            results = [] if fault else list(user_code.records_of(function, record))
        except user_code.UserCodeError as error:
            results, fault = [], error.fault
        if fault:
            batcher.reject(*place, fault)
            made.append((position, 0))
        dropped[place[0].stamp] += not (fault or results)
        for part, result in enumerate(results):
            batcher.add(*place, result | {name: texts.of(position) for name, texts in deciding.items()})
            made.append((position, part))
            if batcher.is_full:
                yield take()

    last = take()
    last.filtered, last.files, last.left_out = batch.filtered + dropped, batch.files, batch.left_out
    if batch.images and last.images:
        last.images = replace(batch.images, names=last.images.names)
    yield last
