"""The graph's types, the sizes of what crosses it, and how a fatal error ends it."""

import contextlib
import json
import time
from collections import Counter
from dataclasses import replace

import apache_beam as beam
import pytest
from apache_beam.pipeline import PipelineVisitor
from apache_beam.typehints import TypeCheckError, typehints

from pictures import noise, write_coco
from shardwright.builder import attempts, chunks, inputs, outcome
from shardwright.builder.run import start_run
from shardwright.columns import scratch_tables
from shardwright.pipeline.run import make_request
from shardwright.records import DataError
from shardwright.records.errors import TransientError
from shardwright.settings.request import RunnerEnv
from shardwright.sources.jsonl.reader import JsonLinesReader
from shardwright.transforms import ReadSource, WriteDataset, tasks
from shardwright.transforms.build_dataset import BuildDataset
from shardwright.transforms.stages.encode_chunks import EncodeChunks
from shardwright.transforms.stages.match_inputs import MatchInputs
from shardwright.transforms.stages.start_run import StartRun
from shardwright.transforms.stages.validate_shards import ValidateShards
from support import ROOT, as_on_a_cluster


def element_types(pipeline):
    """Of the outputs of the stages and of their steps, by label."""
    found = {}

    class Collecting(PipelineVisitor):
        def visit_transform(self, node):
            if "Total" not in node.full_label.rpartition("/")[0]:  # Beam's own insides
                found.update({f"{node.full_label}.{tag}": one for tag, one in node.outputs.items()})

        enter_composite_transform = visit_transform

    pipeline.visit(Collecting())
    return {label: one.element_type for label, one in found.items() if isinstance(one, beam.PCollection)}


@pytest.mark.parametrize("name", ["shapes", "scans", "events", "sequences"])
def test_every_pcollection_of_a_rebuild_has_a_type_and_passes_beams_checks(name, tmp_path):
    request = replace(make_request(ROOT / f"configs/{name}.yaml"), may_reuse=True)
    pipeline = beam.Pipeline("FnApiRunner", argv=["--type_check_additional=all"])
    _ = pipeline | BuildDataset(request)
    types = element_types(pipeline)
    assert len(types) > 100 and {label for label, kind in types.items() if kind in (typehints.Any, None)} == set()


def test_beam_refuses_stages_in_the_wrong_order(project):
    pipeline = beam.Pipeline("FnApiRunner")
    run, groups, _ = pipeline | StartRun(make_request(project.config())) | MatchInputs()
    with pytest.raises(TypeCheckError, match="PlannedRun"):
        _ = groups | EncodeChunks(run)
    with pytest.raises(TypeCheckError, match="WrittenShard"):
        _ = groups | ValidateShards(run, run)


@pytest.mark.long
def test_elements_are_of_their_declared_types(project):
    write_coco(project, {"a.jpg": [[1, 1, 5, 5]], "b.jpg": []})
    for name in ("a.jpg", "b.jpg"):
        project.write(name, noise(seed=ord(name[0])))
        assert project.build("coco", "coco.json", flags=["--runtime_type_check"], full=False).result.is_new


def test_build_and_the_public_transforms_share_their_stages(project):
    def stages(assemble):
        assemble(pipeline := beam.Pipeline("FnApiRunner"))
        return {label.split("/")[1].partition(".")[0] for label in element_types(pipeline) if "/" in label}

    built = stages(lambda pipeline: pipeline | BuildDataset(make_request(project.config())))
    source = {"format": "jsonl", "path": project.folder / "data.jsonl"}
    assert built <= stages(lambda pipeline: (pipeline | ReadSource(source)).records | WriteDataset(project.output))
    assert {"InferSchema", "EncodeChunks", "ShuffleAndWrite", "ValidateShards", "Publish"} <= built


def largest_parts(project, count, monkeypatch):
    """The bytes of the largest element of each type, of the largest side input, and of the manifest."""
    project.write(f"{count}/0.jpg", noise())
    for number in range(1, count):
        project.path(f"{count}/{number}.jpg").write_bytes(noise() + b"%d" % (number // 2))  # so that many leak
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 20} for n in range(count)]
    sizes, sound, coder = Counter(), tasks._Call._perform, beam.coders.FastPrimitivesCoder()

    def note(name, value):
        sizes[name] = max(sizes[name], len(coder.encode(value)))

    def perform(step, item, sides):
        for side in sides:
            note("side input", side)
        for output in (outputs := sound(step, item, sides)):
            note("element", output)
        return outputs

    with monkeypatch.context() as patch:
        patch.setattr(tasks._Call, "_perform", perform)
        for shift in (0, 1):  # a first build, and a rebuild that changes every tenth image and rewrites all shards
            boxes = [
                {
                    "id": n,
                    "image_id": n,
                    "category_id": 1,
                    "bbox": [1, 1, 900 if n % 20 == 0 else 5, 5 + shift * (n % 10 == 0)],
                }
                for n in range(count)
            ]
            content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
            project.write(f"{count}/coco.json", json.dumps(content))
            settings = {"shuffle": True, "split_by": "image/source_id", "splits": {"train": 0.8, "test": 0.2}}
            dataset = project.build(
                "coco", f"{count}/coco.json", output=f"out{count}", full=False, trust_boxes=True, **settings
            )
    assert sum(dataset.result.records.values()) == count and dataset.result.leaks > count // 20
    return dict(sizes, manifest=(dataset.folder / "manifest.json").stat().st_size)


