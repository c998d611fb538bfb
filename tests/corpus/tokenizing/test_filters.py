"""`where`, `min_tokens` and `max_tokens`."""

import csv
import datetime
import decimal
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chat_files import write_lines
from corpus_files import documents, expected, jsonl, read_back, snapshot
from file_targets import json_conditions
from pyarrow import feather
from support import run_command

import fastbpe
from fastbpe._documents import documents as parsing
from fastbpe.corpus import read_documents, tokenize

pytestmark = pytest.mark.usefixtures("here")
ROWS = [
    {"text": f"t{number}", "meta": {"score": number / 4, "lang": ("en", "fr", "é")[number % 3], "ok": number % 2 == 0}}
    for number in range(24)
]


def write_table(path, delimiter):
    with path.open("w", newline="") as file:
        lines = [[row["text"], *row["meta"].values()] for row in ROWS]
        csv.writer(file, delimiter=delimiter).writerows(
            [["Export"], [], ["Text", "META.score", "meta.lang", "meta.ok"], *lines]
        )


WRITERS = {
    "a.jsonl": lambda path: write_lines(path, ROWS),
    "a.json": lambda path: path.write_text(json.dumps(ROWS, indent=1)),
    "a.parquet": lambda path: pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=5),
    "a.arrow": lambda path: feather.write_feather(pa.Table.from_pylist(ROWS), path, chunksize=5),
    "a.csv": lambda path: write_table(path, ";"),
    "a.tsv": lambda path: write_table(path, "\t"),
}
CONDITIONS = {
    ("meta.score>=3",): lambda meta: meta["score"] >= 3,
    ("meta.score < 1.25",): lambda meta: meta["score"] < 1.25,
    ("meta.score==2",): lambda meta: meta["score"] == 2,
    ("meta.lang!=en", "meta.score>1e0"): lambda meta: meta["lang"] != "en" and meta["score"] > 1,
    ("meta.lang>'fr'",): lambda meta: meta["lang"] == "é",
    ("meta.ok=True", "meta.score<=2", "meta.lang!=null"): lambda meta: meta["ok"] and meta["score"] <= 2,
}


@pytest.mark.parametrize("name", WRITERS)
def test_conditions_in_every_format(name):
    WRITERS[name](Path(name))
    for number, (where, holds) in enumerate(CONDITIONS.items()):
        kept = [place for place, row in enumerate(ROWS) if holds(row["meta"])]
        summary = tokenize(name, f"out{number}", where=where, shard_size=10)
        assert read_back(Path(f"out{number}")) == expected([f"t{place}" for place in kept])
        assert (summary.filtered_out, summary.skipped) == (len(ROWS) - len(kept), 0)
        corpus = fastbpe.open_corpus(f"out{number}")
        first_line = 4 if name.endswith("sv") else 1
        assert [corpus.origin(index)[1] - first_line for index in range(len(corpus))] == kept
        assert list(read_documents(name, where=where)) == [f"t{place}" for place in kept]
    with pytest.raises(ValueError, match=r"there is no field 'meta.rank'.*`where`"):
        tokenize(name, "out", where=["meta.score>99", "meta.rank=1"])
    with pytest.raises(ValueError, match="left out every document: 24 by `where`"):
        tokenize(name, "out", where="meta.score>99")


def test_python_parses_no_usual_record(monkeypatch):
    rng = random.Random(0)
    rows = [row | {"p": rng.random(), "id": str(number)} for number, row in enumerate(ROWS)]
    write_lines(Path("a.jsonl"), rows)
    monkeypatch.setattr(parsing, "parse_json", None)
    for where in CONDITIONS:
        assert list(read_documents("a.jsonl", where=where))
    wanted = [row["text"] for row in rows[3:] if row["p"] > 0.3]
    assert list(read_documents("a.jsonl", where=["p>0.3", "id>=3"])) == wanted


