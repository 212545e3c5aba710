"""Random schemas and records for the property tests."""

import ml_dtypes  # noqa: F401 (makes "bfloat16" a NumPy dtype)
import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from shardwright.records.dtypes import DTYPES
from shardwright.records.encoding.column import Column
from shardwright.records.encoding.example import encode_examples
from shardwright.records.encoding.framing import frame_records
from shardwright.records.schema import Schema, make_feature

KINDS = [
    (dtype, encoding)
    for dtype, facts in DTYPES.items()
    for encoding in ("list", "raw", "tensor")
    if encoding != "list" or facts.list_kind
]
SHAPES = st.just("any") | st.lists(st.sampled_from([None, None, 0, 1, 3, "n", "m"]), max_size=4).map(tuple)


def random_values(random, dtype, encoding, shape):
    count = int(np.prod(shape))
    if DTYPES[dtype].is_text:
        lengths = random.choice([0, 1, 5, 127, 128, 300], count)
        texts = [("é\0x" * n)[:n].encode() if dtype == "string" else random.bytes(n) for n in lengths]
        return np.array(texts, object).reshape(shape)
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    values = np.frombuffer(random.bytes(count * DTYPES[dtype].itemsize), dtype).copy()
    if "int" in dtype:
        values >>= random.integers(random.integers(8 * values.itemsize), 8 * values.itemsize, count).astype(dtype)
    elif encoding == "list":  # protobuf's Python parser does not keep a NaN's bits
        with np.errstate(invalid="ignore"):
            values[np.isnan(values)] = np.nan
    return values.reshape(shape)


SOME_KINDS = st.lists(st.sampled_from(KINDS), min_size=1, max_size=3)


@st.composite
def datasets(draw, kinds=SOME_KINDS):
    """A schema, and records that fit it."""
    features = {}
    for number, (dtype, encoding) in enumerate(draw(kinds)):
        shape = () if encoding == "raw" and DTYPES[dtype].is_text else draw(SHAPES)
        name = draw(st.sampled_from(["x", "é/b", "k" * 140])) + str(number)
        features[name] = make_feature(name, dtype, shape, encoding, optional=draw(st.booleans()))
    random, records = np.random.default_rng(draw(st.integers(0, 2**32))), []
    for _ in range(draw(st.integers(1, 20))):
        named, record = {"n": int(random.integers(4)), "m": int(random.integers(3))}, {}
        for name, feature in features.items():
            sizes = [None] * random.integers(4) if feature.shape == "any" else feature.shape
            varying = [0, 1, 2, 200 if len(sizes) == 1 else 4]
            shape = [int(random.choice(varying)) if size is None else named.get(size, size) for size in sizes]
            if not feature.optional or random.random() < 0.7:
                record[name] = random_values(random, feature.dtype, feature.encoding, shape)
        records.append(record)
    return Schema(features=features), records


def to_column(dtype, arrays):
    """`arrays` has None for a record without the feature."""
    rows = np.array([row for row, array in enumerate(arrays) if array is not None], np.int64)
    present = [arrays[row] for row in rows]
    width = max([array.ndim for array in present], default=0)
    shapes = np.array([array.shape + (1,) * (width - array.ndim) for array in present], np.int64)
    if DTYPES[dtype].is_text:
        values = pa.array([text for array in present for text in array.flat], pa.large_binary())
    else:
        values = np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in present)])
    return Column(dtype, rows, values, shapes.reshape(len(rows), width), np.array([a.ndim for a in present], np.int64))


def named_sizes(schema, record):
    return {n: record[name].shape[axis] for name in record for axis, n in schema.features[name].named_axes}


def encode(schema, records):
    """The records as a TFRecord file's bytes."""
    columns = {name: to_column(f.dtype, [r.get(name) for r in records]) for name, f in schema.features.items()}
    for dimension in schema.dimensions:
        sizes = [named_sizes(schema, record).get(dimension) for record in records]
        columns[dimension] = to_column("int64", [None if size is None else np.array(size) for size in sizes])
    return b"".join(frame_records(encode_examples(schema, columns, len(records))).to_pylist())
