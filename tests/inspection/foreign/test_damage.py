"""`validate` notices all damage, and `repair` keeps all that it has left alone."""

import gzip
import itertools
import random
import struct
import tracemalloc
import zlib

import pytest
import tensorflow as tf
from fastcrc.crc32 import iscsi

from examples import answer, command, example, write_records
from shardwright.inspection.foreign import salvage
from shardwright.inspection.foreign.files import find_files
from shardwright.inspection.foreign.repair import repair
from shardwright.pipeline.validating import validate_paths
from support import messages_in


def header(length):
    crc = iscsi(packed := struct.pack("<Q", length))
    return packed + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(folder, messages):
    """The file's bytes, and where each record starts and the last ends."""
    content = write_records(folder / "sound.tfrecord", messages).read_bytes()
    return content, [0, *itertools.accumulate(len(message) + 16 for message in messages)]


def repaired(folder, content, unpack=bytes):
    (path := folder / "in.tfrecord").write_bytes(content)
    done = repair(find_files([str(path)]), str(folder / "out"))
    assert path.read_bytes() == content
    return list(messages_in(unpack((folder / "out" / path.name).read_bytes()))), done.files[0].lost


def damage(chance, content):
    """The range that is replaced, and by what."""
    start = chance.randrange(len(content))
    size = chance.choice([1, 4, 16, chance.randrange(1, 1000)])
    return chance.choice(
        [
            (start, start + 1, bytes([content[start] ^ 1 << chance.randrange(8)])),
            (start, min(len(content), start + size), b""),
            (start, len(content), b""),
            (start, start, chance.choice([chance.randbytes(size), bytes(size)])),
        ]
    )


@pytest.mark.long
@pytest.mark.parametrize(("seed", "span"), [(0, None), (1, 256)])
def test_a_thousand_flips_cuts_and_insertions(tmp_path, monkeypatch, seed, span):
    for name in ("SPAN_BYTES", "TRUSTED_BYTES", "_LEAST_SPAN") if span else ():  # the paths of a large file
        monkeypatch.setattr(salvage, name, span)
    chance, unnoticed = random.Random(seed), 0
    messages = [example({"n": n, "x": chance.randbytes(chance.choice([0, 9, 40, 40, 700]))}) for n in range(30)]
    content, bounds = framed(tmp_path, messages)
    frames = [content[start:end] for start, end in itertools.pairwise(bounds)]
    for _ in range(500):
        start, end, new = damage(chance, content)
        damaged = content[:start] + new + content[end:]
        untouched = [one for one, a, b in zip(messages, bounds, bounds[1:], strict=False) if b <= start or a >= end]
        # Bytes that are cut or added can equal their neighbours, which leaves a record whole after all.
        whole = [one for one, frame in zip(messages, frames, strict=True) if frame in damaged]
        if not whole:
            assert not validate_paths([str(write(tmp_path, damaged))]).ok or not damaged
            continue
        kept, lost = repaired(tmp_path, damaged)
        assert set(untouched) <= set(kept) and kept == [one for one in whole if one in kept]
        assert sum(one.end - one.start for one in lost) + sum(len(one) + 16 for one in kept) == len(damaged)
        is_between_records = damaged == b"".join(frame for frame in frames if frame in damaged)
        assert validate_paths([str(tmp_path / "in.tfrecord")]).ok == is_between_records
        unnoticed += is_between_records
    assert unnoticed < 10


def write(folder, content):
    (folder / "in.tfrecord").write_bytes(content)
    return folder / "in.tfrecord"


def test_much_damage_in_one_file(tmp_path):
    chance, messages = random.Random(0), [example({"n": n}) for n in range(3000)]
    content, bounds = framed(tmp_path, messages)
    damaged, hit = bytearray(content), set(chance.sample(range(3000), 400))
    for number in hit:
        damaged[chance.randrange(bounds[number], bounds[number + 1])] ^= 0xFF
    assert repaired(tmp_path, damaged)[0] == [one for number, one in enumerate(messages) if number not in hit]
    problems = answer("validate", tmp_path / "in.tfrecord")["problems"]
    assert len(problems) == 2 and sum(one["count"] for one in problems) > 350


def test_each_fault_is_named_and_the_scan_goes_on(tmp_path):
    content, bounds = framed(tmp_path, [example({"x": [n] * 9}) for n in range(10)])
    damaged = bytearray(content[:-1])
    damaged[bounds[2] + 20] ^= 1
    damaged[bounds[5] + 1] ^= 1
    ran, found = command("validate", write(tmp_path, damaged)), answer("validate", tmp_path / "in.tfrecord")
    assert ran.exit_code == 1 and f"in.tfrecord, record 5 (byte {bounds[5]})" in ran.stdout
    for problem, record, words in zip(
        found["problems"], (2, 5, 9), ("their CRC", "length is damaged", "last good record is 8"), strict=True
    ):
        assert (problem["record"], problem["offset"]) == (record, bounds[record]) and words in problem["message"]
    done = answer("repair", tmp_path / "in.tfrecord", "--output", tmp_path / "out")
    lost = [(one["start"], one["end"]) for one in done["files"][0]["lost"]]
    assert done["records"] == 7 and lost == [(bounds[2], bounds[3]), (bounds[5], bounds[6]), (bounds[9], len(damaged))]
    assert len(list(tf.data.TFRecordDataset(str(tmp_path / "out" / "in.tfrecord")))) == 7


