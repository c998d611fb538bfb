"""Piece boundaries themselves. Ids alone hide a wrong boundary wherever no token spans it."""

import itertools
import platform
import random
import runpy
from pathlib import Path

import pytest
import resources
import tiktoken
from support import BYTES, CLASSES, assert_same, custom, random_texts, reference_pieces

from fastbpe import _core
from fastbpe._compile import splitters
from fastbpe._spec import patterns

PATTERNS = pytest.mark.parametrize("pattern", patterns.NATIVE, ids=range(len(patterns.NATIVE)))
DISTINCT = pytest.mark.parametrize("pattern", {v: k for k, v in patterns.NATIVE.items()}.values(), ids=lambda p: len(p))


@PATTERNS
def test_scalar_scanner_splits_as_tiktoken(pattern):
    texts = random_texts(250, 40, seed=len(pattern))
    scalar = custom(pattern=pattern, kernel="scalar")._bpe_engine
    assert_same(texts, map(scalar.pieces, texts), [reference_pieces(pattern, text) for text in texts])


@DISTINCT
def test_kernels_split_as_the_pattern_does(pattern, kernel):
    plain, native = (
        splitters.splitter_for(pattern, only="backtracking"),
        custom(pattern=pattern, kernel=kernel)._bpe_engine,
    )
    texts = random_texts(6000, 400) + ["".join(short) for short in itertools.product("aA中\u03011 \n'/s", repeat=4)]
    assert_same(texts, map(native.pieces, texts), (plain.pieces(text.encode()) for text in texts))


@DISTINCT
def test_kernels_agree_at_every_place_in_a_block(pattern, kernel):
    scalar, native = (
        custom(pattern=pattern, kernel="scalar")._bpe_engine,
        custom(pattern=pattern, kernel=kernel)._bpe_engine,
    )
    texts = [("ab " * 30)[:shift] + text for text in random_texts(3000, 24) for shift in range(44, 66)]
    assert_same(texts, map(native.pieces, texts), map(scalar.pieces, texts))


def joining_everything(texts):
    """Ranks in which any two bytes merge, so that a moved boundary changes the ids."""
    used = sorted(set("".join(texts).encode()))
    pairs = [bytes(pair) for pair in itertools.product(used, repeat=2)]
    random.Random(0).shuffle(pairs)
    return BYTES | {pair: 256 + rank for rank, pair in enumerate(pairs)}


@DISTINCT
def test_a_long_text_is_divided_only_where_the_split_is_the_same(pattern):
    rng = random.Random(1)
    everything = [character for characters in CLASSES for character in characters]
    ranks = joining_everything(everything)
    # Each text is divided once, at the first safe place after a run that has none.
    texts = ["\n" * 32_760 + "".join(rng.choices(rng.sample(everything, 6), k=30)) + "\n" * 8200 for _ in range(150)]
    texts.append("".join(random_texts(6000, 400)))
    encoding, reference = custom(ranks, pattern), custom(ranks, pattern, library=tiktoken)
    assert_same(texts, map(encoding.encode_ordinary, texts), map(reference.encode_ordinary, texts))


@pytest.mark.parametrize("pattern", [patterns.GPT2, patterns.CL100K, patterns.O200K], ids=["gpt2", "cl100k", "o200k"])
def test_class_of_every_code_point(pattern):
    # Only ASCII merges with what follows or precedes it, so the ids show each boundary.
    edges = [bytes(pair) for a in b"aB1. \n" for b in range(128, 256) for pair in ((a, b), (b, a))]
    ranks = BYTES | {pair: 256 + rank for rank, pair in enumerate(edges)}
    encodings = [custom(ranks, pattern, kernel=kernel) for kernel in _core.KERNELS]
    reference = custom(ranks, pattern, library=tiktoken)
    # Planes 4 to 13 are unassigned, and 15 and 16 private: test_exact.py covers them.
    for start in [*range(0, 0x40000, 4096), 0xE0000]:
        text = "".join(f"a{c}B{c}a1{c}..{c}\n{c} " for c in map(chr, range(start, start + 4096)))
        expected = reference.encode_ordinary(text)
        assert all(encoding.encode_ordinary(text) == expected for encoding in encodings), hex(start)


def test_unicode_tables_are_what_the_generator_writes():
    for path, content in runpy.run_path(str(resources.ROOT / "tools" / "make_unicode_tables.py"))["tables"]().items():
        assert path.read_text() == content


def test_the_vector_kernel_is_chosen_where_the_cpu_has_it():
    flags = Path("/proc/cpuinfo").read_text().split() if platform.system() == "Linux" else _core.KERNELS
    on_arm = platform.machine() in ("aarch64", "arm64")
    assert custom()._bpe_engine.kernel == ("neon" if on_arm else "avx2" if "avx2" in flags else "scalar")


def test_an_unknown_kernel_is_refused():
    with pytest.raises(ValueError, match=r"FASTBPE_KERNEL is 'sse9'.*scalar"):
        custom(kernel="sse9")
