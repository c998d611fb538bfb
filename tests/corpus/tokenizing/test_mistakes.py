"""An input is what its name and the options say, or an error. An option is applied, or it is refused."""

import gzip
import json
import os
import pathlib
import random

import pytest
import resources
from corpus_files import TEXTS, documents, expected, jsonl, memory_to_tokenize, read_back, zstd
from random_folders import MODELS
from support import ours, run_command, run_python

import fastbpe
from fastbpe import _core
from fastbpe.corpus import read_documents, tokenize, verify
from fastbpe.corpus.jobs import workspace

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
WET = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 5\r\n\r\nHello\r\n\r\n"
LONG = jsonl(["word " * 200_000, "b"])


@pytest.fixture
def here(here):
    (here / "a.jsonl").write_bytes(jsonl(TEXTS))
    return here


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [({"eos": "none"}, [], []), ({"bos": "None"}, [], [50256]), ({"bos": "198", "eos": "50256"}, [198], [50256])],
)
def test_markers_mean_what_they_mean_on_the_command_line(options, before, after, here):
    tokenize("a.jsonl", "python", **options)
    run_command("tokenize", "a.jsonl", "-o", "command", "-q", *(f"--{name}={value}" for name, value in options.items()))
    assert read_back(here / "python") == read_back(here / "command") == expected(TEXTS, before=before, after=after)


