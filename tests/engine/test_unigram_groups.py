"""Unigram on groups of words, against tokenizers, which runs the plain algorithm on one word at a time."""

import json
import os
import random

import pytest
import tokenizers
from support import assert_same
from toy_models import added_token

import fastbpe

SEEDS = range(int(os.environ.get("FASTBPE_TEST_SEEDS", 400)) // 10)
LETTERS = "aabé中🦊"


def both(path, vocab, special=()):
    added = [added_token(text) | {"special": True, "id": [name for name, _ in vocab].index(text)} for text in special]
    model = {"type": "Unigram", "unk_id": 0, "vocab": vocab}
    content = {"version": "1.0", "added_tokens": added, "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model}
    path.write_text(json.dumps(content))
    return fastbpe.from_file(path), tokenizers.Tokenizer.from_file(str(path))


def assert_agree(ours, reference, texts):
    rows = reference.encode_batch(texts)
    assert_same(texts, ours.encode_batch(texts, allowed_special="all"), [row.ids for row in rows])
    spans = ours.encode_batch_to_numpy(texts, allowed_special="all", spans=True).spans
    assert spans.tolist() == [list(span) for row in rows for span in row.offsets]


@pytest.mark.parametrize("seed", SEEDS)
def test_ties_unknown_characters_and_words_of_every_length(seed, tmp_path):
    rng = random.Random(seed)
    names = dict.fromkeys("".join(rng.choices(LETTERS, k=rng.randint(1, 5))) for _ in range(rng.choice([8, 200])))
    # Whole numbers tie exactly, and tenths tie but for rounding.
    step = rng.choice([1, 0.1])
    vocab = [["<unk>", 0], *([name, -step * (len(name) + rng.randint(0, 2))] for name in names)]
    lengths = rng.choices([1, 3, 9, 60, 400, 1100], [50, 50, 50, 10, 2, 1], k=600)
    words = ["".join(rng.choices(LETTERS + "?", k=length)) for length in lengths]
    assert_agree(*both(tmp_path / "toy.json", vocab), [" ".join(words[:500]), *words[500:]])


def test_words_that_just_fit_a_group_or_have_too_many_tokens(tmp_path):
    vocab = [["<unk>", 0], ["b", -1], *(["a" * size, -1 - size % 7 / 3] for size in range(1, 90))]
    words = [letter * size for letter in "ab" for size in (*range(1, 260, 3), *range(1015, 1030))]
    assert_agree(*both(tmp_path / "toy.json", vocab), [" ".join(words)])


def test_a_word_that_spells_a_special_token_among_others(tmp_path):
    ours, _ = both(tmp_path / "toy.json", [["<unk>", 0], ["a", -2], ["b", -2], ["ba", -1], ["ab", -1]], ["ab"])
    assert ours.encode_ordinary("ba ab bba a") == [3, 1, 2, 2, 3, 1]
    assert ours.encode("ba ab bba a", allowed_special="all") == [3, 4, 2, 3, 1]


def test_byte_fallback_is_refused_if_the_space_mark_is_the_unknown_token(tmp_path):
    """tokenizers gives the mark's three bytes, and the engine has a space in their place."""
    vocab = [[name, -1] for name in ("▁", "a", *(f"<0x{byte:02X}>" for byte in range(256)))]
    model = {"type": "Unigram", "unk_id": 0, "byte_fallback": True, "vocab": vocab}
    steps = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    (tmp_path / "toy.json").write_text(json.dumps({"pre_tokenizer": steps, "model": model}))
    with pytest.raises(ValueError, match="in the unknown token is not supported"):
        fastbpe.from_file(tmp_path / "toy.json")
