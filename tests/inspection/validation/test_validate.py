"""A published dataset is damaged in one way, and validation must say how."""

import gzip
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.records import ConfigError, DataError, load
from shardwright.records.encoding.column import content_of
from shardwright.records.encoding.framing import frame_records
from shardwright.records.reading import frames
from shardwright.records.storage import Checksum
from shardwright.records.versions import advance_latest, latest_version, new_version
from support import Project

FIRST, SECOND = "set-train.tfrecord-00000-of-00002", "set-train.tfrecord-00001-of-00002"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sound"))
    project.jsonl({"x": [number, 1]} for number in range(20))
    return {kind: project.build(num_shards=2, compression=kind).folder for kind in ("none", "gzip", "zlib")}


@pytest.fixture
def version(originals, tmp_path):
    return shutil.copytree(originals["none"], tmp_path / "moved")


def problems(folder):
    return "\n".join(map(str, validate_dataset(folder).problems))


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def flip(position):
    return lambda content: content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]


def edit_manifest(version, change):
    manifest = json.loads((version / "manifest.json").read_text())
    change(manifest)
    (version / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("kind", ["none", "gzip", "zlib"])
def test_a_sound_version_passes_wherever_it_is_moved(originals, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(frames, "_MOST_CHUNK_BYTES", 30)  # less than a record
    verdict = validate_dataset(shutil.copytree(originals[kind], tmp_path / "a [1]"))
    assert (verdict.records, verdict.problems) == (20, [])


def test_a_flip_of_any_byte_of_a_record_names_that_record(version):
    sound = (version / FIRST).read_bytes()
    size = len(sound) // 10
    for position in range(3 * size, 4 * size):
        (version / FIRST).write_bytes(flip(position)(sound))
        first = validate_dataset(version).problems[0]
        assert (first.file, first.record, first.offset) == (FIRST, 3, 3 * size)
        assert "CRC" in first.message


@pytest.mark.parametrize(
    ("file", "change", "expected"),
    [
        (
            FIRST,
            lambda content: content[:-1],
            "truncated 48 bytes into this record, 1 before its end. The last good record is 8.",
        ),
        (FIRST, lambda content: content[: len(content) // 2], "holds 5 whole records, but 10 are expected"),
        (FIRST, lambda content: b"", "holds 0 whole records"),
        (FIRST, lambda content: content + b"x", "truncated"),
        (FIRST, gzip.compress, "compression is gzip, but the manifest says none"),
        (f"index/{FIRST}.idx", flip(0), "checksum"),
        (f"digests/{FIRST}.json", flip(30), "checksum"),
        ("manifest.json", lambda content: content[:50], "is damaged"),
    ],
)
def test_a_changed_file_is_named(version, file, change, expected):
    edit(version / file, change)
    assert expected in problems(version)
    assert file in problems(version)


@pytest.mark.parametrize(("kind", "suffix"), [("gzip", ".gz"), ("zlib", ".zlib")])
def test_a_compressed_shard_that_lacks_its_last_byte(originals, tmp_path, kind, suffix):
    version = shutil.copytree(originals[kind], tmp_path / "copy")
    edit(version / (FIRST + suffix), lambda content: content[:-1])
    assert f"{kind} stream is truncated. The last good record is 9." in problems(version)


@given(st.data())
def test_frames_are_found_and_checked_as_one_by_one_whatever_the_index_says(data):
    messages = data.draw(st.lists(st.binary(max_size=40), min_size=1, max_size=12))
    content = bytearray(content_of(frame_records([pa.array(messages, pa.large_binary())])))
    ends = np.cumsum([len(message) + 16 for message in messages])
    damaged = data.draw(st.sets(st.integers(0, len(messages) - 1)))
    for number in damaged:
        content[ends[number] - 1] ^= 1
    right = [0, *ends[:-1]]
    index = data.draw(
        st.just(right) | st.permutations(right) | st.lists(st.integers(-(2**62), 2**62) | st.integers(0, 99))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_MOST_CHUNK_BYTES", data.draw(st.integers(20, 400)))
        found = [
            (some.message(position), not is_intact)
            for some in frames.read_frames(io.BytesIO(content), "none", np.array(index, np.int64))
            for position, is_intact in enumerate(some.is_intact)
        ]
    assert found == [(message, number in damaged) for number, message in enumerate(messages)]


def test_sound_records_take_one_pass_of_the_crc(monkeypatch):
    content, calls = content_of(frame_records([pa.array([b"abc"] * 99, pa.large_binary())])).tobytes(), []
    monkeypatch.setattr(frames, "crc32c", lambda part, crc32c=frames.crc32c: calls.append(part) or crc32c(part))
    (found,) = frames.read_frames(io.BytesIO(content), "none", np.zeros(0, np.int64))
    assert found.is_intact.all() and len(calls) == 2  # one for the lengths, and one for the messages


def test_a_missing_shard(version):
    (version / SECOND).unlink()
    assert f"{SECOND}: the manifest lists this file, but it is missing" in problems(version)
    with pytest.raises(DataError, match="is missing"):
        load(version)


def test_an_extra_shard(version):
    shutil.copy(version / FIRST, version / "set-train.tfrecord-00002-of-00003")
    assert "00002-of-00003: the manifest does not list this shard" in problems(version)


def test_swapped_shards(version):
    first, second = (version / FIRST).read_bytes(), (version / SECOND).read_bytes()
    (version / FIRST).write_bytes(second)
    (version / SECOND).write_bytes(first)
    assert problems(version).count("swapped with another") == 2


def test_an_index_that_was_wrong_when_it_was_written(version):
    index = version / f"index/{FIRST}.idx"
    edit(index, flip(0))
    edit_manifest(
        version, lambda m: m["splits"]["train"]["shards"][0]["index"].update(checksum=str(Checksum(index.read_bytes())))
    )
    assert "the index does not match" in problems(version)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda m: m["counts"].update(read=21),
            "21 records were read, 0 rejected and 20 written, but the shards hold 20",
        ),
        (lambda m: m["splits"]["train"].update(records=19), "should have 19 records"),
        (lambda m: m.update(format_version=3), "Upgrade Shardwright"),
        (lambda m: m["splits"]["train"]["shards"][0].update(file="../x"), "not a path inside"),
        (lambda m: m["schema"]["features"]["x"].update(dtype="int32"), "digests differ"),
    ],
)
def test_a_manifest_that_does_not_fit(version, change, expected):
    edit_manifest(version, change)
    assert expected in problems(version)


def test_a_folder_that_is_no_dataset(tmp_path):
    with pytest.raises(ConfigError, match="neither LATEST nor manifest"):
        validate_dataset(tmp_path)
    (tmp_path / "LATEST").write_text("../elsewhere\n")
    assert "not a version in that folder" in problems(tmp_path)


def test_latest_never_moves_to_a_build_that_started_earlier(tmp_path):
    earlier = new_version(None)
    later = new_version(earlier)
    assert advance_latest(str(tmp_path), later)
    assert not advance_latest(str(tmp_path), earlier)
    assert latest_version(str(tmp_path)) == later


def test_a_new_version_follows_one_from_a_clock_that_ran_ahead():
    assert new_version("29990101T000000.000000Z-ffffff") > "29990101T000000.000000Z-ffffff"
