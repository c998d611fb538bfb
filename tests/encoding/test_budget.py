"""Offsets, limits, truncation and chunks, against definitions in terms of tiktoken's ids."""

import itertools
import random
import re

import encoder_models
import numpy as np
import pytest
import resources
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BYTES, FAMILIES, custom, ours, random_text, random_texts, theirs

from fastbpe import _core

EOT = "<|endoftext|>"
names = st.sampled_from(FAMILIES)
allowed = st.sampled_from([frozenset(), "all"])
mixed_texts = st.builds(lambda seed, size: random_text(random.Random(seed), size), st.integers(), st.integers(0, 400))
texts = st.lists(mixed_texts | st.text() | st.just(EOT), max_size=4).map("".join)


def count(name, text, allowed=frozenset()):
    return len(theirs(name).encode(text, allowed_special=allowed, disallowed_special=()))


def boundaries(name, text, allowed):
    """(tokens before, characters before) for each boundary between tokens that is between characters."""
    data = text.encode()
    tokens = theirs(name).decode_tokens_bytes(theirs(name).encode(text, allowed_special=allowed, disallowed_special=()))
    ends = itertools.accumulate(map(len, tokens), initial=0)
    return [(n, len(data[:end].decode())) for n, end in enumerate(ends) if not b"\x80" <= data[end : end + 1] < b"\xc0"]


def truncated(name, text, limit, keep, allowed=frozenset()):
    cuts = boundaries(name, text, allowed)
    if keep == "start":
        candidates = (text[:at] for before, at in reversed(cuts) if before <= limit)
    else:
        candidates = (text[at:] for before, at in cuts if cuts[-1][0] - before <= limit)
    return next(candidate for candidate in candidates if count(name, candidate, allowed) <= limit)


@settings(max_examples=300)
@given(names, texts, allowed)
def test_offsets(name, text, allowed):
    ids, spans = ours(name).encode_with_offsets(text, allowed_special=allowed)
    assert ids == theirs(name).encode(text, allowed_special=allowed, disallowed_special=())
    assert (spans.shape, spans.dtype) == ((len(ids), 2), np.int64)
    assert spans[:, 0].tolist() == theirs(name).decode_with_offsets(ids)[1]
    character_of_byte = [index for index, character in enumerate(text) for _ in character.encode()]
    ends = itertools.accumulate(map(len, theirs(name).decode_tokens_bytes(ids)))
    assert spans[:, 1].tolist() == [character_of_byte[end - 1] + 1 for end in ends]


def test_offsets_in_a_long_text():
    text = EOT.join(random_texts(6000, 400))
    ids, spans = ours("o200k_base").encode_with_offsets(text, allowed_special="all")
    assert spans[:, 0].tolist() == theirs("o200k_base").decode_with_offsets(ids)[1]
    assert spans[-1, 1] == len(text)


def test_offsets_index_the_callers_text():
    ids, spans = ours("cl100k_base").encode_with_offsets("a\ud83e\udd8a\udc80b")
    assert (ids, spans.tolist()) == ([64, 9468, 99, 232, 5809, 65], [[0, 1], [1, 3], [1, 3], [1, 3], [3, 4], [4, 5]])
    # One id with two names, and a pattern that skips text.
    encoding = custom(BYTES, "[ab]", {"<s>": 300, "<long>": 300})
    ids, spans = encoding.encode_with_offsets("é a.<long>é<s>-b!", allowed_special="all")
    assert (ids, spans.tolist()) == ([97, 300, 300, 98], [[2, 3], [4, 10], [11, 14], [15, 16]])


@settings(max_examples=300)
@given(names, texts, st.integers(0, 300), allowed)
def test_count_with_a_limit(name, text, limit, allowed):
    for source in (text, text.encode()):
        assert ours(name).count(source, limit=limit, allowed_special=allowed) == min(
            count(name, text, allowed), limit + 1
        )


