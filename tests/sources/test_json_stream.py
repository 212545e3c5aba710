import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.sources.jsonl import stream as json_stream

JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


OBJECTS = st.lists(st.dictionaries(st.just("k"), JSON | st.sampled_from(["},{", "}]", [{}, {}]])))


@given(
    st.dictionaries(st.text(max_size=3), JSON | st.lists(JSON) | OBJECTS),
    st.integers(1, 40) | st.integers(40, 400),
    st.sampled_from([None, 2]),
)
def test_the_json_stream_agrees_with_pythons_parser(document, chunk, indent):
    text = json.dumps(document, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        patch.setattr(json_stream, "_TAIL", chunk // 2)
        streamed = [(key, item) for key, items in json_stream.stream_arrays(io.StringIO(text)) for item in items]
        with pytest.raises(ValueError, match="on line"):
            list(json_stream.stream_arrays(io.StringIO(text[:-1])))
    assert repr(streamed) == repr([(k, item) for k, v in json.loads(text).items() if isinstance(v, list) for item in v])
