"""Reading merges from the text of a tokenizer.json, against parsing the whole file first."""

import json
import random

import pytest
import toy_models

import fastbpe
from fastbpe import _core
from fastbpe._formats.common import json_merges

VOCAB = {"a": 0, "b": 1, "ab": 2, '"': 3, 'a"': 4, "🦊": 5, "🦊a": 6, "\ufffd": 7, "a\ufffd": 8, " ": 9, "a ": 10}


def outcomes(path, monkeypatch):
    """What a load gives with every list of merges left as text, and with none."""
    found = []
    for least in (1, 2**60):
        monkeypatch.setattr(json_merges, "MIN_BYTES", least)
        try:
            spec = fastbpe.from_file(path)._to_spec()
            found.append((vars(spec.model.tokens.packed()), spec.model[1:]))
        except ValueError as error:
            found.append(str(error))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_any_spelling_of_a_file_gives_the_same_model(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    content = toy_models.random_tokenizer(rng)
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in content["model"]["merges"]]
    content["model"]["merges"] = [rng.choice([pair, " ".join(pair)]) for pair in pairs]
    text = json.dumps(content, indent=rng.choice([None, 2]), ensure_ascii=seed % 2, sort_keys=seed % 3 == 0)
    (tmp_path / "toy.json").write_text(text, encoding="utf-8")
    quick, plain = outcomes(tmp_path / "toy.json", monkeypatch)
    assert quick == plain


@pytest.mark.parametrize("ensure_ascii", [False, True])
def test_usual_merges_need_no_parsing(ensure_ascii):
    merges = ["a b", ["a", '"'], "🦊 a", ["a", " "]]
    text = json.dumps({"merges": [1], "model": {"merges": merges, "x": []}}, ensure_ascii=ensure_ascii).encode()
    start, end = _core.find_json_merges(text)
    assert (_core.resolve_json_merges(text[start:end], VOCAB), -1) == _core.resolve_merges(merges, VOCAB, "")


@pytest.mark.parametrize(
    "model",
    [
        rb'"merges": ["#version: 0.2", "a b"]',
        rb'"merges": ["a b", "a  "]',
        rb'"merges": ["a b", "ab"]',
        rb'"merges": ["a b", "b a"]',
        rb'"merges": [["a", "b", "a"]]',
        rb'"merges": [["a", 1]]',
        rb'"merges": [["a", "\ud800"]]',
        b'"merges": [["a", "\xff"]]',
        rb'"merges": []',
        b'"merges": [' + b"1" * 5000 + b"]",
        rb'"merges": ["a b",]',
        rb'"merges": ["a b"], "merges": ["b a"]',
        rb'"merges": ["a b"], "merges": null',
        rb'"merges": ["a b"]}, "model": {"type": "BPE"',
        rb'"merges": ["a b"]}, "model.merges": ["b a"], "decoder": {',
        rb'"merges": ["a b"]}} {',
        b'"merges": [' + b"[" * 200 + b"]" * 200 + b"]",
    ],
)
def test_unusual_merges_give_the_same_model_or_error(model, tmp_path, monkeypatch):
    (tmp_path / "toy.json").write_bytes(b'{"model": {"vocab": %s, %s}}' % (json.dumps(VOCAB).encode(), model))
    quick, plain = outcomes(tmp_path / "toy.json", monkeypatch)
    assert quick == plain