@pytest.mark.parametrize("text", [" " * 12_800, "=" * 6400 + " a", "word " * 300_000, ""], ids=len)
def test_limits_around_the_true_count(text):
    true = count("o200k_base", text)
    for limit in (0, true // 2, max(true - 1, 0), true, true + 1, 10**30):
        assert ours("o200k_base").count(text, limit=limit) == min(true, limit + 1)


@settings(max_examples=600)
@given(names, texts, st.integers(0, 12) | st.integers(0, 200), st.sampled_from(["start", "end"]), allowed)
def test_truncate(name, text, limit, keep, allowed):
    expected = truncated(name, text, limit, keep, allowed)
    assert ours(name).truncate(text, limit, keep=keep, allowed_special=allowed) == expected


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("keep", ["start", "end"])
def test_truncate_long_texts(name, keep):
    rng = random.Random(0)
    real = ["".join(resources.real_text(kind))[:9000] for kind in resources.TEXTS]
    unbroken = [
        "".join(rng.choices(alphabet, k=7001)) for alphabet in ("a", " ", "0123456789", "abcde", "🦊!", "中文字")
    ]
    for text in [*real, *unbroken, *("x " + text for text in unbroken), "".join(random_texts(6000, 400)[:40])]:
        for limit in (1, 7, 333):
            assert ours(name).truncate(text, limit, keep=keep) == truncated(name, text, limit, keep)


@pytest.mark.parametrize("filler", ["word ", "a", " ", "7", "中"])
def test_the_work_follows_the_budget_and_not_the_text(filler, monkeypatch):
    # A byte with no token stands in the middle, so any call that reads that far fails.
    ranks = {token: rank for token, rank in theirs("gpt2")._mergeable_ranks.items() if token != b"\0"}
    encoding = custom(ranks, theirs("gpt2")._pat_str)
    text = filler * 200_000 + "\0" + filler * 200_000
    with pytest.raises(ValueError, match="0x00"):
        encoding.count(text)
    assert encoding.count(text, limit=1000) == 1001
    for kept in (
        encoding.truncate(text, 1000),
        encoding.truncate(text, 1000, keep="end"),
        next(encoding.chunks(text, 1000)),
    ):
        assert 995 < encoding.count(kept) <= 1000

    sizes, encode = [], _core.encode_with_spans
    monkeypatch.setattr(_core, "encode_with_spans", lambda e, part, *a: sizes.append(len(part)) or encode(e, part, *a))
    assert "".join(encoding.chunks(text[:200_000], 500)) == text[:200_000]
    assert sum(sizes) < 4 * 200_000


@settings(max_examples=300)
@given(names, texts, st.integers(4, 60), allowed)
def test_chunks(name, text, limit, allowed):
    chunks = list(ours(name).chunks(text, limit, allowed_special=allowed))
    assert "".join(chunks) == text
    for chunk in chunks:
        assert 0 < count(name, chunk, allowed) <= limit
        assert chunk == (truncated(name, text, limit, "start", allowed) or chunk)
        text = text[len(chunk) :]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("limit", "overlap"), [(4, 3), (8, 1), (50, 10), (50, 49), (200, 50)])
def test_overlapping_chunks(name, limit, overlap):
    for text in [*random_texts(20, 400), resources.real_text("cjk")[0][:1500], resources.real_text("english")[0]]:
        previous, done = "", 0
        for chunk in ours(name).chunks(text, limit, overlap=overlap):
            assert count(name, chunk) <= limit
            repeated = truncated(name, previous, overlap, "end")
            if len(truncated(name, text[done - len(repeated) :], limit, "start")) <= len(repeated):
                repeated = ""  # it would leave no room for new text
            assert len(chunk) > len(repeated)
            assert text.startswith(chunk, done - len(repeated))
            previous, done = chunk, done + len(chunk) - len(repeated)
        assert done == len(text)


