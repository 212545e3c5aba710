"""The hash of a record's content."""

import json

import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from shardwright.builder.splits.contents import Contents, Stored, _hash_strings, hash_fields
from shardwright.records.encoding.column import Column


def test_the_hashes_never_change():
    texts = Column.uniform("string", np.arange(2), pa.array([b"a", b""], pa.large_binary()))
    columns = {"x": Column.uniform("float32", np.arange(2), np.arange(8, dtype="f4"), [2, 2]), "text": texts}
    columns["n"] = Column.uniform("float64", np.arange(2), np.array([0.5, 7]))
    stored = {
        "x": Stored("x", "float32", False),
        "text": Stored("text", "bytes", True),
        "n": Stored("n", "float64", True),
    }
    assert Contents(columns, 2).of(stored).tolist() == [7393764487274784600, 3382944821032554058]
    assert hash_fields(json.loads('{"a": {"b": [1, 2.0]}, "c": null}')) == {"a/b": 3997390554805334395}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((np.arange(4), [2, 2]), (np.arange(4), [1, 4])),
        ((np.arange(4), [4]), (np.arange(4), [4, 1])),
        ((np.array([1.0, -1.0]), [2]), (np.array([-1.0, 1.0]), [2])),
        ((np.array([2**53]), []), (np.array([2**53 + 1]), [])),
        ((np.array([1e300]), []), (np.array([np.inf]), [])),
    ],
)
def test_other_values_have_another_hash(first, second):
    def hashed(values, shape):
        column = Column.uniform(values.dtype.name, np.arange(1), values, shape)
        return Contents({"x": column}, 1).of({"x": Stored("x", values.dtype.name, not shape)})[0]

    assert hashed(*first) != hashed(*second)


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_string_has_one_hash_whether_it_is_copied_or_viewed(size):
    texts = [b"", *(bytes([number]) * size for number in range(3))]
    hashes = _hash_strings(pa.array([b"before", *texts], pa.large_binary())[1:])
    assert hashes.tolist() == list(map(xxh3_64_intdigest, texts))
