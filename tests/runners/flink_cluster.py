"""A Flink session cluster of two slots, whose Python workers are processes of their own."""

import contextlib
import json
import shlex
import sys
import zipfile
from pathlib import Path

from servers import INSTALLED, Server, fetch, free_port

# The job server uploads its class path with each job, but for folders of this name. The cluster has the jars already.
_NOT_UPLOADED = "gradle/wrapper"
_JARS = INSTALLED / "flink" / _NOT_UPLOADED
_OPENED = [f"java.base/{name}" for name in ("java.lang", "java.net", "java.io", "java.nio", "sun.nio.ch", "java.util")]
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

ENOUGH_BUFFERS = {"taskmanager.network.sort-shuffle.min-buffers": 64}

# Flink's start scripts work these out from a total. The network's share is what its default total gives.
_MEMORY = {
    "task.heap.size": "700m",
    "task.off-heap.size": "128m",
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "managed.size": "256m",
    "network.min": "128m",
    "network.max": "128m",
    "jvm-metaspace.size": "256m",
    "jvm-overhead.min": "192m",
    "jvm-overhead.max": "192m",
}


class FlinkCluster(contextlib.ExitStack):
    def start(self, folder, config=None):
        jars = sorted(_JARS.glob("*.jar"))
        assert jars, "Flink is not installed: run `make test-runners`"
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        self._write_config(config or {})
        self._write_job_server_jar(jars)
        self._serve("jobmanager", self._java("entrypoint.StandaloneSessionClusterEntrypoint"))
        worker = shlex.join([sys.executable, str(Path(__file__).with_name("flink_worker.py"))])
        (folder / "worker").write_text(f'#!/bin/sh\nexec {worker} "$@" >> workers.log 2>&1\n')
        (folder / "worker").chmod(0o755)
        self.start_task_manager()
        return self

    def start_task_manager(self):
        self.task_manager = self._serve("taskmanager", self._java("taskexecutor.TaskManagerRunner"))
        self.task_manager.wait_until(lambda: self.get("overview")["slots-total"] == 2)

    def flags(self):
        """Not LOOPBACK or EXTERNAL workers: Beam's pool for those listens on every interface."""
        return [
            "--runner=FlinkRunner",
            f"--flink_master={self.url}",
            "--flink_version=1.20",
            f"--flink_job_server_jar={self.folder / _NOT_UPLOADED / 'job-server.jar'}",
            *(f"--job_server_jvm_properties={option}" for option in _QUICK_START),
            "--parallelism=2",
            "--sdk_worker_parallelism=2",
            "--environment_type=PROCESS",
            f"--environment_options=process_command={self.folder / 'worker'}",
        ]

    def get(self, path):
        return json.loads(fetch(f"{self.url}/{path}"))

    def last_job(self):
        newest = max(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])
        return self.get(f"jobs/{newest['jid']}")

    def _serve(self, name, command):
        server = Server(command, self.folder / f"{name}.log")
        self.callback(server.close)
        return server

    def _java(self, main):
        opened = [f"--add-opens={name}=ALL-UNNAMED" for name in _OPENED]
        options = [*_QUICK_START, *opened, "-Xmx1g", f"-Djava.io.tmpdir={self.folder}", "-cp", f"{_JARS}/*"]
        return ["java", *options, f"org.apache.flink.runtime.{main}", "--configDir", self.folder]

    def _write_config(self, further):
        hosts = ("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address")
        config = {
            **dict.fromkeys((*hosts, "taskmanager.host", "taskmanager.bind-host"), "127.0.0.1"),
            "rest.port": self.url.rpartition(":")[2],
            "jobmanager.rpc.port": free_port(),
            "taskmanager.numberOfTaskSlots": 2,
            "taskmanager.cpu.cores": 2,
            "heartbeat.interval": 1000,  # so that a dead task manager is noticed in seconds
            **{f"taskmanager.memory.{name}": size for name, size in _MEMORY.items()},
            **further,
        }
        (self.folder / "config.yaml").write_text("".join(f"{key}: {value}\n" for key, value in config.items()))

    def _write_job_server_jar(self, jars):
        """Beam's published job server is these classes in one jar. This one points to them."""
        fields = {
            "Manifest-Version": "1.0",
            "Main-Class": "org.apache.beam.runners.flink.FlinkJobServerDriver",
            "Add-Opens": " ".join(_OPENED),
            "Class-Path": " ".join(jar.as_uri() for jar in jars),
        }
        lines = [f"{key}: {value}" for key, value in fields.items()]
        folded = ["\n ".join(line[at : at + 70] for at in range(0, len(line), 70)) for line in lines]
        (self.folder / _NOT_UPLOADED).mkdir(parents=True)
        with zipfile.ZipFile(self.folder / _NOT_UPLOADED / "job-server.jar", "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", "\n".join(folded) + "\n")