def test_a_budget_too_small_for_a_character():
    chunks = ours("gpt2").chunks("a🦊b", 2)
    assert next(chunks) == "a"
    with pytest.raises(ValueError, match="too small for the character '🦊' at position 1"):
        next(chunks)
    assert ours("gpt2").truncate("🦊", 2) == ""
    with pytest.raises(ValueError, match="too small"):
        list(ours("gpt2").chunks("\ud83e\udd8a", 2))


def test_a_character_that_fits_only_alone():
    # The first token of the whole text ends inside the second character.
    encoding = custom(BYTES | {b"a\xc3": 256, b"\xc3\xa9": 257})
    assert list(encoding.chunks("aé", 1)) == ["a", "é"]


def test_a_pattern_of_the_users_own():
    arguments = theirs("gpt2")._mergeable_ranks, r" ?\w+|\S"
    encoding, reference = custom(*arguments), custom(*arguments, library=tiktoken)
    # In ASCII every boundary is between characters, so each chunk can be full.
    text = "".join(resources.real_text("english"))[:30_000].encode("ascii", "ignore").decode()
    chunks = list(encoding.chunks(text, 100))
    assert "".join(chunks) == text
    assert {len(reference.encode(chunk)) for chunk in chunks[:-1]} == {100}
    assert reference.encode(encoding.truncate(text, 50, keep="end")) == reference.encode(text)[-50:]
    assert encoding.count(text, limit=10) == 11


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda e: e.count("a", limit=-1), ValueError, "0 or more"),
        (lambda e: e.count("a", limit=1.5), TypeError, "integer"),
        (lambda e: e.count(None), TypeError, "str or bytes"),
        (lambda e: e.count(b"word " * 50 + b"\xff", limit=52), ValueError, "at byte 250"),
        (lambda e: e.truncate("a", -1), ValueError, "0 or more"),
        (lambda e: e.truncate(b"a", 1), TypeError, "must be str"),
        (lambda e: e.truncate("a", 1, keep="middle"), ValueError, "keep"),
        (lambda e: e.chunks("a", 0), ValueError, "too small"),
        (lambda e: e.chunks("a", 5, overlap=5), ValueError, "overlap"),
        (lambda e: e.chunks("a", 5, overlap=-1), ValueError, "overlap"),
        (lambda e: e.encode_with_offsets(b"a"), TypeError, "must be str"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(ours("gpt2"))


def test_nothing_and_everything():
    assert list(ours("gpt2").chunks("", 5)) == []
    assert ours("gpt2").truncate("a b", 10**30) == ours("gpt2").truncate("a b", 10**30, keep="end") == "a b"


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@pytest.mark.parametrize("overlap", [0, 5])
def test_chunks_that_end_at_words(name, overlap):
    encoding = ours(name) if name == "gpt2" else encoder_models.ours(name)
    text = " ".join([*resources.real_text("english")[3].split(" ")[:600], "xq" * 60, "中文" * 40, "the end"])
    spans = encoding.chunk_spans(text, 20, overlap=overlap, boundary="word")
    chunks = list(encoding.chunks(text, 20, overlap=overlap, boundary="word"))
    assert chunks == [text[start:end] for start, end in spans]
    assert spans[0][0] == 0 and spans[-1][1] == len(text) and max(map(encoding.count, chunks)) <= 20
    for (start, end), (next_start, next_end) in itertools.pairwise(spans):
        assert start < next_start <= end < next_end and encoding.count(text[next_start:end]) <= overlap
    assert any(after[0] < before[1] for before, after in itertools.pairwise(spans)) == bool(overlap)
    cuts = {cut for span in spans for cut in span}
    for word in re.finditer(r"\S+", text):
        if cuts.intersection(range(word.start() + 1, word.end())):
            assert encoding.count(text[word.start() - 1 : word.end()]) > 20
    assert len(spans) < 1.5 * len(encoding.chunk_spans(text, 20, overlap=overlap))
    with pytest.raises(ValueError, match="boundary must be"):
        encoding.chunk_spans(text, 20, boundary="sentence")
