"""LiteLLM's proxy under `fastbpe run`, and a frozen application. `make test-apps` runs this."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import requests
import resources

BIN = Path(sys.executable).parent
MODELS = ["gpt-4o", "gpt-4"]


@contextlib.contextmanager
def proxy(folder, *prefix):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = {"api_key": "none", "api_base": "http://127.0.0.1:9", "mock_response": "Hello."}
    models = [{"model_name": name, "litellm_params": {"model": f"openai/{name}", **settings}} for name in MODELS]
    (folder / "config.yaml").write_text(json.dumps({"model_list": models, "litellm_settings": {"telemetry": False}}))
    variables = os.environ | {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MASTER_KEY": "sk-for-this-test-only-0123456789",
        "HF_HUB_OFFLINE": "1",
    }
    command = [*prefix, BIN / "litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as process,
        requests.Session() as session,
    ):
        session.headers["Authorization"] = f"Bearer {variables['LITELLM_MASTER_KEY']}"
        try:
            while True:
                assert process.poll() is None, (folder / "log").read_text()[-3000:]
                with contextlib.suppress(requests.ConnectionError):
                    session.get(f"http://127.0.0.1:{port}/health/liveliness", timeout=60)
                    break
                time.sleep(0.2)
            yield (
                lambda path, **body: session.post(f"http://127.0.0.1:{port}{path}", json=body, timeout=60).json(),
                process.pid,
            )
        finally:
            process.terminate()


def test_litellms_proxy_counts_through_fastbpe(tmp_path):
    texts, counts = resources.real_texts()[::100], []
    for prefix in ([], [BIN / "fastbpe", "run"]):
        with proxy(tmp_path, *prefix) as (post, pid):
            bodies = [
                {"model": name, "messages": [{"role": "user", "content": text}]} for name in MODELS for text in texts
            ]
            counts.append([post("/utils/token_counter", **body)["total_tokens"] for body in bodies])
            libraries = Path(f"/proc/{pid}/maps").read_text()
        assert ("fastbpe/_core" in libraries, "/_tiktoken" in libraries) == (bool(prefix), not prefix)
    assert counts[0] == counts[1] and min(counts[0]) > 0


def test_a_frozen_application_needs_no_option_and_no_network(tmp_path):
    (tmp_path / "app.py").write_text("""
import gzip, pathlib, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit("It went online."))
import fastbpe
enc = fastbpe.get_encoding("gpt2")
enc.save("saved.json")
pathlib.Path("a.txt.gz").write_bytes(gzip.compress(b"hello world"))
fastbpe.corpus.tokenize("a.txt.gz", "tokens", fastbpe.from_file("saved.json"), progress=True)
own = fastbpe.Encoding("own", pat_str=r"\\w+|.", mergeable_ranks=enc._mergeable_ranks, special_tokens={})
print(enc.encode("hello world"), fastbpe.open_corpus("tokens")[0].tolist(), own.encode("hello"))
""")
    subprocess.run([BIN / "pyinstaller", "app.py"], cwd=tmp_path, check=True, capture_output=True)
    (empty := tmp_path / "empty").mkdir()
    done = subprocess.run(
        [tmp_path / "dist/app/app"], cwd=empty, env={"HOME": str(empty)}, capture_output=True, text=True
    )
    assert done.stdout == "[31373, 995] [31373, 995, 50256] [31373]\n", done.stderr
