"""The native scanner gives what the `json` module gives."""

import json
import random

import pytest
from corpus_files import TEXTS, expected, jsonl, read_back
from file_targets import json_line
from hypothesis import given
from hypothesis import strategies as st

from fastbpe._documents import documents
from fastbpe._documents.options import ReadOptions, RecordBlock, Unreadable
from fastbpe.corpus import read_documents, tokenize

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=40),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "doc", "é", ""]), inner),
)


@pytest.fixture
def native_only(monkeypatch):
    monkeypatch.setattr(documents, "parse_json", None)


@given(st.text(st.characters(), max_size=80), VALUES, st.booleans(), st.randoms())
def test_random_and_mutated_lines(text, other, escaped, rng):
    record = {"before": other, "text": text, "doc": {"doc": other, "text": text}, "after": other}
    line = json.dumps(record, ensure_ascii=escaped).encode(errors="replace")
    json_line(line)
    for _ in range(50):
        at = rng.randrange(len(line))
        inserted = bytes(rng.choices(b'{}[],:"\\u0d8.-e \n\0\xc3', k=rng.randrange(2)))
        json_line(line[:at] + inserted + line[at + rng.randrange(2) :])


def random_object(rng, depth=0):
    """With keys that repeat, and that have dots."""
    keys = rng.choices(["a", "b", "a.b", "b.a", "a.b.a", r"\u0061"], k=rng.randrange(5))
    values = ['""', "null", "[{}]", *(f'"{rng.random()}{end}"' for end in ("", r"\n", r"\ud800"))]
    pairs = (
        f'"{key}":{random_object(rng, depth + 1) if rng.random() * depth < 0.6 > rng.random() else rng.choice(values)}'
        for key in keys
    )
    return "{" + ",".join(pairs) + "}"


@pytest.mark.parametrize("field", ["a", "a.b", "a.b.a"])
@pytest.mark.parametrize("skip_empty", [False, True])
def test_nested_and_repeated_keys(field, skip_empty):
    rng = random.Random(0)
    lines = [b"\xef\xbb\xbf" * (rng.random() < 0.1) + random_object(rng).encode() for _ in range(1500)]
    wanted = {}
    for number, line in enumerate(lines):
        try:
            wanted[number] = documents.parse_json(line, field, skip_empty)
        except Unreadable:
            wanted[number] = None
    found = documents.parse_block(
        RecordBlock(lines, 0, None, 0), "jsonl", ReadOptions(field=field, skip_empty=skip_empty)
    )
    texts = {number: text for number, text in wanted.items() if text or (text == "" and not skip_empty)}
    assert list(zip(found.records.tolist(), found.decoded(), strict=True)) == list(texts.items()) and len(texts) > 100
    assert [problem.record for problem in found.problems] == [number for number in wanted if wanted[number] is None]


@pytest.mark.parametrize(
    ("line", "field", "text"),
    [
        ('{"text": "a", "text": "b"}', "text", "b"),
        ('{"doc": {"body": "a"}}', "doc.body", "a"),
        ('{"doc.body": "a", "doc": {"body": "b"}}', "doc.body", "a"),
        ('{"doc": {"body": "b"}, "doc.body": "a"}', "doc.body", "a"),
        ('{"a": ' + "[" * 1000 + "]" * 1000 + ', "text": "deep"}', "text", "deep"),
    ],
    ids=range(5),
)
def test_which_field_is_taken(line, field, text, tmp_path, native_only):
    (tmp_path / "a.jsonl").write_text(line)
    assert list(read_documents(tmp_path, field=field)) == [text]


def test_a_missing_nested_field_lists_its_neighbors(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"doc": {"body": "a"}}')
    with pytest.raises(ValueError, match=r"no field 'doc\.text'\. The fields are 'doc\.body'"):
        list(read_documents(tmp_path, field="doc.text"))
    with pytest.raises(ValueError, match=r'is an object.*field="doc\.NAME"'):
        list(read_documents(tmp_path, field="doc"))


def test_usual_lines_need_no_python(tmp_path, native_only):
    texts = [*TEXTS, "a lone \udc80"]
    (tmp_path / "a.jsonl").write_bytes(jsonl(texts) + b"\r\n" + jsonl(TEXTS, ensure_ascii=False))
    tokenize(tmp_path, tmp_path / "out")
    assert read_back(tmp_path / "out") == expected(texts + TEXTS)
