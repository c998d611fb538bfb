"""`fastbpe pack`. tests/large/test_fine_tuning.py gives its files to the trainers themselves."""

import json
import os
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest
from chat_files import model, records, write_lines
from corpus_files import snapshot
from support import run_command, run_python

import fastbpe
from fastbpe.corpus import export, pack, tokenize


@pytest.fixture(autouse=True)
def corpus(here):
    tokenize(write_lines(here / "a.jsonl", records(40, longest=12)), "chat", model()[1], chat=True)
    return fastbpe.open_corpus("chat")


def test_for_trl(corpus, monkeypatch):
    monkeypatch.setattr(export, "_GROUP_TOKENS", 1000)
    summary = pack("chat", "out", length=150, format="trl", seed=3, too_long="truncate")
    rows = corpus.packed(150, seed=3, too_long="truncate")
    dataset = datasets.load_dataset("out", split="train", cache_dir="cache")
    names = ["input_ids", "labels", "seq_lengths"]
    assert dataset.features == {name: datasets.List(datasets.Value("int32")) for name in names}
    assert (
        dataset.to_list() == pq.read_table("out").to_pylist() == [{n: row[n].tolist() for n in names} for row in rows]
    )
    assert (summary.rows, summary.fill, summary.truncated) == (len(rows), rows.fill, len(rows.long_documents))
    assert summary.trained_tokens == sum((row["labels"] != -100).sum() for row in rows)


def test_for_megatron_bridge(corpus):
    path = pack("chat", "rows.idx.parquet", length=512, format="megatron-bridge").path
    table = pq.read_table(path)
    assert str(table.schema.field("loss_mask").type.value_type) == "int8"
    rows = corpus.packed(512)
    for index, row in enumerate(table.to_pylist()):
        documents = rows.documents(index)
        assert row["input_ids"] == [token for document in documents for token in corpus[document]]
        assert row["loss_mask"] == [value for document in documents for value in [*corpus.mask(document)[1:], 0]]
        assert row["seq_start_id"] == [sum(len(corpus[one]) for one in documents[:n]) for n in range(len(documents))]
    with pytest.raises(ValueError, match=r"must end in \.idx\.parquet"):
        pack("chat", "other.parquet", length=512, format="megatron-bridge")


@pytest.mark.parametrize(("too_long", "done"), [("split", "split"), ("truncate", "truncated"), ("drop", "dropped")])
def test_the_command_reports_every_long_document(corpus, too_long, done):
    command = ["pack", "chat", "--length", "150", "-o", "out", "--format", "trl"]
    assert "--too-long drop" in run_command(*command, status=1)
    assert not Path("out").exists()
    printed = run_command(*command, "--too-long", too_long)
    long = [number for number, ids in enumerate(corpus) if len(ids) > 150]
    assert f"{done.capitalize()}: {len(long)} documents" in printed
    assert f"{corpus.packed(150, too_long=too_long).fill:.2%} full" in printed
    assert list(map(json.loads, Path("out/_too_long.jsonl").read_text().splitlines())) == [
        {"document": n, "file": os.path.abspath("a.jsonl"), "line": n + 1, "tokens": len(corpus[n]), "action": done}
        for n in long
    ]


def test_nothing_is_half_written_or_overwritten(monkeypatch):
    run_python("""
        import os
        from fastbpe.corpus import export
        export.Progress.advance = lambda *arguments: os._exit(0)
        export.pack("chat", "out", length=512, format="trl")
    """)
    assert [name[0] for name in os.listdir("out")] == ["."]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(export.Progress, "advance", lambda *arguments: 1 / 0)
        pack("chat", "out", length=512, format="trl")
    assert not os.listdir("out")
    pack("chat", "out", length=512, format="trl")
    for output, message in (("out", "exists already"), ("chat", "contains other files")):
        with pytest.raises(ValueError, match=message):
            pack("chat", output, length=512, format="trl")
    with pytest.raises(ValueError, match="no rows"):
        pack("chat", "none", length=2, format="trl", too_long="drop")


def test_into_a_store(bucket):
    for output in ("out", bucket / "out"):
        pack("chat", output, length=150, format="trl", too_long="drop")
    assert bucket.snapshot("out") == snapshot(Path("out"))
