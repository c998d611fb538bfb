"""Whatever happens to a job, it ends with the same files, and overwrites nothing."""

import contextlib
import fcntl
import functools
import gzip
import json
import os
import pty
import random
import re
import resource
import shlex
import signal
import struct
import subprocess
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import TEXTS, deaths_survived, documents, expected, jsonl, mixed_corpus, read_back, snapshot
from support import BYTES, COMMAND, custom, run_command, run_python

import fastbpe
from fastbpe._documents import streams
from fastbpe._util import progress, storage
from fastbpe.corpus import tokenize
from fastbpe.corpus.tokenizing import ordering, unit_run

OPTIONS = {"shard_size": 20_000, "on_error": "skip"}
FLAGS = ["--shard-size", "20k", "--on-error", "skip", "-q"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus") / "data"
    texts = mixed_corpus(folder, 3000)
    assert tokenize(folder, folder.with_name("whole"), **OPTIONS).units > 4
    assert read_back(folder.with_name("whole")) == expected(texts)
    return folder


@pytest.fixture
def whole(data):
    return snapshot(data.with_name("whole"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@contextlib.contextmanager
def running(data, out, *flags, shards=1):
    """The command, held still once it has written so many shards."""
    with subprocess.Popen(
        [COMMAND, "tokenize", data, "-o", out, *FLAGS, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            while process.poll() is None and len(list(out.glob(".unfinished/shard*.json"))) < shards:
                # In short bursts, so that the job cannot end unseen on a busy machine.
                process.send_signal(signal.SIGCONT)
                time.sleep(0.001)
                process.send_signal(signal.SIGSTOP)
            assert process.poll() is None
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("threads", "block"), [(1, 1 << 19), (3, 1000), (16, 30_000)])
def test_threads_and_blocks_change_nothing(data, whole, out, monkeypatch, threads, block):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    monkeypatch.setattr(unit_run, "BLOCK_BYTES", block)
    monkeypatch.setattr(ordering, "KEPT_BYTES", block)
    tokenize(data, out, num_threads=threads, **OPTIONS)
    assert snapshot(out) == whole


def test_the_files_of_one_unit_are_read_at_once(tmp_path, monkeypatch):
    """The first file is held back until the others, which exceed what a lane keeps in memory, have been read."""
    texts = documents(900)
    for number in range(2):
        (tmp_path / f"{number}.jsonl.gz").write_bytes(gzip.compress(jsonl(texts[300 * number :][:300]), 1))
    pq.write_table(pa.table({"text": texts[600:]}), tmp_path / "2.parquet", row_group_size=40)
    for module in (streams, unit_run):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(ordering, "KEPT_BYTES", 5000)
    read_blocks, others = unit_run.read_blocks, threading.Semaphore(0)

    def held_back(source, *arguments):
        if source.path.endswith("0.jsonl.gz"):
            assert all(others.acquire(timeout=60) for _ in range(3))  # the Parquet file counts in parts
        yield from read_blocks(source, *arguments)
        others.release()

    monkeypatch.setattr(unit_run, "read_blocks", held_back)
    assert tokenize(sorted(tmp_path.iterdir()), tmp_path / "out", num_threads=8).units == 1
    assert read_back(tmp_path / "out") == expected(texts)


def test_skipped_records_are_counted_and_listed(data):
    folder = data.with_name("whole")
    listed = [json.loads(line) for line in (folder / "skipped.jsonl").read_text().splitlines()]
    bad = [n for n, line in enumerate((data / "a.jsonl").read_bytes().split(b"\n"), 1) if line == b"{bad"]
    assert [(os.path.basename(entry["file"]), entry["line"]) for entry in listed] == [
        *(("a.jsonl", line) for line in bad), ("b.jsonl.gz", 1), ("b.jsonl.gz", 1002),
    ]  # fmt: skip
    assert "not valid JSON" in listed[0]["cause"]
    assert f"Skipped {len(listed)}, listed in" in run_command("tokenize", data, "-o", folder, *FLAGS)


@pytest.mark.parametrize("single", [[], ["--single", "--format", "megatron"]], ids=["shards", "single"])
def test_kills_at_random_points(data, tmp_path, single):
    run_command("tokenize", data, "-o", tmp_path / "unbroken", *FLAGS, *single)
    rng = random.Random(0)
    for attempt in range(2):
        out = tmp_path / str(attempt)
        for shards in sorted(rng.sample(range(1, 45), 5)):
            with running(data, out, "--threads", str(rng.randint(1, 6)), *single, shards=shards) as process:
                process.send_signal(signal.SIGCONT)
                time.sleep(rng.random() / 500)
        kept = {path: path.stat().st_ino for path in out.glob("shard-00000-00000.*")}
        summary = json.loads(run_command("tokenize", data, "-o", out, "--json", *FLAGS, *single))
        assert snapshot(out) == snapshot(tmp_path / "unbroken")
        assert summary["bytes_read"] < sum(path.stat().st_size for path in data.iterdir())
        assert all(path.stat().st_ino == inode for path, inode in kept.items())


@pytest.mark.parametrize("single", [False, True])
def test_a_death_before_each_change_to_the_folder(tmp_path, single):
    (tmp_path / "a.jsonl").write_bytes(jsonl(TEXTS[:3]) + b"{bad\n" + jsonl(TEXTS[3:]))
    job = f"corpus.tokenize('a.jsonl', out, shard_size=30, on_error='skip', single={single})"
    assert deaths_survived(tmp_path, job, ["os.rename", "os.remove", "os.rmdir", "os.mkdir", "fcntl.flock"]) > 30


def test_ctrl_c(data, whole, out):
    with running(data, out, shards=3) as process:
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert process.communicate(timeout=60)[1].startswith(b"Stopped. The finished shards are kept")
        assert process.returncode == 130
    with pytest.raises(ValueError, match="is not finished"):
        fastbpe.open_corpus(out)
    tokenize(data, out, **OPTIONS)
    assert snapshot(out) == whole


def test_a_full_disk(data, whole, tmp_path):
    """A real one, in a mount namespace of the test's own. It grows by steps until the job fits."""
    namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run(shlex.join([*namespace, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("this system does not let users mount a file system")
    command = shlex.join(map(str, [COMMAND, "tokenize", data, "-o", "disk/out", *FLAGS]))
    script = f"""
        set -e; mkdir disk; mount -t tmpfs -o size=4k none disk
        for size in $(seq 100 531 9000); do
            if {command}; then cp -r disk/out out; exit; fi
            mount -o remount,size=${{size}}k disk
        done; exit 1
    """
    done = subprocess.run([*namespace, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    messages = done.stderr.splitlines()
    assert len(messages) > 4
    assert all("No space left on device. The finished shards are kept" in line for line in messages)
    assert snapshot(tmp_path / "out") == whole


def test_a_write_that_fails_half_way(data, whole, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    assert "run the same command to resume" in run_command(
        "tokenize", data, "-o", out, *FLAGS, status=1, preexec_fn=limit
    )
    assert not list(out.rglob("*.tmp"))
    tokenize(data, out, **OPTIONS)
    assert snapshot(out) == whole


def test_a_shard_lost_before_the_end_is_written_again(data, whole, out):
    tokenize(data, out, rank=0, world_size=2, **OPTIONS)
    (out / "shard-00000-00001.ids.npy").unlink()
    tokenize(data, out, **OPTIONS)
    assert snapshot(out) == whole


def test_a_finished_job_changes_nothing(data):
    folder = data.with_name("whole")
    times = {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}
    summary = tokenize(data, folder, **OPTIONS)
    assert summary.finished and not summary.bytes_read
    assert times == {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}


@pytest.mark.parametrize("world_size", [1, 2], ids=["finished", "unfinished"])
def test_a_changed_job_is_refused(tmp_path, out, world_size):
    mixed_corpus(tmp_path / "data", 900)
    files = sorted((tmp_path / "data").iterdir())
    assert tokenize(files, out, world_size=world_size, **OPTIONS).finished == (world_size == 1)
    before = snapshot(out)

    def refused(message, inputs=files, **changes):
        with pytest.raises(ValueError, match=message):
            tokenize(inputs, out, **OPTIONS | changes)
        assert snapshot(out) == before

    refused("another tokenizer", encoding="p50k_base")
    refused("format was 'npy', and is now 'bin'", format="bin")
    for change in ({"eos": None}, {"field": "id"}, {"shard_size": 5}, {"single": True}, {"allowed_special": "all"}):
        refused("other options", **change)
    refused("on.error", on_error="stop")
    refused("max.record.bytes", max_record_bytes=999)
    refused("a.jsonl is gone", files[1:])
    refused("another order", files[::-1])
    files[0].write_bytes(files[0].read_bytes().swapcase())
    refused("a.jsonl has changed")


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "shard-00000-00000.ids.npy"])
def test_a_folder_with_other_files_is_refused(data, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    assert re.search("contains other files|not fastbpe's", run_command("tokenize", data, "-o", out, status=1))
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [(name, "{}")]


def test_a_second_job_is_refused(data, whole, out):
    with running(data, out) as first:
        for ranks in ({}, {"rank": 1, "world_size": 2}):
            with pytest.raises(ValueError, match="Another job is writing"):
                tokenize(data, out, **OPTIONS, **ranks)
        first.send_signal(signal.SIGCONT)
        assert first.wait(60) == 0
    assert snapshot(out) == whole


def test_ranks_share_a_folder(data, whole, out):
    with running(data, out, "--rank", "0", "--world-size", "2") as first:
        with pytest.raises(ValueError, match="Another job is writing"):
            tokenize(data, out, rank=0, world_size=2, **OPTIONS)
        with pytest.raises(ValueError, match="other options"):
            tokenize(data, out, rank=1, world_size=2, eos=None, **OPTIONS)
        assert not tokenize(data, out, rank=1, world_size=2, **OPTIONS).finished
        first.send_signal(signal.SIGCONT)
        assert first.wait(60) == 0
    assert snapshot(out) == whole


def test_more_ranks_than_work_all_at_once(data, whole, out):
    command = [COMMAND, "tokenize", data, "-o", out, *FLAGS, "--world-size", "14", "--rank"]
    ranks = [subprocess.Popen([*command, str(rank)], stdout=subprocess.DEVNULL) for rank in range(14)]
    assert [rank.wait(120) for rank in ranks] == [0] * 14
    assert snapshot(out) == whole


def test_a_bad_record_stops_the_job_and_skipping_resumes_it(tmp_path, out):
    texts = documents(600)
    (tmp_path / "a.jsonl").write_bytes(jsonl(texts[:500]) + b'{"body": "a"}\n' + jsonl(texts[500:]))
    message = run_command("tokenize", tmp_path / "a.jsonl", "-o", out, "--shard-size", "5000", status=1)
    assert "a.jsonl, line 501: there is no field 'text'. The fields are 'body'" in message
    assert tokenize(tmp_path / "a.jsonl", out, shard_size=5000, on_error="skip").bytes_read < 200_000
    tokenize(tmp_path / "a.jsonl", tmp_path / "unbroken", shard_size=5000, on_error="skip")
    assert snapshot(out) == snapshot(tmp_path / "unbroken")


@pytest.mark.parametrize("single", [False, True])
def test_only_the_file_that_stopped_the_job_may_be_mended(tmp_path, out, single):
    # Two threads take one unit at a time, so none after the fault is begun.
    texts, options = documents(900), {"shard_size": 5000, "single": single, "num_threads": 2}
    files = [tmp_path / name for name in ("a.jsonl", "b.jsonl.gz", "c.jsonl")]
    for path, data in zip(
        files, [jsonl(texts[:300]), gzip.compress(jsonl(texts[::-1]))[:-900], jsonl(texts[600:])], strict=True
    ):
        path.write_bytes(data)
    with pytest.raises(ValueError, match="truncated"):
        tokenize(files, out, **options)
    files[1].write_bytes(gzip.compress(jsonl(texts[300:600])))
    with pytest.raises(ValueError, match="max_record_bytes was"):
        tokenize(files, out, max_record_bytes=1000, **options)
    status = files[2].stat()
    os.utime(files[2], ns=(0, 0))
    with pytest.raises(ValueError, match=r"c\.jsonl has changed"):
        tokenize(files, out, **options)
    os.utime(files[2], ns=(0, status.st_mtime_ns))
    assert tokenize(files, out, **options).bytes_read == files[1].stat().st_size + status.st_size
    tokenize(files, tmp_path / "unbroken", **options)
    assert snapshot(out) == snapshot(tmp_path / "unbroken") and read_back(out) == expected(texts)


@pytest.mark.parametrize("name", ["tokens.ids.npy", "skipped.jsonl", "notes.md"])
def test_resuming_overwrites_nothing(data, out, name):
    assert tokenize(data, out, single=True, rank=1, world_size=3, **OPTIONS).ranks_left == (0, 2)
    (out / name).write_text("mine")
    with pytest.raises(ValueError, match="contains other files"):
        tokenize(data, out, single=True, **OPTIONS)
    assert (out / name).read_text() == "mine"


def test_a_bad_start_of_a_divided_file(tmp_path, out):
    (tmp_path / "a.jsonl").write_bytes(bytes(100) + b"\n" + jsonl(["a"] * 9000) + b"oops\n")
    (tmp_path / "b.txt").write_bytes(bytes(100) + b"\nline" * 50_000)
    inputs = [tmp_path / "a.jsonl", tmp_path / "b.txt"]
    assert tokenize(inputs, out, split="line", shard_size=5000, on_error="skip").documents == 9000
    listed = list(map(json.loads, (out / "skipped.jsonl").read_text().splitlines()))
    assert [entry["line"] for entry in listed] == [1, 9002, 1] and "none of this file" in listed[2]["cause"]


def test_skipping_keeps_what_an_archive_has_before_its_cut(tmp_path, out):
    texts = documents(300)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(jsonl(texts))[:-9000])
    (tmp_path / "b.jsonl").write_bytes(jsonl(["x" * 10**6, "after"]))
    assert tokenize(tmp_path, out, on_error="skip", max_record_bytes=10**5).skipped == 2
    cut, long = map(json.loads, (out / "skipped.jsonl").read_text().splitlines())
    assert "truncated" in cut["cause"] and cut["line"] > 200 and "over the limit" in long["cause"]
    assert read_back(out) == expected([*texts[: cut["line"] - 1], "after"])


def test_a_text_that_the_vocabulary_cannot_encode(tmp_path, out):
    (tmp_path / "a.jsonl").write_bytes(jsonl(["a", "b", "aa"]))
    encoding = custom({token: rank for token, rank in BYTES.items() if token != b"b"})
    with pytest.raises(ValueError, match=r"a\.jsonl, line 2: .*byte"):
        tokenize(tmp_path, out, encoding, eos=None)
    tokenize(tmp_path, out, encoding, eos=None, on_error="skip")
    assert read_back(out, dtype="uint8") == [[97], [97, 97]]


def test_a_job_that_wrote_nothing_can_be_corrected(tmp_path, out):
    (tmp_path / "a.jsonl").write_bytes(jsonl(TEXTS))
    with pytest.raises(ValueError, match="no field 'body'"):
        tokenize(tmp_path, out, field="body")
    with pytest.raises(ValueError, match=r"Every record was skipped\..*no field 'content'"):
        tokenize(tmp_path, out, field="content", on_error="skip")
    for _ in range(2):  # the output is inside the input, and is not read as part of it
        assert tokenize(tmp_path, out).documents == len(TEXTS)


def test_an_input_that_changes_during_the_job(tmp_path, out):
    mixed_corpus(tmp_path / "data", 3000)
    with running(tmp_path / "data", out) as process:
        max((tmp_path / "data").iterdir()).write_bytes(jsonl(["new"]))
        process.send_signal(signal.SIGCONT)
        assert b"has changed since the job began" in process.communicate(timeout=60)[1]


def test_memory_does_not_follow_the_size_of_an_archive(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(jsonl(documents(1000), ensure_ascii=False), 1) * 320)
    tokens, peak = run_python(f"""
        import re, fastbpe
        summary = fastbpe.corpus.tokenize({str(tmp_path)!r}, {str(tmp_path / "out")!r}, single=True, num_threads=2)
        print(summary.tokens, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """).split()
    assert int(tokens) > 150e6 and int(peak) < 200_000


def test_progress_in_plain_lines(data, out, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    tokenize(data, out, progress=True, **OPTIONS)
    assert re.fullmatch(
        r"tokenizing 100%: [\d.]+MB, [\d.]+ MB/s, [\d.]+M tokens, 00:00 left", capsys.readouterr().err.splitlines()[-1]
    )


def test_progress_on_a_terminal(data, out):
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    with subprocess.Popen([COMMAND, "tokenize", data, "-o", out, *FLAGS[:-1]], stdout=device, stderr=device) as process:
        os.close(device)
        shown = os.read(terminal, 1000)
        process.send_signal(signal.SIGSTOP)  # long enough for the bar to be drawn again
        time.sleep(0.2)
        process.send_signal(signal.SIGCONT)
        with contextlib.suppress(OSError):
            while part := os.read(terminal, 1000):
                shown += part
    os.close(terminal)
    assert re.search(r"\rtokenizing +\d+%\|.*MB/s.* tokens, .* left", shown.decode())
    assert re.search(r"3,000 documents, .*Read [\d.]+MB in", shown.decode(), re.DOTALL)


@pytest.mark.parametrize("job", ["tokenize", "mix"])
def test_ranks_whose_locks_do_not_reach_each_other(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jsonl").write_bytes(jsonl(documents(500)))
    tokenize("a.jsonl", "source")
    run = (
        functools.partial(tokenize, "a.jsonl") if job == "tokenize" else functools.partial(fastbpe.corpus.mix, "source")
    )
    run("whole", shard_size=4000)
    monkeypatch.setattr(storage, "try_lock", lambda file: True)

    def as_rank(folder, rank):
        return run(folder, shard_size=4000, rank=rank, world_size=4, num_threads=1).finished

    for attempt in range(5):
        with ThreadPoolExecutor(4) as pool:
            assert any(list(pool.map(as_rank, [str(attempt)] * 4, range(4))))
        assert snapshot(tmp_path / str(attempt)) == snapshot(tmp_path / "whole")
