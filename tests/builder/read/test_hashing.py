import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shardwright.builder.read.hashing import _hash_any, hash_content
from shardwright.columns.snapshot import snapshot

NUMBERS = st.lists(st.floats() | st.floats(-1, 1, width=32) | st.integers(), max_size=3)
SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3) | st.binary(max_size=3)
ARRAYS = arrays(st.sampled_from(["?", ">i2", "f4", "U2", "M8[s]"]), array_shapes(min_dims=0, max_dims=2, min_side=0))
VALUES = NUMBERS | st.lists(NUMBERS, max_size=3) | SCALARS | st.lists(SCALARS, max_size=2) | ARRAYS


@pytest.mark.long
@given(st.dictionaries(st.text(max_size=2), VALUES, max_size=3))
@example({"a": [[], [1, 2.0]], "b": [], "c": [[]], "d": [-0.0, 2**70]})
def test_the_hash_is_that_of_the_content(record):
    assert hash_content(record := snapshot(record)) == _hash_any(record)


def test_floats_of_every_size_are_spelled_as_python_spells_them():
    digits = np.append(np.random.default_rng(0).random(50), [1, 1 - 2**-53])
    for number in (digits[:, None] * 10.0 ** np.arange(-8, 24)).ravel().tolist():
        assert hash_content({"x": [number]}) == _hash_any({"x": [number]})
