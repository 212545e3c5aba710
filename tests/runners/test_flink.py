"""Builds on a real Flink cluster.

Never run: Flink 2, several machines, workers other than PROCESS, and the job server that Beam downloads.
"""

import json
import re
import shutil
import threading

import apache_beam as beam
import numpy as np
import psutil
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from PIL import Image

from examples import write_records
from flink_cluster import ENOUGH_BUFFERS, FlinkCluster
from histories import History
from pictures import noise, write_detection_set
from pinned import NAMES, pinned_hashes, shard_hashes
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.pipeline import build
from shardwright.records import load, storage
from shardwright.records.versions import find_version
from shardwright.transforms import ReadSource, WriteDataset
from support import run_locally, shard_bytes, shardwright

SHUFFLED = {"shuffle": True, "splits": {"train": 0.8, "test": 0.2}, "num_shards": 6}
KEEP_WORKERS = "--environment_cache_millis=60000"  # quicker, but a retry would be given the dead worker
KILLS_ITS_WORKER_ONCE = """
import os, signal

def keep(record):
    if record["x"] == 150 and not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(int(os.environ["FLINK_WORKER_PID"]), signal.SIGKILL)
    return record
"""


def on_flink(flink, config, *flags):
    finished = shardwright("build", config, "--json", *flags, *flink.flags(), timeout=600)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)["path"], re.sub(r"(?m)^(Starting|.* so far)\n", "", finished.stderr)


def here(config, workers):
    finished = shardwright("build", config, "--json", f"--set=output=here/{workers}", f"--direct_num_workers={workers}")
    return shard_bytes(json.loads(finished.stdout)["path"])


def assert_both_slots_worked(flink, *steps):
    job = flink.last_job()
    for step in steps:
        (vertex,) = (one for one in job["vertices"] if step in one["name"] and "MapPartition" in one["name"])
        subtasks = flink.get(f"jobs/{job['jid']}/vertices/{vertex['id']}")["subtasks"]
        assert [one["metrics"]["write-records"] > 0 for one in subtasks] == [True, True], (step, subtasks)


@pytest.mark.parametrize("name", NAMES)
def test_every_example_gives_its_pinned_shards(flink, name, tmp_path):
    assert shard_hashes(name, tmp_path, [KEEP_WORKERS, *flink.flags()]) == pinned_hashes(name)
    assert not [child for child in psutil.Process().children() if "--job-port" in child.cmdline()]  # a job server


def test_shuffled_arrays_give_the_same_bytes(flink, project):
    for part in range(8):  # too large for two to be one piece of work
        np.save(project.path(f"in/{part}.npy"), np.random.default_rng(part).random((2100, 1000)))
    config = project.config("npy", "in", **SHUFFLED)
    path, warnings = on_flink(flink, config, KEEP_WORKERS)
    assert len(shards := shard_bytes(path)) == 12 and warnings == ""
    assert shards == here(config, 1) == here(config, 2)
    assert_both_slots_worked(flink, "{EncodeChunks,", "{RegroupRuns,", "ReceiveShard/Call", "{ValidateShards,")
    assert sorted(path.name for path in project.output.iterdir())[1:] == ["LATEST"]


def test_detection_from_s3_to_s3_gives_the_same_bytes(flink, s3, project):
    write_detection_set(project, 1500)
    config = project.config("coco", "coco.json", compression="gzip", **SHUFFLED)
    s3.upload(project.folder)
    path, _ = on_flink(flink, f"{s3.url}/config.json", KEEP_WORKERS, f"--temp_location={s3.url}/temp")
    scratch = [seen.path for seen in s3.proxy.seen if seen.method == "PUT" and "/scratch/" in seen.path]
    assert scratch and all("/temp/" in one for one in scratch) and not storage.is_folder(f"{s3.url}/temp")
    assert path.startswith(f"{s3.url}/out/") and len(shard_bytes(path)) == 12
    assert shard_bytes(path) == here(config, 1) == here(config, 2)
    assert_both_slots_worked(flink, "{ValidateShards,")


