"""Jobs that read and write an object store: moto, or with `make test-minio`, MinIO."""

import gzip
import json
import os
import random
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import TEXTS, documents, expected, jsonl, mixed_corpus, snapshot
from store_servers import KEYS, free_port
from support import COMMAND, run_command

import fastbpe
from fastbpe._documents.stores import object_client, objects, ranges
from fastbpe.corpus import mix, read_documents, tokenize, tokenize_texts, verify
from fastbpe.corpus.mixing import sorting, survey

OPTIONS = {"shard_size": 20_000, "on_error": "skip"}


pytestmark = pytest.mark.usefixtures("here")


def assert_same_as_local(bucket, key, folder):
    """The manifest and the list of skipped records name the inputs, so only they may differ."""
    stored, local = bucket.snapshot(key), snapshot(folder)
    assert stored.keys() == local.keys()
    assert {name for name in local if stored[name] != local[name]} <= {"manifest.json", "skipped.jsonl"}
    manifests = verify(bucket / key), verify(folder)
    assert all(manifests[0][name] == manifests[1][name] for name in ("shards", "skipped", "options"))


def is_shard_upload(request):
    return request.command == "PUT" and request.path.endswith(".ids.npy")


@pytest.mark.slow
def test_a_thousand_objects_with_kills_and_faults(bucket, here):
    mixed_corpus(here / "data", 300)
    for number, text in enumerate(documents(1010, seed=1, longest=600)):
        (here / "data" / f"d{number}.jsonl").write_bytes(jsonl([text]))
    bucket.upload(here / "data", "data")
    tokenize("data", "local", **OPTIONS)
    command = [COMMAND, "tokenize", bucket / "data", "-o", bucket / "out", "--shard-size", "20k", "--on-error", "skip"]
    faults, rng = bucket.fail_at_random(0.04), random.Random(0)
    # A first checkpoint takes about ten writes, and more after faults. The last run must get well past one.
    for least in (4, 4, 20):
        wanted = sum(method == "PUT" for method, _, _ in bucket.requests) + rng.randrange(least, least + 12)
        with subprocess.Popen([*command, "-q", "--threads", str(rng.randint(1, 6))]) as process:
            while sum(method == "PUT" for method, _, _ in bucket.requests) < wanted:
                assert process.poll() is None
                time.sleep(0.005)
            process.kill()
    with pytest.raises(ValueError, match="is not finished"):
        verify(bucket / "out")
    summary = json.loads(run_command(*command[1:], "--json"))
    assert summary["bytes_read"] < sum(path.stat().st_size for path in (here / "data").iterdir())
    assert len(set(faults)) == 5
    assert_same_as_local(bucket, "out", here / "local")


@pytest.mark.parametrize("options", [{}, {"single": True, "format": "megatron"}], ids=["shards", "single"])
def test_large_files_go_by_ranges_and_parts(bucket, here, monkeypatch, options):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 500_000)
    monkeypatch.setattr(objects, "PART_BYTES", 5 << 20)
    (here / "a.jsonl").write_bytes(jsonl(documents(3000), ensure_ascii=False) * 2)
    bucket.put("a.jsonl", (here / "a.jsonl").read_bytes())
    tokenize("a.jsonl", "local", **options)
    bucket.fail_at_random(0.1, seed=len(options))
    tokenize(bucket / "a.jsonl", bucket / "out", **options)
    assert any("partNumber=2" in path for _, path, _ in bucket.requests)
    assert len({asked for _, path, asked in bucket.requests if path.endswith("a.jsonl")}) > 10
    assert_same_as_local(bucket, "out", here / "local")


def test_an_upload_that_the_store_has_forgotten_starts_again(bucket, monkeypatch):
    monkeypatch.setattr(objects, "PART_BYTES", 5 << 20)
    faults = [(404, b"<Error><Code>NoSuchUpload</Code></Error>")]
    bucket.hook = lambda request: faults and request.command == "POST" and "uploadId" in request.path and faults.pop()
    tokenize_texts(["a " * 3_000_000], bucket / "out")
    assert not faults and verify(bucket / "out")["documents"] == 1


