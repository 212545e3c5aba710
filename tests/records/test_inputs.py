import pytest

from examples import answer, command
from shardwright.builder.lineage import write_parquet
from shardwright.records.errors import DataError
from shardwright.records.inputs import INPUTS, INPUTS_SCHEMA, find_input, inputs_table, read_inputs
from shardwright.records.manifest import InputFile, read_manifest
from support import ROOT


@pytest.fixture
def manifest():
    old = read_manifest(str(next(ROOT.glob("tests/fixtures/format-1/boxes/2*"))))
    return old.model_copy(update={"format_version": 2})


def write(folder, *groups):
    tables = (inputs_table(InputFile(path=path, bytes=2**40, fingerprint="f") for path in own) for own in groups)
    with open(folder / INPUTS, "wb") as stream:
        write_parquet(stream, tables, INPUTS_SCHEMA)
    return folder / INPUTS


def test_they_are_read_in_parts(tmp_path, manifest):
    paths = [f"é/{number}.jpg" for number in range(70_000)]
    write(tmp_path, paths, [], ["last"])
    batches = list(read_inputs(str(tmp_path), manifest))
    assert len(batches) > 1 and [path for batch in batches for path in batch["path"].to_pylist()] == [*paths, "last"]
    write(tmp_path)
    assert not list(read_inputs(str(tmp_path), manifest))


def test_a_name_finds_the_one_input_that_ends_in_it(tmp_path, manifest):
    write(tmp_path, ["a/1.jpg", "a/11.jpg", "a/2.jpg", "3.jpg", "caf\\udce9.jpg"], ["b/2.jpg"])
    found = (
        find_input(str(tmp_path), manifest, name) for name in ("1.jpg", "2.jpg", "3.jpg", "4.jpg", "caf\udce9.jpg")
    )
    assert [one and one.path for one in found] == ["a/1.jpg", None, "3.jpg", None, "caf\\udce9.jpg"]


def test_damage_is_never_read_as_other_inputs(tmp_path, manifest):
    file = write(tmp_path, ["some/path"])
    content = file.read_bytes()
    for damaged in (b"", content[:-1], content.replace(b"some/path", b"same/path")):
        file.write_bytes(damaged)
        with pytest.raises(DataError, match=r"inputs\.parquet cannot be read"):
            list(read_inputs(str(tmp_path), manifest))


def test_a_lost_list_fails_validation_and_diff_but_not_the_next_build(project, incremental):
    project.jsonl([{"x": 1}])
    first = project.build()
    (first.folder / "inputs.parquet").unlink()
    assert [problem["file"] for problem in answer("validate", first.folder)["problems"]] == ["inputs.parquet"]
    second = project.build()
    assert second.result.is_new and [one["path"] for one in second.inputs] == ["data.jsonl"]
    assert "inputs.parquet cannot be read" in command("diff", first.folder, second.folder).stderr