def test_typed_records_keep_their_schema_from_read_source_to_write_dataset(flink, project):
    write_detection_set(project, 40)
    source = {"format": "coco", "path": str(project.path("coco.json"))}

    def assemble(pipeline, output):
        images, _ = pipeline | ReadSource(source)
        return images | beam.Filter(lambda image: len(image["bbox"])) | WriteDataset(output, splits=SHUFFLED["splits"])

    flags = [KEEP_WORKERS, f"--temp_location={project.folder / 'temp'}", *flink.flags()]
    with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
        assemble(pipeline, project.output)
    (result,), _ = run_locally(lambda pipeline: assemble(pipeline, project.folder / "here/out"))
    assert shard_bytes(find_version(project.output)) == shard_bytes(result.path) != {}
    assert next(iter(load(project.output, image_size=(8, 8))))["image"].shape == (8, 8, 3)


def test_a_rebuild_of_masks_keeps_its_splits_and_equals_a_full_one(flink, project, incremental):
    def add(*numbers):
        for number in numbers:
            project.write(f"images/{number}.jpg", noise(seed=number))
            Image.fromarray(np.full((20, 40), number % 3, np.uint8)).save(project.path(f"masks/{number}.png"))

    def names(dataset):
        return {split: set(dataset.column("image/filename", split)) for split in dataset.result.records}

    config = {"format": "mask_folder", "path": "masks", "splits": {"train": 0.5, "test": 0.5}}
    add(*range(30))
    first = names(project.build(**config))
    add(30, 31)
    rebuilt = project.build(**config, flags=[KEEP_WORKERS, *flink.flags()])
    assert all(first[split] <= own for split, own in names(rebuilt).items())
    assert names(rebuilt) == names(project.build(**config, full=True)) and sum(rebuilt.result.records.values()) == 32


def test_an_incremental_rebuild_on_s3(flink, s3, project):
    for part in range(4):
        project.jsonl(({"x": 100 * part + row} for row in range(100)), f"in/{part}.jsonl")
    config = project.config(path="in", num_shards=2, output=f"{s3.url}/out")
    first = build(config)
    project.jsonl([{"x": -1}], "in/3.jsonl")
    path, _ = on_flink(flink, config, KEEP_WORKERS)
    assert [int(record["x"]) for record in load(path)] == [*range(300), -1] and validate_dataset(path).ok
    uploads = [seen for seen in s3.proxy.seen if seen.method == "PUT" and seen.path.endswith("00000-of-00002")]
    assert path != first.path and "x-amz-copy-source" in uploads[-1].headers


def test_a_series_of_changes_moves_no_record(flink, project, incremental):
    history = History(project, "parquet", "flink")
    history.check(project.build(**history.save()))
    for changes in (("edit",), ("export_anew", "insert", "add_column"), ("copy",)):
        for change in changes:
            getattr(history, change)()
        config = history.save(stratify_by="n" if "copy" in changes else None)
        shutil.copytree(project.output, full := project.folder / changes[0])
        rebuilt = project.build(**config, flags=[KEEP_WORKERS, *flink.flags()])
        assert history.check(rebuilt) == history.placed(project.build(**config, output=full, full=True))


def once_at(proxy, method, name, action):
    """Runs the action before the first such request is passed on."""
    first = threading.Lock()

    def hook(asked, path):
        if asked == method and name in path and first.acquire(blocking=False):
            action(path)

    proxy.fault = hook


def test_a_failed_validation_exits_1_and_publishes_nothing(flink, s3, project):
    project.jsonl({"x": number} for number in range(300))

    def flip_a_bit(path):
        content = bytearray(storage.read(f"s3:/{path}"))
        content[20] ^= 1
        storage.write(f"s3:/{path}", bytes(content))

    once_at(s3.proxy, "HEAD", "set-train.tfrecord-00000-of-00001", flip_a_bit)
    finished = shardwright("build", project.config(output=f"{s3.url}/out"), KEEP_WORKERS, *flink.flags(), timeout=600)
    assert finished.returncode == 1 and "record 0 (byte 0): the record's bytes do not match" in finished.stderr
    assert "Traceback" not in finished.stderr and "Nothing was published" in finished.stderr
    assert not storage.is_folder(s3.url) and flink.last_job()["state"] == "FAILED"


