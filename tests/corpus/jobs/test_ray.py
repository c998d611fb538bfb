"""Jobs on a real Ray, which is kept to this machine."""

import re
import sys

import pytest
import resources
from chat_files import model, records, write_lines
from corpus_files import expected, jsonl, mixed_corpus, snapshot
from support import run_command, run_python

from fastbpe.corpus import mix, tokenize

pytestmark = pytest.mark.usefixtures("private_ray")
OPTIONS = {"shard_size": 20_000, "on_error": "skip"}
START = """
import ray
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, log_to_driver=False)
assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
"""


def run_with_ray(code):
    return run_python(START + code, "-W", "ignore")


def test_the_command_starts_a_ray_of_its_own(tmp_path):
    mixed_corpus(tmp_path / "data", 900)
    tokenize(tmp_path / "data", tmp_path / "local", single=True, **OPTIONS)
    flags = ["--shard-size", "20k", "--on-error", "skip", "--single", "-q", "--threads", "999"]
    assert "900 documents" in run_command("tokenize", "data", "-o", "ray", "--ray", *flags)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")


def test_conversations(tmp_path):
    model()[0].save_pretrained("model")
    write_lines(tmp_path / "a.jsonl", records(300))
    arguments = ["tokenize", "a.jsonl", "-e", "model", "--chat", "--shard-size", "4k", "-q"]
    assert "300 documents" in run_command(*arguments, "-o", "ray", "--ray")
    run_command(*arguments, "-o", "local")
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")


@pytest.mark.slow
def test_a_killed_worker_a_bad_record_and_an_address(tmp_path):
    mixed_corpus(tmp_path / "data", 6000)
    tokenize(tmp_path / "data", tmp_path / "local", **OPTIONS)
    printed = run_with_ray(f"""
import fnmatch, glob, subprocess, sys, threading, time
import psutil  # Ray brings it
from fastbpe.corpus import mix, tokenize

def kill_a_worker_in_the_middle_of_a_shard():
    while True:
        for worker in psutil.Process().children(recursive=True):
            try:
                paths = [file.path for file in worker.open_files()]
                if glob.glob("killed/shard*") and fnmatch.filter(paths, "*.ids.*.tmp"):
                    worker.kill()
                    return print("killed", worker.pid)
            except psutil.Error:
                pass
        time.sleep(0.001)

threading.Thread(target=kill_a_worker_in_the_middle_of_a_shard, daemon=True).start()
tokenize("data", "killed", ray=True, **{OPTIONS})
mix("local", "mixed on ray", holdout=0.1, shard_size=100_000, ray=True)
assert ray.is_initialized()
command = [sys.executable, "-m", "fastbpe", "tokenize", "data", "-o", "joined", "--shard-size", "20k"]
command += ["--ray", ray.get_runtime_context().gcs_address]
print(subprocess.run(command, capture_output=True, text=True).stderr)
subprocess.run([*command, "--on-error", "skip"], check=True)
""")
    assert re.search(r"(?m)^killed \d+", printed)
    assert re.search(r"(?m)^fastbpe: \S+a\.jsonl, line \d+: not valid JSON", printed) and "Traceback" not in printed
    assert snapshot(tmp_path / "killed") == snapshot(tmp_path / "joined") == snapshot(tmp_path / "local")
    mix("local", "mixed", holdout=0.1, shard_size=100_000)
    assert snapshot(tmp_path / "mixed on ray") == snapshot(tmp_path / "mixed")


@pytest.mark.slow
def test_the_manuals_ray_data_example(tmp_path):
    import pyarrow.parquet as pq

    texts = ["Hello, world.", "naïve 中文"]
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.jsonl").write_bytes(jsonl(texts))
    (example,) = re.findall(r"(?ms)^```python ray\n(.*?)^```", (resources.ROOT / "docs" / "corpus.md").read_text())
    run_with_ray(example)
    assert pq.read_table(tmp_path / "encoded")["ids"].to_pylist() == expected(texts, "o200k_base")


def test_without_ray(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match="pip install ray"):
        tokenize(tmp_path, tmp_path / "out", ray=True)