@pytest.mark.parametrize("length", [2**31 - 20, 2**31 + 5, 2**62, 90 << 20])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_false_length_takes_no_memory_even_with_a_true_crc(tmp_path, monkeypatch, length, pack):
    monkeypatch.setattr(salvage, "_MOST_SPAN_BYTES", salvage.SPAN_BYTES)  # which sound records take anyway
    content, _ = framed(tmp_path, [b"first", bytes(1 << 20)])
    path = write(tmp_path, pack(content + header(length) + content * (100 if length < 1 << 30 else 1)))
    tracemalloc.start()
    try:
        parts = [
            (type(one), getattr(one, "start", None))
            for one in salvage.salvage(str(path), salvage.find_compression(str(path)))
        ]
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    assert [start for kind, start in parts if kind is salvage.Loss] == [len(content)] and parts[-1][
        0
    ] is not salvage.Loss


@pytest.mark.parametrize("position", [0, 9, 14, -2])
def test_records_inside_a_damaged_record_are_not_taken_for_the_files(tmp_path, position):
    inner, _ = framed(tmp_path, [b"inner", b"records"])
    content, bounds = framed(tmp_path, [b"a", b"holds " + inner, b"b"])
    damaged = bytearray(content)
    damaged[bounds[1 + (position < 0)] + position] ^= 1
    assert repaired(tmp_path, damaged)[0] == [b"a", b"b"]


def test_a_cut_of_just_the_next_records_size(tmp_path):
    content, _ = framed(tmp_path, [bytes(range(200)), b"next", b"last"])
    assert repaired(tmp_path, content[:50] + content[70:])[0] == [b"next", b"last"]


@pytest.mark.parametrize(
    ("pack", "unpack", "bits"), [(gzip.compress, gzip.decompress, 31), (zlib.compress, zlib.decompress, 15)]
)
def test_a_compressed_stream_is_saved_as_far_as_it_goes(tmp_path, pack, unpack, bits):
    chance = random.Random(0)
    messages = [example({"x": chance.randbytes(50).hex()}) for _ in range(4000)]
    content, bounds = framed(tmp_path, messages)
    packed = pack(content)
    assert repaired(tmp_path, packed, unpack) == (messages, [])
    for end in [len(packed) - 1, len(packed) - 5, *(chance.randrange(500, len(packed)) for _ in range(10))]:
        readable = len(zlib.decompressobj(bits).decompress(packed[:end]))
        kept, lost = repaired(tmp_path, packed[:end], unpack)
        assert kept == [one for one, bound in zip(messages, bounds[1:], strict=True) if bound <= readable]
        assert len(lost) == 1 and "stream is truncated" in lost[0].message
    for damaged, words in (
        (packed[:-1] + bytes([packed[-1] ^ 1]), "is damaged"),
        (packed + b"more", "other bytes follow"),
    ):
        kept, lost = repaired(tmp_path, damaged, unpack)
        assert kept == messages and words in lost[0].message
    for _ in range(10):
        at = chance.randrange(len(packed) // 2, len(packed) - 8)
        kept, lost = repaired(tmp_path, packed[:at] + bytes([packed[at] ^ 0xFF]) + packed[at + 1 :], unpack)
        assert lost and kept[:1900] == messages[:1900] and set(kept) <= set(messages)


def test_gzip_files_that_were_joined(tmp_path):
    content, _ = framed(tmp_path, [b"a", b"b"])
    assert repaired(tmp_path, gzip.compress(content) * 2, gzip.decompress) == ([b"a", b"b"] * 2, [])


def test_a_damaged_length_that_looks_like_zlib(tmp_path):
    content, _ = framed(tmp_path, [bytes(0x0178), b"b"])
    assert repaired(tmp_path, content[:9] + b"?" + content[10:])[0] == [b"b"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a,b\n1,2\n3,4\n5,6\n", "no TFRecord file"),
        (b"version https://git-lfs", "Git LFS"),
        (gzip.compress(gzip.compress(b"x")), "compressed twice"),
        (struct.pack("<Q", 3) + bytes(4) + b"abc" + bytes(4), "leaves out the CRCs"),
    ],
)
def test_other_files(tmp_path, content, words):
    for words_of_command in (["validate"], ["inspect"], ["repair", "--output", tmp_path / "out"]):
        ran = command(*words_of_command, write(tmp_path, content))
        assert ran.exit_code == 1 and words in ran.output


def test_repair_keeps_names_and_never_writes_to_an_input(tmp_path):
    for name in ("a/part-0.tfrecord", "a/sub/part-0.tfrecord"):
        write_records(tmp_path / name, [{"x": name}])
    (tmp_path / "link").symlink_to(tmp_path / "a")
    for output in ("a", "link", "a/sub", "a/part-0.tfrecord"):
        assert command("repair", tmp_path / "a", "--output", tmp_path / output).exit_code == 2
    assert "Nothing was damaged" in command("repair", tmp_path / "a", "--output", tmp_path / "b").stdout
    for name in ("part-0.tfrecord", "sub/part-0.tfrecord"):
        assert f"a/{name}".encode() in (content := (tmp_path / "b" / name).read_bytes())
        assert content == (tmp_path / "a" / name).read_bytes()