@pytest.mark.parametrize(
    "name", [str(MODELS / "byte_level.json"), MODELS / "pair", "gpt-4o"], ids=["str", "path", "model"]
)
def test_python_takes_an_encoding_as_the_command_line_does(name, here):
    tokenize("a.jsonl", "out", name, eos=None)
    run_command("verify", "out", "-e", name)
    assert verify("out", name)["documents"] == len(TEXTS)
    assert (
        fastbpe.show("the", name).as_data()[0]["tokens"]
        == json.loads(run_command("show", "the", "-e", name, "--json"))[0]["tokens"]
    )


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("export", b'Title\n"Id";"Text"\n1;a\n', {"field": "text"}, "`field` has no effect.*`input_format`"),
        ("a.warc.wet.gz", gzip.compress(WET), {}, "WARC or WET"),
        ("a.wet", WET, {}, "WARC or WET"),
        ("books.gz", gzip.compress(LONG), {}, 'input_format="jsonl"'),
        ("books", LONG, {"split": "line"}, 'input_format="jsonl"'),
        ("book", LONG.split(b"\n")[0], {}, 'input_format="jsonl"'),
        ("records", b'[\n {"text": "a"}\n]', {}, 'input_format="json"'),
        ("a.txt.gz", POINTER, {}, "Git LFS pointer"),
        ("a.txt", POINTER, {}, "Git LFS pointer"),
        ("a.jsonl.zst", POINTER, {}, "Git LFS pointer"),
        ("a.parquet", POINTER, {}, "Git LFS pointer"),
        ("a.txt.gz", b"<!DOCTYPE html>\n<title>Sign in</title>", {}, "error page"),
        ("a.txt.zst", b"Entry not found", {}, "error page"),
        ("a.txt", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', {}, "error page"),
        ("a.txt", b"<html>\r\n<head><title>503 Service Unavailable</title></head>", {}, "error page"),
        ("a.jsonl", b"PK\x03\x04 and more", {}, "compressed with zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_what_it_seems(name, data, options, message, here):
    (here / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        list(read_documents(name, **options))


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.csv", b"id,text\n1,a\n", {"input_format": "text"}),
        ("a.md", b"text, and more text\n", {}),
        ("a.wet", WET, {"input_format": "text"}),
        ("unpacked.txt.gz", b"A browser unpacked this.", {}),
        ("a.txt", b"BZh1 is how bzip2 starts.", {}),
        ("a.txt", b"<html><title>A page</title>", {}),
        ("a.txt", LONG.split(b"\n")[0] + b"\nand prose", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_plain_text_that_only_resembles_something_else(name, data, options, here):
    (here / name).write_bytes(data)
    assert list(read_documents(name, **options)) == [data.decode()]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["count", "a.jsonl", "--field", "title", "--field", "text"], "--field is given more than once"),
        (["encode", "a", "-e", "p50k_base", "-e", "gpt2"], "-e is given more than once"),
        (["count", "a.jsonl", "--split", "line"], "--split has no effect"),
        (["count", "a.jsonl", "--separator", "x"], "--separator has no effect"),
        (["count", "a.jsonl", "--quoting", "none"], "--quoting has no effect"),
        (["count", "a.txt", "--field", "text"], "--field has no effect"),
        (["count", "a.txt", "--exclude", "*.md"], "--exclude '*.md' has no effect"),
        (["compare", "a.txt", "--price", "gpt2=1", "--price", "gpt2=2"], "--price is given more than once"),
        (["show", "a", "--html", "-", "--json"], "--json has no effect"),
        (["verify", resources.ROOT / "tests/stored/corpus-1", "--pattern", "gpt2"], "--pattern has no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_that_has_no_effect_is_refused(arguments, named, here):
    (here / "a.txt").write_text("a")
    assert named in run_command(*arguments, status=2 if "once" in named and "price" not in named else 1)


def test_python_refuses_the_same_options_by_its_own_names(here):
    with pytest.raises(ValueError, match="`split` has no effect"):
        tokenize("a.jsonl", "out", split="line")
    with pytest.raises(ValueError, match=r"'<\|endoftxt\|>' is not a special token"):
        tokenize("a.jsonl", "out", allowed_special={"<|endoftxt|>"})
    assert os.listdir() == ["a.jsonl"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["count", "a.jsonl", "-e", "s3://id:SEC/RET@b/x"],
        ["count", "a.jsonl", "--exclude", "s3://id:SEC/RET@b/x"],
        ["count", "a.jsonl", "--field", "https://SEC@b/x?key=RET"],
        ["tokenize", "a.jsonl", "-o", "simplecache::s3://id:SEC/RET@b/x"],
        ["tokenize", "a.jsonl", "-o", " s3://id:SEC/RET@b/x"],
        ["tokenize", "a.jsonl", "-o", "out", "--bos", "s3://id:SEC/RET@b/x"],
        ["encode", "a", "s3://id:SEC/RET@b/x"],
    ],
    ids=" ".join,
)
def test_a_secret_in_a_url_is_never_shown(arguments, here):
    message = run_command(*arguments, status=2 if arguments[0] == "encode" else 1)
    assert "SEC" not in message and "RET" not in message and os.listdir() == ["a.jsonl"]


def test_a_line_break_in_a_name_is_escaped(here):
    (here / "b\nfastbpe: done.jsonl").write_text("{bad")
    lines = run_command("tokenize", "b*", "-o", "out", status=1).splitlines()
    assert len(lines) == 2 and r"b\nfastbpe: done.jsonl, line 1" in lines[0] and "--on-error skip" in lines[1]
    assert run_command("count", "absent\nname", status=1).count("\n") == 1


def test_hard_links_are_read_once(here):
    os.link("a.jsonl", "b.jsonl")
    assert list(read_documents(".")) == TEXTS


def test_a_dict_is_not_a_list_of_texts():
    for call in (
        ours("gpt2").encode_batch_to_numpy,
        ours("gpt2").count_batch,
        read_documents,
        lambda texts: fastbpe.train(texts, 257),
    ):
        with pytest.raises(TypeError, match="not a dict"):
            call({"text": ["a", "b"]})


@pytest.mark.skipif(bool(_core.SANITIZER), reason="a sanitizer needs terabytes of address space")
def test_lack_of_memory_is_not_a_damaged_file(here):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    (here / "b.jsonl.zst").write_bytes(packer.compress(jsonl(TEXTS)) + packer.flush())
    code = """
        import resource
        from fastbpe.corpus import tokenize

        resource.setrlimit(resource.RLIMIT_AS, (1800 << 20,) * 2)
        try:
            tokenize(["a.jsonl", "b.jsonl.zst"], "out", on_error="skip", num_threads=1)
        except MemoryError as error:
            print(error)
        """
    assert "run the same command to resume" in run_python(code, OPENBLAS_NUM_THREADS="1")
    assert tokenize(["a.jsonl", "b.jsonl.zst"], "out", on_error="skip").skipped == 0
    assert read_back(here / "out") == expected(TEXTS * 2)


@pytest.mark.parametrize("url", ["ftp://bucket/x", "https://example.invalid/x", pathlib.Path("hdfs://name/x")], ids=str)
def test_a_url_is_never_taken_for_a_local_path(url, here):
    for call in (
        lambda: tokenize("a.jsonl", url),
        lambda: read_documents(url),
        lambda: verify(url),
        lambda: fastbpe.open_corpus(url),
        lambda: ours("gpt2").save(f"{url}.json"),
    ):
        with pytest.raises(ValueError, match="is a URL"):
            call()
    assert "is a URL" in run_command("train", "a.jsonl", "--vocab-size", "257", "-o", f"{url}.json", status=1)
    assert os.listdir() == ["a.jsonl"]


def test_a_rank_reads_only_its_own_units_checkpoints(here, monkeypatch):
    (here / "a.jsonl").write_bytes(jsonl(documents(400)))
    read, steps = set(), workspace.Workspace.checkpoints
    monkeypatch.setattr(
        workspace.Workspace, "checkpoints", lambda self, unit: read.add(unit.number) or steps(self, unit)
    )
    for rank, left in [(1, (0, 2)), (2, (0,))]:
        read.clear()
        assert tokenize("a.jsonl", "out", shard_size=4000, rank=rank, world_size=3).ranks_left == left
        assert {number % 3 for number in read} == {rank}
    (here / "out" / "shard-00001-00000.ids.npy").unlink()
    assert tokenize("a.jsonl", "out", shard_size=4000, rank=0, world_size=3).ranks_left == (1,)
    assert tokenize("a.jsonl", "out", shard_size=4000, rank=1, world_size=3).finished
    assert read_back(here / "out") == expected(documents(400))


def test_training_into_the_folder_that_is_read(here):
    command = ["train", ".", "--vocab-size", "260", "-o", "tokenizer.json", "--force", "-q"]
    run_command(*command)
    first = (here / "tokenizer.json").read_bytes()
    run_command(*command)
    assert (here / "tokenizer.json").read_bytes() == first
    command[1] = "tokenizer.json"
    assert "both an input and the output" in run_command(*command, status=1)


def test_a_chart_that_cannot_be_written_fails_before_the_count(here):
    (here / "folder.png").mkdir()
    for path in ("a.jsonl/chart.png", "folder.png"):
        assert path in run_command("compare", "a.jsonl", "--plot", path, status=1)  # which also requires no output


def test_shuffled_reads_hold_no_descriptors(here):
    texts = documents(200, longest=50)
    (here / "a.jsonl").write_bytes(jsonl(texts))
    assert tokenize("a.jsonl", "out", shard_size=1).shards == 200
    code = """
        import builtins, random, resource
        import fastbpe

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        corpus = fastbpe.open_corpus("out")
        kept = {index: corpus[index] for index in random.Random(0).sample(range(200), 200)}
        builtins.open = None  # every shard stays mapped
        print([corpus[index].tolist() for index in range(200)])
        """
    assert json.loads(run_python(code)) == expected(texts)


@pytest.mark.skipif(bool(_core.SANITIZER), reason="a sanitizer adds memory of its own")
@pytest.mark.parametrize("kind", ["one wide character", "one piece", "many values"])
def test_a_large_record_takes_at_most_nine_times_its_size(kind, here):
    size = 20_000_000
    record = {
        "one wide character": lambda: {"text": "1," * (size // 2) + "🦊\ud800"},
        "one piece": lambda: {
            "text": random.Random(0).randbytes(size).translate(bytes(range(97, 113)) * 16).decode() + "🦊"
        },
        "many values": lambda: {"text": "a", "other": [{}] * (size // 3)},
    }[kind]()
    (here / "b.jsonl").write_text(json.dumps(record, separators=",:"))
    assert memory_to_tokenize("a.jsonl", "b.jsonl", "o200k_base") < 9 * size
    assert fastbpe.open_corpus("large")[0][:-1].tolist() == ours("o200k_base").encode(record["text"])


def test_the_oldest_pyarrow_that_is_allowed(here):
    oldest = (resources.ROOT / "pyproject.toml").read_text().split('arrow = ["pyarrow>=')[1].split('"')[0]
    site = resources.installed_apart(f"pyarrow=={oldest}.0.0", "numpy==1.26.*")
    (here / "pandas.py").write_text("raise ImportError")  # the one that is installed needs a newer NumPy
    code = """
        import fastbpe, pyarrow, pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"text": ["Hello"]}), "a.parquet")
        batch = fastbpe.get_encoding("gpt2").encode_batch_to_numpy(fastbpe.corpus.read_documents("a.parquet"))
        print(pyarrow.__version__, batch.to_arrow().to_pylist())
        """
    assert run_python(code, PYTHONPATH=str(site)) == f"{oldest}.0.0 [[15496]]"