def test_only_the_wanted_column_of_parquet_is_fetched(bucket, here):
    texts, rng = documents(200), random.Random(0)
    pq.write_table(pa.table({"text": texts, "image": [rng.randbytes(50_000) for _ in texts]}), "a", row_group_size=50)
    bucket.put("a.parquet", (here / "a").read_bytes())
    assert list(read_documents(bucket / "a.parquet")) == texts
    spans = [map(int, asked[6:].split("-")) for _, _, asked in bucket.requests if asked]
    assert sum(end - start for start, end in spans) < 500_000


def test_folders_globs_and_odd_names(bucket, here):
    names = ["Z.txt", "b/1.txt", "b/c/2.txt", "b.txt", "x %20#+é[1].txt", "README.md", ".hidden.txt", "b/.git/3.txt"]
    for name in names:
        (here / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (here / "a" / name).write_text(name, "utf-8")
        bucket.put(f"a/{name}", name.encode())
    for key in ("a/", "a/b/", "a/empty.txt", "ab.txt"):
        bucket.put(key, b"")
    for name in (
        "a",
        "a/",
        "a/*",
        "a/*.txt",
        "a/**/*.txt",
        "a/**",
        "a/?/c",
        "a/.*.txt",
        f"a/{names[4]}",
        "a/README.md",
    ):
        assert list(read_documents(bucket / name)) == list(read_documents(name)) != [], name
    assert list(read_documents(bucket / "a", exclude="Z*")) == list(read_documents("a", exclude="Z*"))
    assert list(read_documents(bucket / "ab.txt")) == []
    assert run_command("count", bucket / "a/b").split()[-2] == run_command("count", "a/b").split()[-2]
    with pytest.raises(FileNotFoundError):
        read_documents(bucket / "absent")
    with pytest.raises(ValueError, match="No file matches"):
        read_documents(bucket / "a/*.jsonl")
    with pytest.raises(OSError, match="no such bucket"):
        read_documents("s3://absent-bucket/a")
    for _ in range(2):  # the output is inside the input, and is not read as part of it
        assert tokenize(bucket / "a", bucket / "a/out").documents == 5
    with pytest.raises(ValueError, match="contains other files"):
        tokenize("a", bucket / "a")
    with pytest.raises(ValueError, match="only local shards"):
        fastbpe.open_corpus(bucket / "a/out")


def test_mixing_with_ranks_an_outage_and_faults(bucket, here, monkeypatch):
    monkeypatch.setattr(survey, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(sorting, "REMOTE_FAN_IN", 2)
    monkeypatch.setattr(object_client, "REQUEST_RETRIES", 0)
    tokenize_texts(documents(300), "a", shard_size=50_000, format="megatron")
    bucket.upload(here / "a", "a")
    options = {"tokens": 100_000, "shard_size": 15_000}
    mix("a", "local", **options)
    bucket.hook = lambda request: (503, b"") if "run-1-1-0" in request.path else None
    with pytest.raises(OSError, match="after 7 attempts"):
        mix(bucket / "a", bucket / "out", seed=1, **options)  # its runs must not be taken for those of the next job
    bucket.fail_at_random(0.03)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: mix(bucket / "a", bucket / "out", rank=rank, world_size=2, **options), range(2)))
    assert_same_as_local(bucket, "out", here / "local")
    assert run_command("peek", bucket / "out").split("\n\n")[1:] == run_command("peek", "local").split("\n\n")[1:]


def test_verify_finds_damage(bucket):
    tokenize_texts(TEXTS, bucket / "out")
    assert "verified" in run_command("verify", bucket / "out", "-q")
    name = "out/shard-00000-00000.ids.npy"
    bucket.put(name, bucket.get(name)[:-1] + b"?")
    assert "wrong checksum" in run_command("verify", bucket / "out", status=1)


