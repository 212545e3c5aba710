"""Has TensorFlow parse sampled records with the function that `load` uses, and compares what it gets with digests."""

import re

import numpy as np
import tensorflow as tf

from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.reading.parse import parse_batch
from shardwright.records.schema import Schema
from shardwright.records.validation.record import Finding


def check_sample(schema: Schema, messages: list[bytes], digests: list[dict[str, int]]) -> list[list[Finding]]:
    """What is wrong with each message."""
    try:
        with tf.device("CPU"):
            parsed = parse_batch(tf.constant(messages, tf.string), schema)
    except tf.errors.OpError as error:
        if len(messages) == 1:
            cause = re.sub(r"\{\{.*?\}\}\s*", "", error.message).strip()
            return [[(None, f"TensorFlow cannot parse the record: {cause}")]]
        return [check_sample(schema, [one], [its])[0] for one, its in zip(messages, digests, strict=True)]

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
    return findings
