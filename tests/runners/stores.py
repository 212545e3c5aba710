"""MinIO and the GCS emulator, each behind a proxy that counts requests and can make them fail."""

import http.client
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from servers import INSTALLED, Server, fetch, free_port, is_listening

BUCKET = "bucket"


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    answer_bytes: int


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` gives None, a status, a body, "cut" (half the answer) or "lost" (done, but unanswered)."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.target_port, self.url = target_port, f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.seen, self.fault = [], lambda method, path: None

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a client may leave at any time
            super().handle_error(request, client_address)


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        if isinstance(fault, int | bytes):
            status, content = (fault, b"") if isinstance(fault, int) else (200, fault)
            headers = {"Content-Length": str(len(content))}
        else:
            status, headers, content = self.ask(body)
        self.server.seen.append(Seen(self.command, self.path, dict(self.headers), len(content)))
        self.close_connection = fault in ("cut", "lost")
        if fault == "lost" or (fault == "cut" and not content):
            return
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def ask(self, body):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.target_port)
        try:
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            content, dropped = answer.read(), ("transfer-encoding", "connection", "content-length")
            headers = {name: value for name, value in answer.getheaders() if name.lower() not in dropped}
            length = answer.getheader("Content-Length", "0") if self.command == "HEAD" else str(len(content))
            return answer.status, headers | {"Content-Length": length}, content
        finally:
            upstream.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


class Store(NamedTuple):
    scheme: str
    proxy: Proxy
    environment: dict


def start_minio(stack, folder):
    port, program = free_port(), INSTALLED / "minio" / "bin" / "minio"
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    environment = {"MINIO_ROOT_USER": "test", "MINIO_ROOT_PASSWORD": "testtest", **quiet}
    (folder / "data" / BUCKET).mkdir(parents=True)
    server = Server([program, "server", "--address", f"127.0.0.1:{port}", "data"], folder / "minio.log", environment)
    stack.callback(server.close)
    server.wait_until(lambda: fetch(f"http://127.0.0.1:{port}/minio/health/cluster") is not None)
    proxy = _proxy(stack, port)
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "testtest", "AWS_DEFAULT_REGION": "us-east-1"}
    return Store("s3", proxy, {"AWS_ENDPOINT_URL": proxy.url, **keys})


def start_gcs(stack, folder):
    port = free_port()
    flags = ["--host", "127.0.0.1", "--port", port, "--in-memory", "--default-bucket", BUCKET]
    server = Server([sys.executable, "-m", "gcp_storage_emulator", "start", *flags], folder / "gcs.log")
    stack.callback(server.close)
    server.wait_until(lambda: is_listening(port))
    proxy = _proxy(stack, port)
    return Store("gs", proxy, {"STORAGE_EMULATOR_HOST": proxy.url})


def _proxy(stack, port):
    proxy = stack.enter_context(Proxy(port))
    stack.callback(proxy.shutdown)
    return proxy
