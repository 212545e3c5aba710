"""Has TensorFlow parse sampled records with the function that `load` uses, and compares what it gets with digests."""

import re
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.reading.parse import Flat, parse_batch
from shardwright.records.schema import Schema
from shardwright.records.validation.record import Finding

_MASKS_A_RECORD = 4


def check_sample(
    schema: Schema, messages: list[bytes], digests: list[dict[str, int]], has_images: bool
) -> list[list[Finding]]:
    """What is wrong with each message."""
    try:
        with tf.device("CPU"):
            parsed = parse_batch(tf.constant(messages, tf.string), schema)
    except tf.errors.OpError as error:
        if len(messages) == 1:
            return [[(None, f"TensorFlow cannot parse the record: {_cause(error)}")]]
        return [check_sample(schema, [one], [its], has_images)[0] for one, its in zip(messages, digests, strict=True)]

    findings: list[list[Finding]] = [[] for _ in messages]
    for name, flat in parsed.items():
        values, counts, shapes, ranks, present = (tensor.numpy() for tensor in flat)
        found = np.where(present, digest_values(values, counts, shapes, ranks), np.uint64(ABSENT))
        for position, digest in enumerate(found.tolist()):
            if digest != digests[position].get(name):
                message = (
                    f"{name} as TensorFlow reads it is not what was given to the encoder: the digests differ. "
                    "Its values, their byte order or their order in memory changed."
                )
                findings[position].append((name, message))
    if has_images:
        with tf.device("CPU"):
            for position, its_findings in enumerate(findings):
                its_findings += _check_images(parsed, position)
    return findings


def _check_images(parsed: dict[str, Flat], position: int) -> Iterator[Finding]:
    size = [int(parsed[key].values[position]) for key in ("image/height", "image/width")]
    if "image" in parsed and (shape := parsed["image"].shapes[position].numpy().tolist())[:2] != size:
        yield "image", f"image has the shape {shape}, but its stored height and width are {size}."
    for key in ("image/encoded", "image/object/mask"):
        if key not in parsed:
            continue
        counts = parsed[key].counts.numpy()
        start = counts[:position].sum()
        for content in parsed[key].values.numpy()[start : start + min(counts[position], _MASKS_A_RECORD)]:
            try:
                image = tf.io.decode_image(content, channels=3 if key == "image/encoded" else 1)
            except tf.errors.OpError as error:
                yield key, f"TensorFlow cannot decode {key}: {_cause(error)}"
                continue
            if image.shape[:-1] != size:
                yield key, f"{key} decodes to {list(image.shape[:-1])}, but the stored height and width are {size}."
            elif key != "image/encoded" and (highest := image.numpy().max()) > 1:
                yield key, f"{key} has the value {highest}, but a mask has only 0 and 1."


def _cause(error: tf.errors.OpError) -> str:
    return re.sub(r"\{\{.*?\}\}\s*|\s*\[Op:.*", "", error.message).strip()
