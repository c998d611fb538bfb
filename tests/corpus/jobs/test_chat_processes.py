"""A job on conversations gives the same shards on threads, processes and ranks, and after kills."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from chat_files import contents, encoded, model, records, write_lines
from corpus_files import snapshot
from support import run_command

import fastbpe
from fastbpe.corpus import tokenize, verify
from fastbpe.corpus.jobs.processes import Processes, Stopped
from fastbpe.corpus.tokenizing import unit_run

pytestmark = pytest.mark.usefixtures("here")
OPTIONS = {"chat": True, "shard_size": 9000, "on_error": "skip", "where": "meta.score!=1", "max_tokens": 620}
FLAGS = ["--chat", "--shard-size", "9000", "--on-error", "skip", "--where", "meta.score!=1", "--max-tokens", "620"]
# The command, with processes however small its input is.
PROGRAM = """
import sys, fastbpe.cli, fastbpe.corpus.tokenizing.unit_run as unit_run
unit_run.LEAST_BYTES_FOR_PROCESSES = 0
sys.exit(fastbpe.cli.main())
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Returns a folder with a model, its input, and the result of a clean run."""
    folder = tmp_path_factory.mktemp("chat")
    model()[0].save_pretrained(folder / "model")
    some = records(1500)
    write_lines(folder / "a.jsonl", [one if number % 101 else {"meta": one["meta"]} for number, one in enumerate(some)])
    enc = fastbpe.from_pretrained(str(folder / "model"))
    summary = tokenize(folder / "a.jsonl", folder / "clean", enc, num_threads=1, **OPTIONS)
    good = [(number, one) for number, one in enumerate(some) if number % 101 and number % 5 != 1]
    pairs = encoded([one for _, one in good], enc)
    kept = [(number, pair) for (number, _), pair in zip(good, pairs, strict=True) if len(pair[0]) <= 620]
    assert contents(folder / "clean") == [pair for _, pair in kept]
    assert summary.lost_reasoning == sum(number % 7 == 0 for number, _ in kept)
    assert (summary.filtered_out, summary.too_long, summary.skipped) == (300, len(good) - len(kept), 12)
    assert summary.too_long > 20 and summary.units > 3 and summary.shards > 30
    return folder


def start(job, output, *flags):
    arguments = ["tokenize", job / "a.jsonl", "-o", output, "-e", job / "model", "-q", *FLAGS, *flags]
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def assert_all_end(workers):
    def is_running(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(600):
        if not any(map(is_running, workers)):
            return
        time.sleep(0.05)
    raise AssertionError("A worker process outlives its job.")


def test_processes_and_ranks(job, monkeypatch):
    monkeypatch.setattr(unit_run, "LEAST_BYTES_FOR_PROCESSES", 0)
    enc = fastbpe.from_pretrained(str(job / "model"))
    before = set(psutil.Process().children())
    seconds = os.times().children_user
    tokenize(job / "a.jsonl", "processes", enc, num_threads=3, **OPTIONS)
    assert os.times().children_user > seconds
    assert set(psutil.Process().children()) == before
    for rank in (1, 0):
        tokenize(job / "a.jsonl", "ranks", enc, num_threads=1, rank=rank, world_size=2, **OPTIONS)
    assert snapshot(Path("processes")) == snapshot(Path("ranks")) == snapshot(job / "clean")


def test_kills_at_random_points_on_a_disk(job):
    rng = random.Random(0)
    for shards in sorted(rng.sample(range(1, 26), 3)):
        with start(job, "out", "--threads", str(rng.randint(2, 4))) as process:
            wait_for(process, lambda shards=shards: len(list(Path().glob("out/*.ids.npy"))) >= shards)
            workers = psutil.Process(process.pid).children()
            process.kill()
            assert not process.stderr.read()
        assert_all_end(workers)
    summary = json.loads(run_command("tokenize", job / "a.jsonl", "-o", "out", "-e", job / "model", "--json", *FLAGS))
    assert summary["bytes_read"] < (job / "a.jsonl").stat().st_size
    assert snapshot(Path("out")) == snapshot(job / "clean")


def test_kills_at_random_points_in_a_store(job, bucket):
    def writes():
        return sum(method == "PUT" for method, _, _ in bucket.requests)

    rng = random.Random(1)
    for _ in range(3):
        wanted = writes() + rng.randrange(8, 50)
        with start(job, bucket / "out", "--threads", str(rng.randint(1, 4))) as process:
            wait_for(process, lambda wanted=wanted: writes() >= wanted)
            process.kill()
    with pytest.raises(ValueError, match="is not finished"):
        verify(bucket / "out")
    run_command("tokenize", job / "a.jsonl", "-o", bucket / "out", "-e", job / "model", "-q", *FLAGS)
    assert bucket.snapshot("out") == snapshot(job / "clean")


@pytest.mark.parametrize("victim", ["job", "worker"])
def test_ctrl_c_and_a_worker_that_dies(job, victim):
    with start(job, "out", "--threads", "2") as process:
        wait_for(process, psutil.Process(process.pid).children)
        workers = psutil.Process(process.pid).children()
        if victim == "job":
            process.send_signal(signal.SIGINT)
        else:
            workers[0].kill()
        error = process.communicate(timeout=60)[1].decode()
    assert error.startswith("Stopped." if victim == "job" else "fastbpe: A worker process ended with the status -9")
    assert "Traceback" not in error
    assert_all_end(workers)


def test_a_worker_returns_results_and_errors_whatever_python_prints(here, monkeypatch):
    (here / "sitecustomize.py").write_text("print('hello', end='')")
    monkeypatch.setenv("PYTHONPATH", str(here), prepend=os.pathsep)
    processes = Processes(12)
    try:
        assert processes.call(divmod, 5) == (2, 2)
        assert processes.call(print) is None
        with pytest.raises(ZeroDivisionError):
            processes.call(divmod, 0)
    finally:
        processes.close()
    with pytest.raises(Stopped):
        processes.call(divmod, 5)
