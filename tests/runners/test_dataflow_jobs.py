"""A job that is lost sight of, or cancelled. Beam's own client talks to a stand-in for the service, on loopback."""

import _thread
import json
import socket
import threading
import time
import types
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import repeat

import pytest
from apache_beam.runners.dataflow import dataflow_runner

from shardwright.builder.outcome import BuildResult, Outcome, to_json
from shardwright.inspection.history.prune import prune
from shardwright.pipeline import build, jobs
from shardwright.records import ShardwrightError, staging, storage
from shardwright.records.staging import Staging
from shardwright.records.versions import new_version

JOB_ID = "2030-01-01_00_00_00-123"


class Service(HTTPServer):
    """`polls` gives the answer to each poll: a state, or a status. `worker` is the job's part in the output."""

    def __init__(self, project, output):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project, self.output, self.version = project, output, new_version(None)
        self.is_cancelled = False

    def build(self, polls):
        self.polls, folder = polls, self.project.folder
        flags = ["--runner=DataflowRunner", "--project=project", "--region=region", "--no_auth"]
        flags += [f"--dataflow_endpoint=http://localhost:{self.server_port}", f"--temp_location={folder}/temp"]
        return build(self.project.config(output=self.output), [*flags, f"--staging_location={folder}/staging"])

    def start_job(self):
        (token,) = storage.list_names(f"{self.output}/.staging")
        self.worker = Staging(self.output, token, f"{self.project.folder}/temp", is_local=False)
        self.worker.begin(self.version, None)
        self.write_shard("first")

    def write_shard(self, name):
        """As another process would, to which this one's closed folders mean nothing."""
        storage.files._closed.clear()
        storage.write(f"{self.output}/{self.version}/{name}", b"records")

    @property
    def shards(self):
        return storage.list_names(f"{self.output}/{self.version}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.start_job()
        self.answer("RUNNING")

    def do_PUT(self):
        self.server.is_cancelled = True
        self.answer("CANCELLING")

    def do_GET(self):
        self.answer("RUNNING" if "/messages" in self.path else next(self.server.polls))

    def answer(self, state):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"id": JOB_ID, "currentState": f"JOB_STATE_{state}"}).encode()
        self.send_response(state if isinstance(state, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def service(project, s3, monkeypatch):
    look_up = socket.getaddrinfo

    def only_loopback(host, *others, **options):
        assert host in ("localhost", "127.0.0.1"), host
        return look_up("127.0.0.1", *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0)
    monkeypatch.setattr(dataflow_runner, "time", types.SimpleNamespace(time=time.time, sleep=lambda _: None))
    with Service(project, f"{s3.url}/out") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def later(monkeypatch, hours):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + hours * 3600)


def test_refused_polls_are_waited_out(service):
    def polls():
        for _ in range(3):
            yield from ["RUNNING", *[429] * (jobs.LOST_POLLS - 2)]
        assert service.shards == ["first"]
        outcome = Outcome(result=BuildResult(version=service.version))
        storage.write(service.worker.note_path(""), to_json(outcome).encode())
        yield from repeat("DONE")

    assert service.build(polls()).version == service.version


def test_nothing_is_cleared_from_under_a_job_that_is_out_of_sight(service):
    with pytest.raises(ShardwrightError, match=f"(?s){JOB_ID} was lost.*may still be running"):
        service.build(repeat(403))
    staging.sweep(service.output)
    assert service.shards == ["first"] and not service.worker.is_called_off(service.version)


def test_a_job_that_is_cancelled_from_the_console_is_cleared_once_it_has_stopped(service):
    def polls():
        yield from ["RUNNING", *["CANCELLING"] * 120]
        service.write_shard("late")
        yield from repeat("CANCELLED")

    with pytest.raises(ShardwrightError, match=f"{JOB_ID} ended as CANCELLED"):
        service.build(polls())
    assert service.shards == []


def test_what_a_job_writes_after_ctrl_c_is_swept(service, monkeypatch):
    def polls():
        yield "RUNNING"
        _thread.interrupt_main()
        yield from repeat("RUNNING")

    with pytest.raises(KeyboardInterrupt):
        service.build(polls())
    assert service.is_cancelled and service.worker.is_called_off(service.version) and service.shards == []
    for name in ("late", "later"):
        service.write_shard(name)
        staging.sweep(service.output)
        assert service.shards == []
    later(monkeypatch, 2)
    staging.sweep(service.output)
    assert storage.list_names(service.output) == []


@pytest.mark.parametrize("has_failed", [False, True])
def test_the_shards_of_a_templates_run_that_was_cancelled_or_failed_are_pruned(service, monkeypatch, has_failed):
    service.project.jsonl([{"x": 1}])
    published = build(service.project.config(output=service.output))
    run = Staging(service.output, "0" * 16, f"{service.project.folder}/temp", is_local=False, is_awaited=False)
    run.begin(service.version, None)
    storage.write(f"{run.scratch(service.version)}/run", b"")
    if has_failed:
        storage.write(run.note_path(service.version), b"{}")
        run.clear_version(service.version)
    prune(service.output, 1, None, is_dry_run=False)
    service.write_shard("late")
    later(monkeypatch, 2 if has_failed else 25)
    prune(service.output, 1, None, is_dry_run=False)
    assert storage.list_names(service.output) == [published.version, "LATEST"] and not storage.is_folder(run.work)
