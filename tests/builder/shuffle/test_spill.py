import os

import numpy as np
import pyarrow as pa
import pytest

from shardwright.builder.shuffle import spill
from shardwright.builder.shuffle.layout import Window


def write_run(path, number, keys):
    block = pa.record_batch({"key": pa.array(keys, pa.uint64()), "frame": [b"%4d" % key * 256 for key in keys]})
    with open(path, "wb") as stream:
        stream.write(b"before")
        return spill.append_run(stream, str(path), (number, 0), block)


def test_a_window_comes_in_order_and_in_small_parts(tmp_path):
    runs = [write_run(tmp_path / str(number), number, range(number, 9000, 3)) for number in range(3)]
    parts = list(spill.read_windows(runs, [Window(100, 8000, 5, 7000)]))
    whole = pa.concat_tables(parts)
    assert np.array_equal(whole["key"], np.arange(105, 7105))
    assert whole["frame"].to_pylist() == [b"%4d" % key * 256 for key in range(105, 7105)]
    assert max(part.nbytes for part in parts) < 2.2e6


def test_a_mapped_run_is_not_read_past_the_end_of_its_file(tmp_path):
    run = write_run(tmp_path / "run", 0, range(3000))
    assert len(spill.read_run(run)) == 3000
    os.truncate(run.path, run.size // 2)
    with pytest.raises(OSError, match="Expected to be able to read"):
        spill.read_run(run)
