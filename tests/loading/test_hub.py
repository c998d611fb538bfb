"""A Hub that fails, on loopback. Only a 404 means that a file is absent."""

import collections
import hashlib
import http.server
import json
import threading

import pytest
from random_folders import MODELS
from support import run_python

FILES = {
    "tokenizer.json": (MODELS / "byte_level.json").read_bytes(),
    "tokenizer_config.json": b'{"eos_token": "<x>"}',
}
LOAD = """
    import time
    import fastbpe

    time.sleep = lambda seconds: None  # between retries
    try:
        print(fastbpe.from_pretrained("owner/model").eos_token_id)
    except OSError as error:
        print(type(error).__name__, error)
    """
EOS = "304"


class Hub(http.server.BaseHTTPRequestHandler):
    def answer(self):
        name, server = self.path.rpartition("/")[2], self.server
        server.requests[name] += 1
        fault = server.faults.get(name) if server.requests[name] <= server.failures else None
        if fault == "drop" or (fault == "drop the download" and self.command == "GET"):
            return
        data = server.files.get("listing" if "/api/" in self.path else name, b"")
        self.send_response(fault if isinstance(fault, int) else 200 if data else 404)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", json.dumps(hashlib.sha1(data).hexdigest()))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data * (self.command == "GET"))

    do_GET = do_HEAD = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, online):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.faults, server.failures = collections.Counter(), {}, 10**6
        server.files = dict(FILES)
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        server.load = lambda code=LOAD: run_python(code, "-W", "ignore", **variables, NO_PROXY="127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_404_without_the_hubs_error_code_means_absent(hub):
    assert hub.load() == EOS and hub.requests["special_tokens_map.json"] == 1


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("tokenizer_config.json", 503),
        ("tokenizer_config.json", "drop"),
        ("special_tokens_map.json", 429),
        ("added_tokens.json", 500),
        ("tokenizer.json", 429),
        ("tokenizer.json", "drop the download"),
    ],
)
def test_a_failure_is_retried_and_then_reported(hub, name, fault):
    hub.faults[name] = fault
    message = hub.load()
    assert message.startswith(f"OSError Could not fetch {name}") and "log in" not in message
    assert (str(fault) if isinstance(fault, int) else "disconnected") in message and hub.requests[name] > 2


def test_a_failure_that_passes(hub):
    hub.faults["tokenizer_config.json"], hub.failures = 503, 2
    assert hub.load() == EOS


def test_a_gated_model_asks_for_a_login(hub):
    hub.faults["tokenizer.json"] = 401
    assert "log in" in hub.load()


def test_chat_templates_are_fetched_and_stay_in_the_cache(hub):
    listing = [{"type": "file", "path": "additional_chat_templates/rag.jinja", "oid": "1", "size": 7}]
    hub.files |= {"chat_template.jinja": b"{{ 1 }}", "rag.jinja": b"{{ 2 }}", "listing": json.dumps(listing).encode()}
    hub.files["generation_config.json"] = b'{"eos_token_id": 7}'
    code = """
        import fastbpe
        enc = fastbpe.from_pretrained("owner/model")
        print(*(enc.chat(name).render([{}]) for name in (None, "rag")), *enc.chat().stop_token_ids)
        """
    assert hub.load(code) == f"1 2 7 {EOS}"
    hub.files.clear()
    assert (
        hub.load(code.replace("import fastbpe", "import os, fastbpe; os.environ['FASTBPE_OFFLINE'] = '1'"))[:3] == "1 2"
    )
