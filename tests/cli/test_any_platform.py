"""The commands and corpus jobs, by means that Windows has too. `make test-windows` runs this under Wine."""

import contextlib
import gzip
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from corpus_files import documents, expected, jsonl, mixed_corpus, read_back, snapshot

import fastbpe
from fastbpe._util import storage
from fastbpe.corpus import read_documents, tokenize

COMMAND = [sys.executable, "-m", "fastbpe"]
JOB = ["tokenize", "data", "--shard-size", "5k", "--on-error", "skip", "-q", "-o"]


pytestmark = pytest.mark.usefixtures("here")


def run(*arguments, stdin=b""):
    done = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_bytes_and_characters_pass_unchanged():
    data = "a\r\nb\n\x1a中 🦊".encode()
    assert run("decode", stdin=run("encode", stdin=data)) == data
    assert json.loads(run("encode", "中 🦊", "--json")) == expected(["中 🦊"], after=[])[0]
    Path("中.txt").write_bytes(data)
    assert "中.txt" in run("count", "*.txt").decode()
    run("train", "中.txt", "--vocab-size", "257", "--min-count", "1", "-o", "t.json", "-q")
    assert "中" in run("show", "中", "-e", "o200k_base").decode() and fastbpe.from_file("t.json").n_vocab == 257


def test_globs_and_folders_have_one_order():
    for name in ("a/b/1.txt", "a/b.txt", "a/b0.txt", "a/c/2.txt.gz"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(name.encode()))
    assert list(read_documents(os.path.join("a", "**", "*.txt"))) == ["a/b/1.txt", "a/b.txt", "a/b0.txt"]
    for pattern in ("b", "a/b", os.path.join("a", "b"), os.path.abspath("a/b")):
        assert list(read_documents(os.path.abspath("a"), exclude=pattern)) == ["a/b.txt", "a/b0.txt", "a/c/2.txt.gz"]


def test_a_killed_job_resumes_and_is_mixed():
    texts = mixed_corpus(Path("data"), 1500)
    run(*JOB, "whole")
    with subprocess.Popen([*COMMAND, *JOB, "out"], stdin=subprocess.PIPE) as process:
        while len(list(Path("out").glob("*.ids.npy"))) < 3:
            assert process.poll() is None
            time.sleep(0.002)
        with pytest.raises(ValueError, match="Another job is writing"):
            tokenize("data", "out", shard_size=5000, on_error="skip")
        process.kill()
    assert not Path("out/manifest.json").exists()
    run(*JOB, "out")
    assert snapshot(Path("out")) == snapshot(Path("whole")) and read_back(Path("out")) == expected(texts)
    run("mix", "ou?", "-o", "mixed", "--holdout", "0.1", "--format", "megatron", "--single", "-q")
    parts = [fastbpe.open_corpus(f"mixed/{part}") for part in ("train", "validation")]
    assert sorted(ids.tolist() for part in parts for ids in part) == sorted(expected(texts))
    assert b"verified" in run("verify", "mixed/train") and b".jsonl" in run("peek", "mixed/train")


def test_ranks_at_once():
    Path("data").mkdir()
    Path("data/a.jsonl").write_bytes(jsonl(texts := documents(400)))
    with contextlib.ExitStack() as stack:
        commands = ([*COMMAND, *JOB, "out", "--rank", str(rank), "--world-size", "3"] for rank in range(3))
        ranks = [stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE)) for command in commands]
    assert [rank.returncode for rank in ranks] == [0] * 3
    assert read_back(Path("out")) == expected(texts) and not Path("out/.unfinished").exists()


def test_a_file_that_is_briefly_open_is_replaced():
    Path("a").write_bytes(b"old")
    with open("a", "rb") as file:
        (timer := threading.Timer(0.2, file.close)).start()
        storage.write_atomically("a", b"new\r\n\x1a")
        timer.join()
    assert Path("a").read_bytes() == b"new\r\n\x1a"
