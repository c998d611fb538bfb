"""Spans in batches, against tokenizers and against the tokens' own bytes."""

import itertools
import json
import pickle
import random

import encoder_models
import numpy as np
import pyarrow as pa
import pytest
import real_models
import resources
import tokenizers
from real_models import tricky_texts
from support import FAMILIES, assert_same, ours, random_texts, theirs
from toy_models import ALPHABET, load, random_tokenizer, random_words
from toy_piece_models import LETTERS, encoded_by, random_piece_tokenizer

from fastbpe import _core


def spans_by_document(batch):
    assert batch.spans.shape == (len(batch.ids), 2) and batch.spans.dtype == np.int64
    spans = list(map(tuple, batch.spans.tolist()))
    return [spans[start:end] for start, end in itertools.pairwise(batch.offsets.tolist())]


def spans_from_bytes(reference, text):
    """A token's span is the characters that its bytes touch."""
    owners = [place for place, character in enumerate(text) for _ in character.encode()]
    ends = itertools.accumulate(map(len, reference.decode_tokens_bytes(reference.encode_ordinary(text))), initial=0)
    return [(owners[start], owners[end - 1] + 1) for start, end in itertools.pairwise(ends)]


@pytest.mark.parametrize("form", [list, lambda texts: [text.encode() for text in texts], pa.array], ids=range(3))
@pytest.mark.parametrize("name", FAMILIES)
def test_spans_are_the_characters_of_tiktokens_tokens(name, form):
    short = random_texts(300, 200)
    texts = [*short, "".join(short) * 9, "", "中文" * 3000, "x" * 70_000, *short]  # one is divided among threads
    expected = [spans_from_bytes(theirs(name), text) for text in texts]
    for threads in (1, 2):  # the second pass meets a full cache
        batch = ours(name).encode_batch_to_numpy(form(texts), spans=True, num_threads=threads)
        assert_same(texts, batch.tolist(), theirs(name).encode_ordinary_batch(texts))
        assert_same(texts, spans_by_document(batch), expected)


def assert_spans_of_tokenizers(encoding, reference, texts):
    reference.post_processor = None  # some trim the spans
    reference.no_truncation()
    reference.no_padding()
    expected = encoded_by(reference, texts)
    for _ in range(2):
        batch = encoding.encode_batch_to_numpy(list(expected), allowed_special="all", spans=True, num_threads=2)
        assert_same(expected, batch.tolist(), [one.ids for one in expected.values()])
        assert_same(expected, spans_by_document(batch), [one.offsets for one in expected.values()])
    return expected


def assert_aligned(encoding, expected):
    for text, one in expected.items():
        spans, words = _core.align(encoding._bpe_engine, text)
        assert np.frombuffer(spans, np.int64).reshape(-1, 2).tolist() == list(map(list, one.offsets)), text
        assert np.frombuffer(words, np.uint32).tolist() == one.word_ids, text


@pytest.mark.parametrize("seed", range(1000, 1080))
def test_random_wordpiece_unigram_and_bpe(seed, tmp_path):
    rng = random.Random(seed)
    content = random_piece_tokenizer(rng)
    added = [token["content"] for token in content["added_tokens"]]
    texts = random_words(rng, [*LETTERS, *added], 60) + tricky_texts(added, 15, seed=seed)
    encoding = load(content, tmp_path)
    assert_aligned(
        encoding, assert_spans_of_tokenizers(encoding, tokenizers.Tokenizer.from_str(json.dumps(content)), texts)
    )


def loses_text(content):
    """After a byte that has no token, tokenizers shifts the spans of the rest of the piece."""
    return not content["model"]["byte_fallback"] and sum(len(token) == 1 for token in content["model"]["vocab"]) < 257


@pytest.mark.parametrize("seed", range(120))
def test_random_plain_bpe(seed, tmp_path):
    rng = random.Random(seed)
    content = random_tokenizer(rng, any_order=seed % 3 == 0)
    while loses_text(content):
        content = random_tokenizer(rng, any_order=seed % 3 == 0)
    added = [token["content"] for token in content["added_tokens"]]
    encoding = load(content, tmp_path)
    expected = encoded_by(tokenizers.Tokenizer.from_str(json.dumps(content)), random_words(rng, ALPHABET + added, 60))
    assert_aligned(encoding, expected)
    # Our own spans differ from those only for a prefix space, and where a normal form joins characters.
    batch = encoding.encode_batch_to_numpy(list(expected), allowed_special="all", spans=True)
    has_prefix = "prepend" in json.dumps(content).replace('"prepend_scheme": "never"', "")
    has_prefix |= '"add_prefix_space": true' in json.dumps(content)
    for (text, one), spans in zip(expected.items(), spans_by_document(batch), strict=True):
        if not {"\u0301", "\u0323"} & set(text):
            for (start, end), (their_start, their_end) in zip(spans, one.offsets, strict=True):
                assert start == their_start and (end == their_end or (has_prefix and end <= their_end)), text


@pytest.mark.parametrize("name", ["gpt2", "roberta", "deepseek"])
def test_real_bpe(name):
    texts = resources.real_texts()[::4]
    reference = tokenizers.Tokenizer.from_file(str(real_models.path_of(name)))
    assert_spans_of_tokenizers(real_models.ours(name), reference, [*texts, "".join(texts)])


@pytest.mark.parametrize("name", ["bert", "t5", "xlmr"])
def test_real_encoders(name):
    texts = resources.real_texts()[::4]
    reference = tokenizers.Tokenizer.from_file(str(encoder_models.path_of(name)))
    assert_spans_of_tokenizers(encoder_models.ours(name), reference, [*texts, "".join(texts)])


def test_markers_have_empty_spans_at_the_start():
    encoding = ours("gpt2")
    texts = ["", "é<|endoftext|>", "word " * 50_000]
    batch = encoding.encode_batch_to_numpy(texts, bos=1, eos=2, allowed_special="all", spans=True)
    empty, short, long = spans_by_document(batch)
    assert empty == [(0, 0), (0, 0)]
    assert short == [(0, 0), (0, 1), (1, 14), (0, 0)]
    assert long[:2] + long[-2:] == [(0, 0), (0, 4), (249_999, 250_000), (0, 0)]


def test_spans_go_with_their_batch():
    encoding = ours("gpt2")
    out = np.zeros(9, np.uint16)
    batch = encoding.encode_batch_to_numpy(["a b", "", "the cat"], spans=True, out=out)
    assert out[:4].tolist() == batch.ids.tolist() == encoding.encode("a b") + encoding.encode("the cat")
    assert batch[1:].spans.tolist() == pickle.loads(pickle.dumps(batch))[2:].spans.tolist() == [[0, 3], [3, 7]]
    assert encoding.encode_buffer("é a".encode(), [0, 2, 4], spans=True).spans.tolist() == [[0, 1], [0, 2]]
    assert encoding.encode_batch_to_numpy([], spans=True).spans.shape == (0, 2)
    assert encoding.encode_batch_to_numpy(["a"]).spans is None
    with pytest.raises(ValueError, match="out is too small"):
        encoding.encode_batch_to_numpy(["a b"], spans=True, out=out[:1])
    with pytest.raises(ValueError, match="Invalid UTF-8 in document 1"):
        encoding.encode_batch_to_numpy([b"a", b"\xff"], spans=True)
