"""The benchmark's own checks fire."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest
import tensorflow as tf

from support import ROOT

RECORDS = [([1, 2], b"a"), ([3], b"b"), ([], b"c")]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def write(folder, records):
    folder.mkdir()
    (folder / "a.tfrecord-0.bin").write_text("no shard")
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord-0")) as writer:
        for numbers, text in records:
            feature = {"x": {"float_list": {"value": numbers}}, "y": {"bytes_list": {"value": [text]}}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    return folder


@pytest.mark.parametrize(
    ("theirs", "in_order", "expected"),
    [
        (RECORDS, True, None),
        (RECORDS[::-1], False, None),
        (RECORDS[::-1], True, "x"),
        (RECORDS[:2], False, "3 records against 2"),
        ([([2, 1], b"a"), *RECORDS[1:]], True, "values of x differ"),
        ([([1, 2], b"b"), ([3], b"a"), RECORDS[2]], False, "differ"),
        ([*RECORDS[:2], ([0], b"c")], True, "values of x differ"),
    ],
)
def test_other_values_are_noticed(tmp_path, theirs, in_order, expected):
    from compare import find_difference

    found = find_difference(write(tmp_path / "a", RECORDS), write(tmp_path / "b", theirs), in_order=in_order)
    assert found is None if expected is None else expected in found


def test_a_missed_target_and_a_failed_entrant_are_marked():
    from targets import Figures

    def rows(**seconds):
        entrants = {name: dict.fromkeys(("seconds", "cpu_seconds", "peak_bytes"), own) for name, own in seconds.items()}
        tables = Figures({"arrays": entrants | {"cp": {"error": "no room"}}}).tables()
        return [table.splitlines()[4].strip("| ").split(" | ") for table in tables]

    lead, copy, _ = rows(Shardwright=[4, 5, 6], loop=[9, 7, 12])  # whose medians would meet it
    assert (lead[1], lead[3], lead[4][:4], lead[-1]) == ("5.0 s", "7.0 s", "1.40", "**missed**")
    assert set(copy[1:]) == {"FAILED"}
    assert rows(Shardwright=[4], loop=[6])[0][-1] == "met"


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_a_failing_entrant_leaves_the_others_their_results(tmp_path):
    code = f"""
        import json, pathlib
        from rounds import Entrant
        from turns import run_round

        folder = pathlib.Path({str(tmp_path)!r})
        def shell(name, script, **more):
            return Entrant(name, folder, lambda _: ["/bin/sh", "-c", script], **more)

        entrants = [
            shell("ours", "echo 2.5 7", prints="seconds and sums"),
            shell("other sums", "echo 1 8", prints="seconds and sums", same_as="ours"),
            shell("refused", "echo too large >&2; exit 1", refusal="too large", runs_once=True),
            shell("aborted", "echo too large >&2; exit 134", refusal="too large"),
            shell("accepted", "true", refusal="too large"),
        ]
        print(json.dumps(run_round(entrants, 2, folder.joinpath)))
    """
    results = json.loads(subprocess.check_output([sys.executable, "-c", dedent(code)], cwd=ROOT / "benchmarks"))
    assert [name for name, own in results.items() if "error" in own] == ["other sums", "aborted", "accepted"]
    assert results["ours"]["seconds"] == [2.5, 2.5] and len(results["refused"]["seconds"]) == 1


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_mapped_pages_that_were_dropped_still_count(tmp_path):
    (tmp_path / "library").write_bytes(bytes(100 << 20))
    entrant = f"""
        import mmap, time
        with open({str(tmp_path / "library")!r}, "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
            pages[::4096], time.sleep(1)
        held = b"x" * (100 << 20)
        time.sleep(1)
    """
    code = "import measure, sys; one = measure.measure(sys.argv[1:]); print(one.peak_bytes, one.undropped_bytes)"
    words = [sys.executable, "-c", code, sys.executable, "-c", dedent(entrant)]
    peak, undropped = map(int, subprocess.check_output(words, cwd=ROOT / "benchmarks").split())
    assert peak < 150 << 20 and undropped > 200 << 20
