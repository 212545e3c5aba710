"""Has TensorFlow parse sampled records with the function that `load` uses, and compares what it gets with digests."""

import contextlib
import functools
import operator
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shardwright.inspection.validation.kernels import KernelError, Kernels, load_kernels
from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.reading.parse import Flat, Operations, parse_batch
from shardwright.records.reading.problems import Finding
from shardwright.records.schema import Schema

_MASKS_A_RECORD = 4
_PARSED_AT_ONCE = 32 << 20  # bytes; a parse holds several copies


@functools.cache
def start_up() -> Kernels | None:
    """Loads TensorFlow's kernels. Where that is not possible, or its package is loaded already, that is used."""
    return None if "tensorflow" in sys.modules else load_kernels()


def check_sample(
    schema: Schema, messages: list[bytes], digests: list[dict[str, int]], has_images: bool
) -> list[list[Finding]]:
    """What is wrong with each message."""

    def one_by_one() -> list[list[Finding]]:
        return [check_sample(schema, [one], [its], has_images)[0] for one, its in zip(messages, digests, strict=True)]

    if len(messages) > 1 and sum(map(len, messages)) > _PARSED_AT_ONCE:
        return one_by_one()
    try:
        with _tensorflow() as run:
            flats = parse_batch(run, np.array(messages, object), schema)
            parsed = {name: Flat(*(tensor.numpy() for tensor in flat)) for name, flat in flats.items()}
    except KernelError as error:
        if len(messages) == 1:
            return [[(None, f"TensorFlow cannot parse the record: {_cause(error)}")]]
        return one_by_one()

    findings: list[list[Finding]] = [[] for _ in messages]
    for name, (values, counts, shapes, ranks, present) in parsed.items():
        found = np.where(present, digest_values(values, counts, shapes, ranks), np.uint64(ABSENT))
        for position, digest in enumerate(found.tolist()):
            if digest != digests[position].get(name):
                message = (
                    f"{name} as TensorFlow reads it is not what was given to the encoder: the digests differ. "
                    "Its values, their byte order or their order in memory changed."
                )
                findings[position].append((name, message))
    if has_images:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            more = pool.map(lambda position: list(_check_images(parsed, position)), range(len(messages)))
            return list(map(operator.add, findings, more))
    return findings


@contextlib.contextmanager
def _tensorflow() -> Iterator[Operations]:
    if kernels := start_up():
        with kernels.scope() as run:
            yield run
        return
    import tensorflow as tf

    from shardwright.records.reading.operations import run_operation

    try:
        with tf.device("CPU"):
            yield run_operation
    except tf.errors.OpError as error:
        raise KernelError(error.message) from None


def _check_images(parsed: dict[str, Flat], position: int) -> Iterator[Finding]:
    size = [int(parsed[key].values[position]) for key in ("image/height", "image/width")]
    if "image" in parsed and (shape := parsed["image"].shapes[position].tolist())[:2] != size:
        yield "image", f"image has the shape {shape}, but its stored height and width are {size}."
    for key, channels in (("image/encoded", 3), ("image/object/mask", 1)):
        if key not in parsed:
            continue
        counts = parsed[key].counts
        start = counts[:position].sum()
        for content in parsed[key].values[start : start + min(counts[position], _MASKS_A_RECORD)]:
            try:
                with _tensorflow() as run:
                    image = run("DecodeImage", contents=np.array(content, object), channels=channels)
                    decoded = run("Shape", input=image).numpy().tolist()[:-1]
                    highest = 0 if key == "image/encoded" else image.numpy().max()
            except KernelError as error:
                yield key, f"TensorFlow cannot decode {key}: {_cause(error)}"
                continue
            if decoded != size:
                yield key, f"{key} decodes to {decoded}, but the stored height and width are {size}."
            elif highest > 1:
                yield key, f"{key} has the value {highest}, but a mask has only 0 and 1."


def _cause(error: KernelError) -> str:
    return re.sub(r"\{\{.*?\}\}\s*|\s*\[Op:.*", "", str(error)).strip()