def test_the_engine_agrees_with_python():
    rng = random.Random(0)
    values = [
        "0", "-0", "3", "3.0", "0.3e1", "30E-1", "2.9999999999999999", "3.0000000000000001", "3.000000000000001", "0.1",
        "0.10000000000000001", "1e-400", "1e99", "1e999", "-1e+5", "9007199254740993", "9007199254740992.0", "NaN",
        "-Infinity", "true", "false", "null", "[3]", '{"a":3}', '""', '"3"', '" 3"', '"03"', '"3x"', '"en"', '"true"',
        '"\\u0065n"', '"\\ud800"', '"é"', '"null"', "1" * 400,
    ]  # fmt: skip
    decided = 0
    for value in values * 4:
        line = rng.choice(['{"a":%s}', '{"a":1,"a" : %s }', '{"a":{"a":%s},"b":1}', '{"a.a":%s,"a":{"a":3}}']) % value
        decided += json_conditions(line.encode())
        at = rng.randrange(len(line))
        json_conditions((line[:at] + rng.choice('"{},:e.-0 ') + line[at + rng.randrange(2) :]).encode())
    assert decided > 1000


def test_values_that_cannot_be_compared():
    rows = [{"text": "a", "n": 5}, {"text": "b", "n": None}, {"text": "c", "n": "five"}, {"text": None, "n": 0}]
    write_lines(Path("a.jsonl"), rows)
    with pytest.raises(ValueError, match=r"line 2: the field 'n' is null.*n!=null"):
        list(read_documents("a.jsonl", where="n>1"))
    with pytest.raises(ValueError, match=r"line 3: the field 'n' is 'five'.*in quotes"):
        list(read_documents("a.jsonl", where=["n>1", "n!=null"]))
    summary = tokenize("a.jsonl", "out", where="n>1", on_error="skip")
    assert (summary.documents, summary.skipped, summary.filtered_out) == (1, 2, 1)


def test_arrows_types_compare_as_they_are_written():
    columns = {
        "text": ["a", "b"],
        "short": pa.array([0.6, 0.7], pa.float32()),
        "day": [datetime.date(2023, 5, 1), datetime.date(2024, 1, 1)],
        "price": [decimal.Decimal("0.10"), decimal.Decimal("1.10")],
        "id": [2**60, 2**60 + 1],
        "kind": pa.array(["x", "y"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), "a.parquet")
    for where in ("short>=0.7", "day>=2024-01-01", "price=1.1", f"id={2**60 + 1}", "kind=y", "text=b"):
        assert list(read_documents("a.parquet", where=where)) == ["b"]


@pytest.mark.parametrize("where", ["score", ">3", "a=", "a=>3", "a<>3", "a>1 and b<2", "a>true", "a=1e999", "a=\udc80"])
def test_a_condition_that_is_not_one(where):
    with pytest.raises(ValueError, match=r"^`where` "):
        tokenize(write_lines(Path("a.jsonl"), ROWS), "out", where=where)


def test_plain_text_has_no_fields():
    Path("a.txt").write_text("a")
    with pytest.raises(ValueError, match="is read as plain text"):
        tokenize([write_lines(Path("a.jsonl"), ROWS), "a.txt"], "out", where="a=1")


def test_lengths_count_the_markers_and_the_counts_survive_resuming():
    texts = documents(400, longest=400)
    Path("a.jsonl").write_bytes(jsonl(texts[:300]) + b"{bad\n" + jsonl(texts[300:]))
    options = {"min_tokens": 30, "max_tokens": 90, "where": "id!=7", "shard_size": 5000, "bos": "eot"}
    with pytest.raises(ValueError, match="line 301"):
        tokenize("a.jsonl", "resumed", **options)
    assert list(Path("resumed").glob("*.ids.npy"))
    summary = tokenize("a.jsonl", "resumed", on_error="skip", **options)
    tokenize("a.jsonl", "clean", on_error="skip", **options)
    assert snapshot(Path("resumed")) == snapshot(Path("clean"))
    rows = {place: ids for place, ids in enumerate(expected(texts, before=[50256])) if place % 300 != 7}
    kept = {place: ids for place, ids in rows.items() if 30 <= len(ids) <= 90}
    corpus = fastbpe.open_corpus("clean")
    assert [ids.tolist() for ids in corpus] == list(kept.values())
    assert [corpus.origin(index)[1] for index in range(len(kept))] == [place + 1 + (place >= 300) for place in kept]
    short = sum(len(ids) < 30 for ids in rows.values())
    assert (summary.filtered_out, summary.too_short, summary.too_long) == (2, short, len(rows) - len(kept) - short)
    assert f"Left out by --min-tokens: {short} documents" in run_command("peek", "clean")
    with pytest.raises(ValueError, match="nothing would be left"):
        tokenize("a.jsonl", "out", min_tokens=5, max_tokens=4)
