"""A build that goes wrong names the place and publishes nothing."""

import json
import re
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from shardwright.builder import encode, write
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.records import ConfigError, DataError, ShardwrightError

FEATURES = {"x": {"dtype": "int16", "shape": [None, None]}, "y": "float32"}
SHARD = "set-train.tfrecord-00000-of-00001"


@pytest.fixture
def fails(project):
    """Publishes a sound version, and then expects the same build to fail and leave all as it was."""
    project.jsonl({"x": [[number, 2, 3], [4, 5, 6]], "y": 0.5} for number in range(300))
    version = project.build(features=FEATURES).result.version

    def check(pattern):
        with pytest.raises(ShardwrightError, match=pattern):
            project.build(features=FEATURES)
        assert sorted(path.name for path in project.output.iterdir()) == [version, "LATEST"]
        assert (project.output / "LATEST").read_text() == f"{version}\n"

    return check


def transposed(column):
    return replace(column, values=column.values.reshape(-1, 2, 3).transpose(0, 2, 1).ravel())


def with_shape(column, shape):
    changed = replace(column, shapes=column.shapes * 0 + shape)
    vars(changed)["offsets"] = column.offsets
    return changed


FAULTY_ENCODERS = {
    "wrong shape": (lambda x: with_shape(x, [2, 2]), r"x has 6 values, but its shape \[2, 2\] needs 4"),
    "shape reversed": (lambda x: with_shape(x, [3, 2]), "x as TensorFlow reads it"),
    "wrong dtype": (lambda x: replace(x, values=x.values.astype("int32")), r"4-byte dtype \(int32.*says int16"),
    "wrong dtype of the same size": (lambda x: replace(x, values=x.values.astype("float16")), "digests differ"),
    "swapped bytes": (lambda x: replace(x, values=x.values.byteswap()), "digests differ"),
    "Fortran order": (transposed, "digests differ"),
}


@pytest.mark.parametrize(("damage", "expected"), FAULTY_ENCODERS.values(), ids=FAULTY_ENCODERS)
def test_a_faulty_encoder(fails, monkeypatch, damage, expected):
    sound = encode.encode_examples
    monkeypatch.setattr(
        encode, "encode_examples", lambda schema, cs, size: sound(schema, cs | {"x": damage(cs["x"])}, size)
    )
    fails(rf"(?s){SHARD}, record \d+ \(byte \d+\): [^\n]*{expected}.*made from data.jsonl")


def test_an_encoder_that_loses_a_record(fails, monkeypatch):
    sound = encode.frame_for_shuffle
    monkeypatch.setattr(encode, "frame_for_shuffle", lambda *arguments: sound(*arguments)[1:])
    fails("given 300 records, from data.jsonl, line 1 to data.jsonl, line 300, and returned 299")


def test_a_shuffle_that_loses_a_record(fails, monkeypatch):
    sound = encode.Spiller.add
    monkeypatch.setattr(encode.Spiller, "add", lambda self, block, names: sound(self, block[1:], names))
    fails("300 records were read, 0 rejected and 299 written")


def test_a_writer_that_loses_a_record(fails, monkeypatch):
    sound = write.read_windows
    monkeypatch.setattr(write, "read_windows", lambda *arguments: (block[1:] for block in sound(*arguments)))
    fails(f"{SHARD}: the shard holds 299 whole records, but 300 are expected")


def test_a_byte_flipped_after_writing(fails, monkeypatch):
    sound = write.write_shard

    def write_and_flip(folder, name, *arguments):
        shard = sound(folder, name, *arguments)
        content = bytearray(Path(folder, name).read_bytes())
        content[len(content) // 2 + 20] ^= 1
        Path(folder, name).write_bytes(content)
        return shard

    monkeypatch.setattr(write, "write_shard", write_and_flip)
    fails(rf"{SHARD}, record 150 \(byte \d+\): the record's bytes do not match their CRC")


def test_rejects_are_listed_and_limited(project, small_ranges):
    project.jsonl({"x": 300 if number % 100 == 50 else None if number == 7 else 1} for number in range(400))
    with pytest.raises(DataError) as caught:
        project.build(features={"x": "uint8"}, max_rejects="1%")
    message = str(caught.value)
    assert "5 of 400 records were rejected" in message
    assert re.search(r"4  x: does not fit uint8\n +1  x: missing", message)
    assert "data.jsonl, line 51: x has the value 300, which does not fit uint8" in message
    kept = Path(message.rpartition("The whole list: ")[2])
    assert [path.name for path in project.output.iterdir()] == ["rejects"]

    dataset = project.build(features={"x": "uint8"}, max_rejects="1.25%")
    assert dataset.listed() == list(map(json.loads, kept.read_text().splitlines()))
    assert [(one["file"], one["row"], one["feature"]) for one in dataset.listed()] == [
        ("data.jsonl", line, "x") for line in (8, 51, 151, 251, 351)
    ]
    assert dataset.manifest["counts"] == {"read": 400, "written": 395, "rejected": 5, "filtered": 0}


def test_no_file_and_no_record_are_errors(project):
    with pytest.raises(ConfigError, match=r"data/\*.jsonl matches no file"):
        project.build(path="data/*.jsonl")
    project.write("data.jsonl", "\n")
    for features in (None, {"x": "int64"}):
        with pytest.raises(DataError, match="no record"):
            project.build(features=features)
    assert not project.output.exists()


def test_a_reader_sees_a_whole_version_throughout_rebuilds(project):
    project.jsonl({"x": number} for number in range(50))
    first = project.build(num_shards=5)
    verdicts, done = [], threading.Event()

    def keep_reading():
        while not done.wait(0.01):
            verdicts.append(validate_dataset(project.output))

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        last = project.build(num_shards=2)
    finally:
        done.set()
        reader.join()
    assert verdicts and all(verdict.records == 50 and not verdict.problems for verdict in verdicts)
    assert (len(list(first.folder.glob("*.tfrecord-*"))), len(list(last.folder.glob("*.tfrecord-*")))) == (5, 2)
    assert validate_dataset(project.output).path == str(last.folder)
