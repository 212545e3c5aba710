"""Starts and stops real servers on loopback."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

INSTALLED = Path(__file__).parent.parent.parent / "build" / "services"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as response:
        return response.read()


def is_listening(port):
    with socket.create_connection(("127.0.0.1", port), timeout=1):
        return True


class Server:
    """A process, in a group of its own so that what it starts ends with it."""

    def __init__(self, command, log, environment=None):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=os.environ | (environment or {}),
                start_new_session=True,
            )

    def wait_until(self, is_ready, seconds=180):
        """A server that does not start fails the tests that need it."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if is_ready():
                    return self
            except OSError:
                pass
            time.sleep(0.2)
        raise RuntimeError(f"{self.log.stem} did not start:\n{self.log.read_text(errors='replace')[-3000:]}")

    def close(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