def killing_config(project, output):
    project.write("own.py", KILLS_ITS_WORKER_ONCE)
    for part in range(4):
        project.jsonl(({"x": 100 * part + row} for row in range(100)), f"in/{part}.jsonl")
    return project.config(path="in", preprocess="own:keep", shuffle=True, num_shards=4, output=output)


def assert_whole(project, output):
    assert project.path("killed").exists() and validate_dataset(output).ok
    assert sorted(int(record["x"]) for record in load(output)) == list(range(400))
    assert len(storage.list_names(output)) == 2  # one version, and LATEST


def test_a_killed_worker_and_a_killed_task_manager_are_retried(flink, s3, project):
    config, first = killing_config(project, f"{s3.url}/out"), flink.task_manager
    once_at(s3.proxy, "PUT", ".tfrecord-00002-of-00004", lambda _: (first.close(), flink.start_task_manager()))
    path, warnings = on_flink(flink, config)
    assert_whole(project, f"{s3.url}/out")
    job = flink.last_job()
    failures = flink.get(f"jobs/{job['jid']}/exceptions")["exceptionHistory"]["entries"]
    assert len(failures) >= 2 and flink.task_manager is not first and warnings == ""
    assert shard_bytes(path) == shard_bytes(build(killing_config(project, "again")).path)


def test_a_cluster_that_retries_nothing_is_given_the_job_again(project, tmp_path_factory):
    with FlinkCluster() as flink:
        flink.start(tmp_path_factory.mktemp("flink"), ENOUGH_BUFFERS)
        _, warnings = on_flink(flink, killing_config(project, "out"))
    assert "Starting again" in warnings
    assert_whole(project, str(project.output))


def test_a_cluster_with_the_default_buffers_gives_the_same_bytes_and_the_setting_is_named(tmp_path, caplog):
    with FlinkCluster() as flink:
        flags = [KEEP_WORKERS, *flink.start(tmp_path).flags()]
        assert shard_hashes("shapes", tmp_path, flags) == pinned_hashes("shapes")
    assert all(f"{key}: {value}" in caplog.text for key, value in ENOUGH_BUFFERS.items())


def test_write_dataset_in_the_users_own_pipeline(flink, project):
    def assemble(pipeline, output):
        numbers = pipeline | beam.Create(range(8)) | beam.FlatMap(lambda part: range(100 * part, 100 * part + 100))
        records = numbers | beam.Map(lambda number: {"x": number % 300})
        return records | WriteDataset(output, {"x": "uint8"}, name="set", num_shards=3, max_rejects="20%")

    pipeline = beam.Pipeline(options=PipelineOptions([KEEP_WORKERS, *flink.flags()]))
    assemble(pipeline, project.output)
    (job := pipeline.run()).wait_until_finish()
    counters = job.metrics().query(MetricsFilter().with_namespace("shardwright"))["counters"]
    counts = {counter.key.metric.name: counter.result for counter in counters}
    assert (counts["records_read"], counts["records_rejected"], counts["records_written"]) == (800, 88, 712)
    (local,), _ = run_locally(lambda pipeline: assemble(pipeline, project.folder / "here"))
    assert shard_bytes(validate_dataset(project.output).path) == shard_bytes(local.path)


def test_other_tools_files_are_validated_on_the_cluster(flink, s3, project):
    for number in range(6):
        write_records(project.path(f"files/{number}.tfrecord"), [{"x": 1}] * 50 + [{"x": 0.5}] * (number == 4))
    s3.upload(project.folder)
    flags = [f"--temp_location={s3.url}/temp", KEEP_WORKERS, *flink.flags()]
    finished = shardwright("validate", f"{s3.url}/files", "--json", *flags, timeout=600)
    verdict = json.loads(finished.stdout)
    assert (finished.returncode, verdict["records"]) == (1, 301), finished.stderr
    assert [(one["file"], one["record"]) for one in verdict["problems"]] == [("4.tfrecord", 50)]
    assert_both_slots_worked(flink, "Call")
    assert not storage.list_names(f"{s3.url}/temp")
