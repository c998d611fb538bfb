"""The edge splitter and the cache for sentencepiece's Unigram, against the plain chain of steps and whole texts."""

import json
import os
import random

import numpy as np
import pytest
import resources
import sentencepiece
from real_models import MARK, assert_divisions_are_safe
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from support import assert_same

import fastbpe
from fastbpe._compile import assembly

SEEDS = range(int(os.environ.get("FASTBPE_TEST_SEEDS", 400)) // 10)
SYMBOLS = [*"ab1.,_~", *" \t\n\x0b\x1c\x7f\x85\xa0\u2003\u3000", *"é¡—、中", MARK, "\U00010100", "\U0001f98a"]
T5_STEPS = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": MARK, "prepend_scheme": "always"}]


def with_and_without_shortcuts(path, monkeypatch):
    quick = fastbpe.from_file(path)
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "_kind_of_pieces", lambda *_: assembly.EXACT_PIECES)
        plain = fastbpe.from_file(path)
    assert "word edges" in quick._bpe_engine.splitter.description
    assert "word edges" not in plain._bpe_engine.splitter.description
    return quick, plain


def assert_same_batches(quick, plain, texts):
    ours, expected = (one.encode_batch_to_numpy(texts, spans=True) for one in (quick, plain))
    assert np.array_equal(ours.offsets, expected.offsets)
    assert np.array_equal(ours.ids, expected.ids)
    assert np.array_equal(ours.spans, expected.spans)
    assert np.array_equal(quick.encode_batch_to_numpy(texts).ids, expected.ids)
    ours, expected = (one.model_inputs(texts, pad_id=0, return_word_ids=True) for one in (quick, plain))
    assert np.array_equal(ours["word_ids"], expected["word_ids"])


def runs_of_symbols(rng):
    """Some runs are longer than the splitter's block."""
    runs = (rng.choice(SYMBOLS) * rng.choices([1, 2, 3, 700, 5000], [300, 40, 20, 2, 1])[0] for _ in range(3000))
    return "".join(next(runs) for _ in range(rng.choice([0, 1, 2, 9, 3000])))


@pytest.mark.parametrize("chain", ["BERT", "T5"])
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_word_edges_are_those_of_the_chain(chain, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    tokens = list(dict.fromkeys(["?", *SYMBOLS, *("".join(rng.choices([*"ab1.é", MARK], k=2)) for _ in range(30))]))
    if chain == "BERT":
        vocab = {token: id for id, token in enumerate([*tokens, *(f"##{token}" for token in tokens)])}
        options = {"unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 1000}
        content = {"pre_tokenizer": {"type": "BertPreTokenizer"}, "model": {"type": "WordPiece", "vocab": vocab}}
    else:
        options = {"unk_id": 0, "vocab": [[token, -1 - rng.random()] for token in tokens]}
        content = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": T5_STEPS}, "model": {"type": "Unigram"}}
    content["model"] |= options
    (tmp_path / "toy.json").write_text(json.dumps(content))
    quick, plain = with_and_without_shortcuts(tmp_path / "toy.json", monkeypatch)
    texts = [runs_of_symbols(rng) for _ in range(30)]
    assert_same_batches(quick, plain, texts)
    for text in texts:
        assert_divisions_are_safe(quick, text[:200])


def near_ties(rng, size):
    """Each pair of letters scores about what its letters do, by a margin that rounding may or may not overturn."""
    proto = ModelProto()
    proto.trainer_spec.model_type = 1
    proto.normalizer_spec.add_dummy_prefix = True
    proto.pieces.add(piece="<unk>", type=2)
    proto.pieces.add(piece="<s>", type=3)
    scores = {letter: -size * rng.uniform(0.5, 1) for letter in "abcd" + MARK}
    pairs = {first + second: scores[first] + scores[second] for first in scores for second in "abcd"}
    margins = [0, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1]
    scores |= {pair: score + rng.choice([-1, 1]) * rng.choice(margins) for pair, score in pairs.items()}
    for piece, score in scores.items():
        proto.pieces.add(piece=piece, score=score)
    return proto.SerializeToString()


@pytest.mark.parametrize("seed", SEEDS)
def test_cached_words_follow_the_rounding_of_a_long_sum(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    path = tmp_path / "toy.model"
    path.write_bytes(near_ties(rng, rng.choice([5, 30, 300])))
    quick, plain = with_and_without_shortcuts(path, monkeypatch)
    reference = sentencepiece.SentencePieceProcessor(str(path))
    words = ["".join(rng.choices("abcd?", [9, 9, 9, 9, 1], k=rng.choice([1, 2, 2, 3, 6, 40]))) for _ in range(80)]
    texts = [" ".join(rng.choices(words, k=count)) for count in (3, 9000, 0, 1, 500, 9000, 20)]
    expected = reference.encode(texts)
    assert expected[1] != [token for ids in reference.encode(texts[1].split()) for token in ids], "no tie matters"
    assert_same(texts, quick.encode_ordinary_batch(texts), expected)
    assert_same_batches(quick, plain, texts)
    marked = "<s>".join(texts)
    assert quick.encode(marked, allowed_special="all") == plain.encode(marked, allowed_special="all")


def test_t5_on_one_long_document():
    path = resources.from_hub("google-t5/t5-small", "spiece.model")
    text = "\n".join(resources.real_text("english") + resources.real_text("code"))[:1_000_000]
    assert fastbpe.from_file(path).encode_ordinary(text) == sentencepiece.SentencePieceProcessor(str(path)).encode(text)