def test_a_changed_input_is_noticed(bucket, monkeypatch):
    data = jsonl(documents(300))
    bucket.put("a.jsonl", data)
    assert not tokenize(bucket / "a.jsonl", bucket / "out", shard_size=5000, world_size=2).finished
    bucket.put("a.jsonl", data.swapcase())
    with pytest.raises(ValueError, match="has changed in size or ETag"):
        tokenize(bucket / "a.jsonl", bucket / "out", shard_size=5000)
    bucket.put("a.jsonl", data)
    assert tokenize(bucket / "a.jsonl", bucket / "out", shard_size=5000, rank=1, world_size=2).finished

    monkeypatch.setattr(ranges, "RANGE_BYTES", 100_000)
    bucket.hook = lambda request: "100000-" in request.headers.get("Range", "") and bucket.put("a.jsonl", data.upper())
    with pytest.raises(ValueError, match="has changed since the job began"):
        tokenize(bucket / "a.jsonl", "out", on_error="skip")


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet", "a.arrow"])
def test_an_outage_is_not_a_bad_record_or_the_end(bucket, here, monkeypatch, name):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 30_000)
    monkeypatch.setattr(object_client, "REQUEST_RETRIES", 0)
    table, data = pa.table({"text": (texts := documents(300))}), jsonl(texts)
    pq.write_table(table, "a.parquet", row_group_size=50)
    with pa.ipc.new_stream("a.arrow", table.schema) as stream:
        stream.write_table(table, 50)
    (here / "a.jsonl").write_bytes(data), (here / "a.jsonl.gz").write_bytes(gzip.compress(data))
    bucket.put(name, (here / name).read_bytes())
    for fault in ["cut", (503, b"")]:
        bucket.requests.clear()
        bucket.hook = lambda request, fault=fault: fault if sum(bool(one[2]) for one in bucket.requests) > 3 else None
        with pytest.raises(OSError, match="after 7 attempts"):
            tokenize(bucket / name, "out", **OPTIONS)
    bucket.hook = lambda request: None
    assert tokenize(bucket / name, "out", **OPTIONS).skipped == 0
    assert [ids.tolist() for ids in fastbpe.open_corpus("out")] == expected(texts)


def test_two_copies_of_a_job_and_ranks(bucket, here):
    mixed_corpus(here / "data", 300)
    tokenize("data", "local", single=True, **OPTIONS | {"shard_size": 5000})
    options = OPTIONS | {"shard_size": 5000, "single": True}
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: tokenize("data", bucket / "twice", **options).finished, range(2)))
        ranks = pool.map(lambda rank: tokenize("data", bucket / "ranks", rank=rank, world_size=3, **options), range(3))
        assert any(summary.finished for summary in list(ranks))
    assert bucket.snapshot("twice") == bucket.snapshot("ranks") == snapshot(here / "local")


def run_held_at(bucket, is_wanted, job, meanwhile):
    """Runs `meanwhile` while the first wanted request of `job` is on its way. Returns what `job` raised."""
    arrived, released = threading.Event(), threading.Event()

    def hold(request):
        if not arrived.is_set() and is_wanted(request):
            arrived.set()
            released.wait(60)

    bucket.hook = hold
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job)
        assert arrived.wait(60)
        try:
            meanwhile()
        finally:
            released.set()
    return future.exception()


@pytest.mark.parametrize("step", range(9))
def test_another_job_before_each_write_of_the_first(bucket, here, step):
    """Whichever wins, the corpus is whole and is that job's."""
    (here / "a.jsonl").write_bytes(jsonl(TEXTS))
    writes, outcomes = iter(range(99)), {}

    def run(eos):
        try:
            outcomes[eos] = tokenize("a.jsonl", bucket / "out", eos=eos).finished
        except ValueError as error:
            outcomes[eos] = str(error)

    assert not run_held_at(
        bucket, lambda one: one.command == "PUT" and next(writes) == step, lambda: run(1), lambda: run(2)
    )
    if not (winners := [eos for eos in outcomes if outcomes[eos] is True]):
        assert "Wait for it" in outcomes[2]
        run(2)
        winners = [2]
    (winner,) = winners
    tokenize("a.jsonl", "local", eos=winner)
    assert bucket.snapshot("out") == snapshot(here / "local")


