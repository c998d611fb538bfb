"""S3 servers on loopback, behind a proxy that can make them fail."""

import contextlib
import hashlib
import http.client
import http.server
import os
import random
import secrets
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import boto3
import resources

KEYS = {"AWS_ACCESS_KEY_ID": "key-for-tests", "AWS_SECRET_ACCESS_KEY": "secret-for-tests"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _server(command, port, **variables):
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while True:
                assert process.poll() is None
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def moto():
    port = free_port()
    return _server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port)


def minio(folder):
    port, (user, password) = free_port(), KEYS.values()
    command = [resources.DATA / "minio/bin/minio", "server", folder, "--address", f"127.0.0.1:{port}"]
    settings = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CONFIG_DIR": str(folder), "HOME": str(folder)}
    return _server(command, port, MINIO_ROOT_USER=user, MINIO_ROOT_PASSWORD=password, **settings)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, headers=(), body=b"", cut=False):
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | {k.lower(): v for k, v in dict(headers).items()}).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # clients are killed
            super().handle_error(*arguments)


class _Forward(Handler):
    def forward(self):
        proxy, size = self.server, int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        proxy.requests.append((self.command, self.path, self.headers.get("Range")))
        fault = proxy.hook(self)
        if isinstance(fault, tuple):
            return self.answer(fault[0], *fault[2:], body=fault[1])
        if fault != "drop":
            # moto checks a condition and writes in two steps.
            is_conditional = self.command == "PUT" and ("If-Match" in self.headers or "If-None-Match" in self.headers)
            with (
                proxy.one_at_a_time if is_conditional else contextlib.nullcontext(),
                contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.port)) as upstream,
            ):
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                content = response.read()
        if fault in ("drop", "lose the answer"):
            self.close_connection = True
        else:
            self.answer(response.status, response.getheaders(), content, cut=fault == "cut")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class Bucket(Server):
    """A new bucket. `hook` sees each request that comes through `url`, and may return a fault.

    A fault is a word, or an answer: its status, its body and perhaps its headers.
    """

    def __init__(self, port):
        super().__init__(_Forward)
        self.port, self.name, self.requests = port, f"b{secrets.token_hex(6)}", []
        self.hook, self.one_at_a_time = lambda request: None, threading.Lock()
        direct = {name.lower(): value for name, value in KEYS.items()} | {"endpoint_url": f"http://127.0.0.1:{port}"}
        self.client = boto3.client("s3", region_name="us-east-1", **direct)
        self.client.create_bucket(Bucket=self.name)
        self.variables = KEYS | {"AWS_ENDPOINT_URL": self.url, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
        self.variables["AWS_EC2_METADATA_DISABLED"] = "true"

    def __exit__(self, *error):
        self.client.close()
        super().__exit__()

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def fail_at_random(self, share, seed=0):
        """Returns the list that the faults are added to."""
        rng, faults = random.Random(seed), []
        kinds = [(503, b"<Error><Code>SlowDown</Code></Error>"), (429, b""), "drop", "cut", "lose the answer"]

        def hook(request):
            if rng.random() < share:
                faults.append(fault := rng.choice(kinds))
                return fault

        self.hook = hook
        return faults

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def upload(self, folder, prefix):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda path: self.put(f"{prefix}/{path.name}", path.read_bytes()), folder.iterdir()))

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=f"{prefix}/")
        return [entry["Key"].removeprefix(f"{prefix}/") for page in pages for entry in page.get("Contents", [])]

    def snapshot(self, prefix):
        return {key: hashlib.sha256(self.get(f"{prefix}/{key}")).hexdigest() for key in self.keys(prefix)}
