"""A Hub that fails, on loopback. Only a 404 means that a file is absent."""

import collections
import hashlib
import http.server
import json
import os
import threading

import pytest
import resources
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
        server.seen.add((self.path, self.headers["Authorization"]))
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
        server.files, server.seen = dict(FILES), set()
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


def test_the_usual_arguments(hub, tmp_path):
    def load(**options):
        return hub.load(LOAD.replace('"owner/model"', f'"owner/model", **{options!r}'))

    options = {"subfolder": "text", "revision": "v2", "cache_dir": str(tmp_path / "mine")}
    assert "local_files_only is set" in load(**options, local_files_only=True) and not hub.seen
    assert load(**options, token="hf_secret") == EOS
    assert {(path.rpartition("/")[0], token) for path, token in hub.seen} == {
        ("/owner/model/resolve/v2/text", "Bearer hf_secret")
    }
    assert list(tmp_path.rglob("tokenizer.json")) == list((tmp_path / "mine").rglob("text/tokenizer.json"))
    hub.seen.clear()
    assert load(**options, local_files_only=True) == EOS and not hub.seen
    with pytest.raises(AssertionError, match="has white space") as error:
        load(token="hf_secret\r")
    assert "hf_secret" not in str(error.value)


def test_fetch_prepares_an_image(hub, tmp_path):
    hub.files = {"tokenizer.json": resources.model_file("smollm2").read_bytes(), "chat_template.jinja": b"{{ 1 }}"}
    image = tmp_path / "image"
    fetch = f"from fastbpe.cli import main; main(['fetch', 'owner/model', 'gpt2', '--dir', {str(image)!r}])"
    assert hub.load(fetch).split()[0] == str(image / "models" / "owner--model")
    assert all(path.stat().st_mode & 0o004 for path in image.rglob("*"))
    if os.geteuid() == 0:  # the image was built by one user, and another runs it
        for path in [image, *image.rglob("*")]:
            os.chown(path, 1234, 1234)
    code = """
        import sys
        import fastbpe
        from fastbpe import _core

        _core.compile_vocabulary = _core.json_outline = None
        enc = fastbpe.from_pretrained("owner/model")
        print(enc.encode("Hi"), enc.chat().render([{}]), fastbpe.get_encoding("gpt2").encode("Hi"))
        assert "huggingface_hub" not in sys.modules
        """
    nowhere = {"XDG_CACHE_HOME": os.devnull, "HF_HOME": os.devnull, "FASTBPE_OFFLINE": "1"}
    assert run_python(code, FASTBPE_DIR=str(image), **nowhere) == "[26843] 1 [17250]"

    hub.files = dict(FILES)
    hub.load(fetch.replace("'gpt2'", "'--subfolder', 'other'"))
    assert sorted(path.name for path in (image / "models").iterdir()) == ["owner--model", "owner--model--other"]