def test_a_job_is_corrected_and_a_file_is_fixed(bucket, here):
    good, options = jsonl(documents(300)), {"shard_size": 5000}
    bucket.put("a.jsonl", good + b"bad " * 30_000)
    with pytest.raises(ValueError, match="no field 'body'"):
        tokenize(bucket / "a.jsonl", bucket / "out", field="body", **options)
    with pytest.raises(ValueError, match="line 301: not valid JSON"):
        tokenize(bucket / "a.jsonl", bucket / "out", **options)
    with pytest.raises(ValueError, match="other options"):
        tokenize(bucket / "a.jsonl", bucket / "out", eos=None, **options)
    bucket.put("a.jsonl", fixed := jsonl(documents(100, seed=1)))
    (here / "a.jsonl").write_bytes(fixed)
    tokenize(bucket / "a.jsonl", bucket / "out", **options), tokenize("a.jsonl", "local", **options)
    assert_same_as_local(bucket, "out", here / "local")


def test_a_fixed_file_waits_for_an_upload_from_the_old_one(bucket, here):
    (here / "a.jsonl").write_bytes(jsonl(documents(300)) + b"{bad")
    options = {"shard_size": 5000, "num_threads": 1}
    with pytest.raises(ValueError, match="not valid JSON"):
        tokenize("a.jsonl", bucket / "out", **options)
    bucket.client.delete_object(Bucket=bucket.name, Key="out/shard-00000-00000.ids.npy")

    def fix_and_resume():
        (here / "a.jsonl").write_bytes(jsonl(documents(100, seed=1)))
        with pytest.raises(ValueError, match="may still be writing"):
            tokenize("a.jsonl", bucket / "out", **options)

    assert run_held_at(bucket, is_shard_upload, lambda: tokenize("a.jsonl", bucket / "out", **options), fix_and_resume)
    tokenize("a.jsonl", bucket / "out", **options), tokenize("a.jsonl", "local", **options)
    assert bucket.snapshot("out") == snapshot(here / "local")


def test_two_streams_cannot_mix(bucket):
    def other():
        with pytest.raises(ValueError, match="read other texts"):
            tokenize_texts(["b"], bucket / "out")

    assert not run_held_at(bucket, is_shard_upload, lambda: tokenize_texts(["a"], bucket / "out"), other)
    assert verify(bucket / "out")["tokens"] == 2


@pytest.mark.skipif("FASTBPE_TEST_STORE" in os.environ, reason="MinIO would reject the changed request's signature")
def test_a_store_without_conditional_writes_is_refused(bucket):
    bucket.hook = lambda request: request.headers.__delitem__("If-None-Match")
    for _ in range(2):
        with pytest.raises(ValueError, match="ignores conditional writes"):
            tokenize_texts(["a"], bucket / "out")


def test_credentials_reach_no_message_and_no_file(bucket, monkeypatch):
    secrets = [*KEYS.values(), "sas-signature"]
    bucket.put("a.jsonl", jsonl(TEXTS))
    tokenize(bucket / "a.jsonl", bucket / "out")
    shown = [bucket.get("out/manifest.json").decode()]

    def fails(message, url):
        with pytest.raises((OSError, ValueError), match=message) as caught:
            list(read_documents(url))
        shown.extend(traceback.format_exception(caught.value))

    monkeypatch.setattr(object_client, "REQUEST_RETRIES", 0)
    for status, message in [(403, "403.*AWS_ACCESS_KEY_ID"), (400, "400"), (500, "500.*7 attempts")]:
        bucket.hook = lambda request, status=status: (status, f"<Code>Bad</Code>{secrets}".encode())
        fails(message, bucket / "*.jsonl")
    for scheme in ("s3", "https"):
        fails("credentials|is a URL", f"{scheme}://{secrets[0]}:{secrets[1]}/more@{bucket.name}/a.jsonl")
    fails("credentials", f"az://container/a.jsonl?sig={secrets[2]}")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", f"sv=1&sig={secrets[2]}")
    monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    fails("connection failed", "az://container/a.jsonl")
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    fails("AWS_ALLOW_HTTP=true", bucket / "a.jsonl")
    assert not [secret for secret in secrets if secret in "".join(shown)]


def test_without_obstore(bucket, monkeypatch):
    for name in ("obstore", "obstore.store", "obstore.exceptions"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match="'stores' extra"):
        read_documents(bucket / "a")