@pytest.mark.long
def test_ten_times_the_images_grow_no_element_side_input_or_manifest_by_half(project, monkeypatch):
    few, many = (largest_parts(project, count, monkeypatch) for count in (2_000, 20_000))
    print(few, many)
    assert {name: size for name, size in many.items() if size >= 1.5 * few[name]} == {}


@pytest.mark.long
def test_many_groups_give_what_one_does(project, monkeypatch, small_ranges):
    def builds(output):
        images = {f"{n}.jpg": [[n % 9, 1, 50 if n % 7 == 0 else 5, 5]] for n in range(40)} | {"absent.jpg": []}
        for image in project.folder.glob("*.jpg"):
            image.unlink()
        write_coco(project, images)
        project.write("1.jpg", project.path("2.jpg").read_bytes())
        settings = {"output": output, "full": False, "max_rejects": 1, "num_shards": 2, "split_by": "image/filename"}
        settings["splits"] = {"train": 0.5, "test": 0.5}
        project.build("coco", "coco.json", **settings)
        for number in range(3, 12):
            project.write(f"{number}.jpg", noise(seed=99))
        built = project.build("coco", "coco.json", **settings)
        assert built.result.leaks and built.result.reasons[0].startswith("9 inputs changed: 10.jpg, 11.jpg, 3.jpg")
        assert not project.build("coco", "coco.json", **settings).result.is_new
        lists = [sorted(map(json.dumps, built.listed(name))) for name in ("rejects", "changes", "leaks")]
        shards = [shard.read_bytes() for split in ("train", "test") for shard in built.shards(split)]
        return lists, shards, built.inputs, built.result.model_dump(exclude={"version", "path", "warnings"})

    one = builds("one")
    monkeypatch.setattr(scratch_tables, "GROUP_ROWS", 8)
    assert builds("many") == one


def test_chunk_numbers_do_not_collide_in_a_huge_input(project, monkeypatch):
    project.jsonl([{"x": 1}], "in/0.jsonl"), project.jsonl([{"x": 2}], "in/1.jsonl")
    monkeypatch.setattr(inputs, "_FILES_A_GROUP", 1)
    (run,) = start_run(make_request(project.config(path="in")))
    first, second, run = inputs.match_inputs(run)
    piece = first.ranges[0]._replace(size=chunks.RANGE_BYTES)
    monkeypatch.setattr(JsonLinesReader, "cut", lambda self, file: [piece] * 70_000)  # past 2 TiB
    assert max(chunk.number for chunk in chunks.cut_chunk(first, run)) + chunks.PARTS_A_CHUNK <= second.number
    crowded = replace(run, inputs=replace(run.inputs, numbers_a_group=10 * chunks.PARTS_A_CHUNK))
    with pytest.raises(DataError, match=r"in/0\.jsonl holds over 33\d.* MB"):
        list(chunks.cut_chunk(first, crowded))


@pytest.mark.long
@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_fatal_error_stops_the_other_tasks(project, monkeypatch, is_cluster):
    for number in range(30):
        project.jsonl([{"x": number}], f"in/{number}.jsonl")
    started, sound = [], JsonLinesReader.parse

    def parse(self, text, origin, piece):
        started.append(origin.key)
        if len(started) == 1:
            raise DataError("It is of no use.")
        time.sleep(0.1)
        return sound(self, text, origin, piece)

    monkeypatch.setattr(inputs, "_FILES_A_GROUP", 1)
    monkeypatch.setattr(JsonLinesReader, "parse", parse)
    if is_cluster:
        as_on_a_cluster(monkeypatch)
    with pytest.raises(DataError, match=r"^It is of no use\.$"):
        project.build(path="in", flags=["--direct_num_workers=2"])
    time.sleep(1)
    assert len(started) < 6 and not project.output.exists()


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        (TransientError("503"), True),
        (OSError(28, "full"), True),
        (DataError("bad"), False),
        (FileNotFoundError("gone"), False),
    ],
)
def test_a_cluster_gets_to_retry_only_what_may_pass(project, monkeypatch, error, is_retried):
    request = replace(make_request(project.config()), env=RunnerEnv(is_local=False, is_awaited=False))
    (run,), retries = start_run(request), []
    with pytest.raises(Exception, match=r"503|full|bad|gone"), attempts.failing_together(request, run.version):
        raise error
    monkeypatch.setattr(outcome, "_failures", {})  # as on another worker
    monkeypatch.setattr(outcome, "_last_looks", {})
    expected = contextlib.nullcontext() if is_retried else pytest.raises(DataError, match=r"bad|gone")
    with expected, attempts.failing_together(request, run.version):
        retries.append(run)
    assert bool(retries) == is_retried
