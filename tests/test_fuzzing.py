import numpy as np
import pytest

from fuzzing import TARGETS, attempt
from shardwright.records import DataError


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_a_mutated_file_gives_a_result_or_a_message(tmp_path, target):
    assert {attempt(target, tmp_path, seed) for seed in range(100)} == {True, False}


def test_a_coco_key_that_is_no_text(project):
    project.write("a.json", '{["images"]: [1]}')
    with pytest.raises(DataError, match="Expecting a key"):
        project.build("coco", "a.json")


def test_a_character_past_unicode_in_an_npy(project):
    np.save(project.path("a.npy"), np.array([97, 2**31], np.uint32).view("U1"))
    dataset = project.build("npy", "a.npy", max_rejects=1)
    assert (dataset.column("a"), dataset.listed()[0]["reason"]) == ([b"a"], "not UTF-8")


def test_half_a_surrogate_pair_as_a_json_key(project):
    project.write("data.jsonl", '{"a": 1}\n{"\\ud800": 1}\n{"a": 2, "b": {"\\udc00": 1}}')
    dataset = project.build(max_rejects=2)
    assert (dataset.column("a"), [one["reason"] for one in dataset.listed()]) == ([1], ["faulty key"] * 2)
