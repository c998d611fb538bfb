"""Ids equal tiktoken's, for every encoding, kernel and number of threads."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import resources
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, NAMES, assert_same, fresh, ours, random_texts, theirs

from fastbpe import _core
from fastbpe._formats.tiktoken.openai_encodings import DEFINITIONS


def check(name, texts):
    expected = [theirs(name).encode_ordinary(text) for text in texts]
    for kernel in _core.KERNELS:
        encoding = fresh(name, kernel)
        assert encoding._bpe_engine.kernel == kernel
        for threads in (7, 2, 1):
            assert_same(texts, encoding.encode_batch_to_numpy(texts, num_threads=threads).tolist(), expected)
        assert_same(texts, [encoding.encode_ordinary(text) for text in texts], expected)


def enough_for_seven_threads(texts):
    return texts * (1 + 700_000 // sum(map(len, texts)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", resources.TEXTS)
def test_real_text(name, kind):
    texts = resources.real_text(kind)
    assert sum(map(len, texts)) > 30_000
    check(name, enough_for_seven_threads(texts))


@pytest.mark.parametrize("name", NAMES)
def test_one_long_document(name):
    check(name, ["".join(text for kind in resources.TEXTS for text in resources.real_text(kind)[::2])])


@pytest.mark.parametrize("name", NAMES)
def test_random_mixes_of_classes(name):
    texts = random_texts(6000, 400)
    check(name, [*texts, "".join(texts)])


@functools.cache
def every_code_point():
    # Between letters of each case, digits, punctuation and spaces, and around an apostrophe.
    context = "a?B ?'s1?.?\n'?  ?x"
    return ["".join(context.replace("?", chr(p)) for p in range(at, at + 256)) for at in range(0, 0x110000, 256)]


@functools.lru_cache(1)
def reference_for_every_code_point(name):
    """Encodings that share a rank file differ only in special tokens, which this text does not hold."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda text: np.array(theirs(name).encode_ordinary(text), np.uint32), every_code_point()))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in FAMILIES)) for name in NAMES]
)
def test_every_code_point(name):
    texts = every_code_point()
    expected = reference_for_every_code_point(DEFINITIONS[name].rank_file)
    for kernel in _core.KERNELS:
        for threads in (1, 2, 7):
            batch = ours(name, kernel).encode_batch_to_numpy(texts, num_threads=threads)
            wrong = [hex(256 * i) for i, ids in enumerate(batch) if not np.array_equal(ids, expected[i])]
            assert not wrong


@pytest.mark.parametrize("name", NAMES)
def test_random_token_sequences(name):
    rng = random.Random(name)
    tokens = theirs(name).token_byte_values()
    sequences = [b"".join(rng.choices(tokens, k=rng.randrange(1, 80))) for _ in range(3500)]
    check(name, [data.decode(errors="ignore") for data in sequences])
    pieces = sequences[:500]
    expected = [theirs(name)._encode_single_piece(piece) for piece in pieces]
    assert_same(pieces, [ours(name)._encode_single_piece(piece) for piece in pieces], expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_token_alone(name):
    check(name, [token.decode(errors="ignore") for token in theirs(name).token_byte_values()])


@pytest.mark.parametrize("name", FAMILIES)
def test_bytes_and_buffers_give_what_str_gives(name, kernel):
    texts = random_texts(6000, 400)
    texts = [*texts, "".join(texts)]
    data = [text.encode() for text in texts]
    expected = ours(name).encode_batch_to_numpy(texts)
    offsets = np.cumsum([0, *map(len, data)])
    encoding = ours(name, kernel)
    for batch in encoding.encode_batch_to_numpy(data), encoding.encode_buffer(b"".join(data), offsets, num_threads=7):
        assert np.array_equal(batch.ids, expected.ids)
        assert np.array_equal(batch.offsets, expected.offsets)


any_text = st.text(st.one_of(st.characters(exclude_categories=()), st.characters(categories=["Cs"]), st.just(" ")))


@given(st.sampled_from(FAMILIES), st.sampled_from(_core.KERNELS), any_text)
def test_any_text(name, kernel, text):
    assert ours(name, kernel).encode_ordinary(text) == theirs(name).encode_ordinary(text)


def test_surrogates_in_a_long_text(kernel):
    rng = random.Random(0)
    text = "".join(
        rng.choices(["a", "1", "\ud835", "\udc1a", "\ud835\udc1a", "\ud835\udfd8", "é", "中", "🦊"], k=600_000)
    )
    assert_same(
        [text], ours("o200k_base", kernel).encode_batch_to_numpy([text]).tolist(), [theirs("o200k_base").encode(text)]
    )
