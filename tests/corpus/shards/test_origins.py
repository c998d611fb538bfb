"""From a window to its documents, and from a document to its line: `windows`, `origin` and `peek`."""

import gzip
import json
import pickle
import random
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import resources
from corpus_files import TEXTS, documents, expected, jsonl, mixed_corpus
from support import COMMAND, run_command

import fastbpe
from fastbpe.corpus import mix, tokenize, tokenize_texts
from fastbpe.corpus.shards import mapped, origins
from fastbpe.corpus.shards.layouts import LAYOUTS

pytestmark = pytest.mark.usefixtures("here")


def origins_of(folder):
    corpus = fastbpe.open_corpus(folder)
    return [(Path(file).name, line) for file, line in map(corpus.origin, range(len(corpus)))]


@pytest.mark.parametrize("single", [False, True])
def test_origins_after_skipped_records_and_across_units(here, monkeypatch, single):
    monkeypatch.setattr(origins, "BLOCK_DOCUMENTS", 100)
    texts = mixed_corpus(here / "data", 900)
    pq.write_table(pa.table({"text": [None, *texts[:400]]}), "data/d.parquet", row_group_size=30)
    assert (
        tokenize(["data/*.jsonl*", "data/*.parquet"], "out", shard_size=3000, on_error="skip", single=single).units > 6
    )
    lines = {
        path.name: (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).split(b"\n")
        for path in (here / "data").glob("*.jsonl*")
    }
    found = origins_of("out")
    assert [json.loads(lines[file][line - 1])["text"] for file, line in found[:900]] == texts
    assert found[900:] == [("d.parquet", row) for row in range(2, 402)]


@pytest.mark.parametrize(
    ("name", "text", "options", "lines"),
    [
        ("a.txt", "one\ntwo", {}, [1]),
        ("a.txt", "\none\n \ntwo\r\nthree", {"split": "line"}, [2, 4, 5]),
        ("a.txt", "one\nmore\n\n\n\ntwo\n\nthree", {"separator": "\n\n"}, [1, 6, 8]),
        ("a.csv", 'Title\nid,text\n1,"a\nb"\n\n2,\n3,c', {"field": "text", "skip_empty": True}, [3, 7]),
    ],
)
def test_origins_in_text_and_tables(here, name, text, options, lines):
    (here / name).write_bytes(text.encode())
    tokenize(name, "out", **options)
    assert origins_of("out") == [(name, line) for line in lines]


def test_origins_are_small_and_checked(here):
    tokenize_texts(map(str, range(150_000)), "a"), mix("a", "b")
    assert (here / "a/manifest.origins").stat().st_size < 200 and (
        here / "b/manifest.origins"
    ).stat().st_size < 150_000 * 5.1
    corpus, encoding = fastbpe.open_corpus("b"), fastbpe.get_encoding("gpt2")
    for index in (0, 65_535, 65_536, -1):
        assert corpus.origin(index) == ("<texts>", int(encoding.decode(corpus[index][:-1])) + 1)
    with pytest.raises(IndexError):
        corpus.origin(150_000)
    whole = (path := here / "a/manifest.origins").read_bytes()
    for data, message in [
        (whole[:8] + b"\2" + whole[9:], "format 2.*Upgrade"),
        (whole[:12] + bytes(len(whole) - 12), "damaged"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            fastbpe.open_corpus("a").origin(0)


def test_a_stored_mix_still_opens():
    corpus = fastbpe.open_corpus(resources.ROOT / "tests/stored/mix-1")
    numbers = [int(fastbpe.get_encoding("gpt2").decode(ids[:-1])) for ids in corpus]
    assert [corpus.origin(index) for index in range(len(corpus))] == [("<texts>", number + 1) for number in numbers]
    assert sorted(numbers) == list(range(20)) and mix(corpus.folder, "again").documents == 20


@pytest.mark.parametrize("format", LAYOUTS)
def test_windows(format, monkeypatch):
    monkeypatch.setattr(mapped, "_OPEN_SHARDS", 20)
    texts = [*TEXTS, *documents(60, longest=300)]
    tokenize_texts(texts, "out", format=format, shard_size=100, bos=None, eos=None)
    ids = expected(texts, after=[])
    owners = [number for number, document in enumerate(ids) for _ in document]
    stream, corpus = [token for document in ids for token in document], fastbpe.open_corpus("out")
    for length in (1, 7, 500, len(stream) - 1, len(stream)):
        windows = pickle.loads(pickle.dumps(corpus.windows(length)))
        assert len(windows) == (len(stream) - 1) // length
        for index, window in enumerate(windows):
            assert window.dtype == np.int64 and window.flags.writeable and type(window) is np.ndarray
            assert window.tolist() == stream[index * length : (index + 1) * length + 1]
            assert windows.documents(index) == range(owners[index * length], owners[(index + 1) * length] + 1)
    windows = corpus.windows(7)
    assert windows[np.int64(-1)].tolist() == windows[-2:][1].tolist() and len(pickle.dumps(windows)) < 500
    with pytest.raises(IndexError):
        windows[len(windows)]
    with pytest.raises(ValueError, match="length must be 1 or more"):
        corpus.windows(0)


def test_peek(here):
    rng = random.Random(0)
    texts = ["\x1b[31mred\nline", *(" a" * rng.randrange(300) for _ in range(200)), "start" + " a" * 999 + " end"]
    (here / "a\x1b.jsonl").write_bytes(b"\n" + jsonl(texts))
    tokenize("a\x1b.jsonl", "out", shard_size=5000, bos="eot")
    printed = run_command("peek", "out")
    assert "202 documents" in printed and "gpt2" in printed and "\x1b" not in printed
    assert "a\\x1b.jsonl:2\n  <|endoftext|>\\x1b[31mred\\nline<|endoftext|>\n" in printed
    assert "<|endoftext|>start a a" in printed and " a [...]  a" in printed and printed.endswith(" end<|endoftext|>\n")
    found = json.loads(run_command("peek", "out", "--json", "--documents", "5", "--max-tokens", "1k"))
    ids = expected(texts, before=[50256])
    (sample,), lengths = found["samples"], [len(document) for document in ids]
    assert sample["ids"] == [ids[5]] and sample["origin"]["line"] == 7
    assert (found["lengths"]["min"], found["lengths"]["max"]) == (min(lengths), max(lengths))
    histogram = found["lengths"]["histogram"]
    assert sum(one["documents"] for one in histogram) == 202
    assert all(one["documents"] == sum(one["from"] <= length <= one["to"] for length in lengths) for one in histogram)
    assert "There is no document 202" in run_command("peek", "out", "--documents", "202", status=1)
    assert "another tokenizer" in run_command("peek", "out", "-e", "p50k_base", status=1)


def test_peek_at_an_earlier_release_whose_tokenizer_must_be_given():
    stored = resources.ROOT / "tests/stored/1ffe1da"
    command = ["peek", stored / "corpora/byte_level", "--json"]
    done = subprocess.run([COMMAND, *command], capture_output=True, check=True)
    assert b"'byte_level.json' is not available. Give it with -e" in done.stderr
    without = json.loads(done.stdout)["samples"][0]
    given = json.loads(run_command(*command, "-e", stored / "models/byte_level.json"))["samples"][0]
    assert without["text"] is without["origin"] is None and without["ids"] == given["ids"]
    assert given["text"].startswith(json.loads((stored / "expected.json").read_text())["texts"][0][:10])
