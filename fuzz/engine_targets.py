"""Fuzz targets for the engine. Each takes any bytes, and compares a fast path with a plain one."""

from __future__ import annotations

import codecs
import functools
import itertools
import os
import pickle
import random
import warnings
from unittest import mock

import toy_models
from naive_training import naive_tokens
from random_patterns import random_pattern
from support import BYTES, custom, random_texts, reference_merge

import fastbpe
from fastbpe import _core
from fastbpe._compile import splitters
from fastbpe._compile.splitting import compiler
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.tokenizer_json.parts import to_spec
from fastbpe._formats.tokenizer_json.pre_tokenizers import BEHAVIORS
from fastbpe._spec import Spec, patterns
from fastbpe._spec.steps import Split

_PATTERNS = [*{rules: pattern for pattern, rules in patterns.NATIVE.items()}.values(), *patterns.NATIVE_CHAINS]


def spec_of_json(content: dict[str, object]) -> Spec:
    return to_spec("toy", tokenizer_json.parse(content, pickle.dumps(content)))


def toy_spec(seed: int, byte_level: bool | None = None) -> Spec:
    return spec_of_json(toy_models.random_tokenizer(random.Random(seed), byte_level))


@functools.cache
def _with_each_kernel(number: int) -> list[fastbpe.Encoding]:
    if number < len(_PATTERNS):
        spec = custom(BYTES | {b"ab": 256, b" a": 257, b"\xe4\xb8": 258})._to_spec()._replace(pattern=_PATTERNS[number])
    else:
        spec = toy_spec(number, byte_level=False)._replace(pattern=())
    encodings = []
    for kernel in _core.KERNELS:
        with mock.patch.dict(os.environ, FASTBPE_KERNEL=kernel):
            encodings.append(fastbpe.core.from_spec(spec))
    return encodings


def split(data: bytes) -> None:
    scalar, *others = _with_each_kernel(sum(data[:1]) % (len(_PATTERNS) + 2))
    text = data[1:].decode(errors="ignore")
    pieces = scalar._bpe_engine.pieces(text)
    assert b"".join(pieces) == text.encode()
    for encoding in others:
        assert encoding._bpe_engine.pieces(text) == pieces
        for variant in (text, data[1:].decode(errors="surrogateescape")):
            assert encoding.encode_ordinary(variant) == scalar.encode_ordinary(variant)
    if (at := scalar._bpe_engine.next_division(text, len(text) // 2, len(text), frozenset())) < len(text):
        assert scalar._bpe_engine.pieces(text[:at]) + scalar._bpe_engine.pieces(text[at:]) == pieces


def matchers(data: bytes) -> None:
    """Lines with a chain's patterns, a NUL, and the text. The first byte chooses the dialect and the behaviors."""
    sources, _, text = data[1:].decode(errors="ignore").partition("\0")
    rng, lines = random.Random(data[:1]), sources.split("\n")[:3]
    first_by_byte = rng.randrange(6)
    chain = tuple(
        Split(line, rng.choice(BEHAVIORS), rng.random() < 0.3, index >= first_by_byte)
        for index, line in enumerate(lines)
    )
    pattern, encoded = lines[0] if rng.random() < 0.3 else chain, (text * rng.choice([1, 1, 8])).encode()
    try:
        expected = splitters.from_plan(compiler.compile_plan(pattern, False, "backtracking")).pieces(encoded)
    except ValueError:
        return
    assert splitters.from_plan(compiler.compile_plan(pattern, False)).pieces(encoded) == expected


def merge(data: bytes) -> None:
    """Before a NUL, the tokens in order of rank with commas between; after it, the text."""
    listed, _, rest = data.partition(b"\0")
    ranks = {token: rank for rank, token in enumerate(dict.fromkeys([*filter(None, listed.split(b",")), *BYTES]))}
    encoding, text = custom(ranks, patterns.O200K), rest.decode(errors="ignore")
    vocabulary = encoding._bpe_engine.vocabulary
    assert vocabulary.merge(rest[:40], 40) == reference_merge(ranks, rest[:40])
    assert vocabulary.merge(rest, 8) == vocabulary.merge(rest, len(rest))
    for cache_bytes, whole in ((1 << 20, text * 2), (0, "".join(text.split()) * (1 + 3000 // (1 + len(text))))):
        encoding.piece_cache_bytes = cache_bytes
        pieces = encoding._bpe_engine.pieces(whole)
        plain = {
            piece: [ranks[piece]] if piece in ranks else vocabulary.merge(piece, len(piece)) for piece in set(pieces)
        }
        wanted = list(itertools.chain.from_iterable(map(plain.get, pieces)))
        assert encoding.encode_ordinary(whole) == encoding.encode_ordinary(whole) == wanted


@functools.cache
def _streamed(number: int) -> tuple[fastbpe.Encoding, list[int]]:
    """An encoding, and the id that each byte of the input stands for: itself, or for ASCII, some other token."""
    extra = {b"\xf0\x9f": 256, b"\xa6\x8a a": 257, b"x" * 40 + b"\xe4": 258, b"\xef\xbf\xbd": 259}
    encoding = fastbpe.core.from_spec(toy_spec(number)) if number else custom(BYTES | extra, specials={"<s>": 261})
    tokens = [token for token in range(encoding.n_vocab) if encoding._bpe_engine.has_id(token)]
    of_byte = {text[0]: token for token in tokens if len(text := encoding.decode_single_token_bytes(token)) == 1}
    return encoding, [of_byte.get(byte, 0) if byte > 127 else encoding.n_vocab - byte for byte in range(256)]


def stream(data: bytes) -> None:
    model, options, size, prompt_size = data[:4].ljust(4, b"\0")
    (encoding, table), skip_special = _streamed(model % 16), bool(options & 1)
    ids = [table[byte] for byte in data[4:]]
    known = list(filter(encoding._bpe_engine.has_id, ids))
    decoder = encoding.stream_decoder(skip_special=skip_special, skip_unknown=True)
    size = 1 + size % 5
    parts = [decoder.step(ids[at : at + size] if size > 1 else ids[at]) for at in range(0, len(ids), size)]
    whole = encoding.decode(known, skip_special=skip_special)
    assert "".join(parts) + decoder.copy().flush() == whole
    if not encoding._bpe_engine.vocabulary.by_character and not skip_special:
        assert whole == codecs.decode(b"".join(encoding.decode_tokens_bytes(known)), errors="replace")
    decoder, text = encoding.stream_decoder(known[:prompt_size], skip_special=skip_special), ""
    for token in known[prompt_size:]:
        text += decoder.step(token)
    assert whole.endswith(text + decoder.flush())


def train(data: bytes) -> None:
    choice, least, longest = data[:3].ljust(3, b"\0")
    limits = {"min_count": 1 + least % 4, "max_token_bytes": 1 + (longest - 1) % 256}
    pattern, texts = ("gpt2", "o200k_base", r"(?s).+")[choice % 3], data[3:600].decode(errors="ignore").split("\0")
    engine = _untrained(pattern)._bpe_engine
    if not (pieces := [piece for text in texts for piece in engine.pieces(text)]):
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text ran out of pairs")
        ranks = fastbpe.train(texts, 300, pattern=pattern, num_threads=1 + choice // 3 % 2, **limits)._mergeable_ranks
    assert list(ranks) == naive_tokens(pieces, 300, **limits)


def train_others(data: bytes) -> None:
    """Whatever they learn, WordPiece, Unigram and an extension give the text back."""
    choice, longest = data[:2].ljust(2, b"\0")
    texts = data[2:600].decode(errors="ignore").split("\0")
    options = {"max_token_bytes": 1 + (longest - 1) % 256, "num_threads": 1 + choice // 3 % 2}
    if not any(texts):
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text ran out of")
        if choice % 3 == 0:
            trained = fastbpe.training.extend(_untrained("gpt2"), texts, 40, **options)
        elif choice % 3 == 1:
            trained = fastbpe.train(texts, 560, model="wordpiece", **options)
        else:
            trained = fastbpe.train(texts, 280, model="unigram", **options)
    assert [trained.decode(trained.encode_ordinary(text)) for text in texts] == texts


@functools.cache
def _untrained(pattern: str) -> fastbpe.Encoding:
    return custom(BYTES, patterns.resolve(pattern))


def seeds(name: str) -> list[bytes]:
    texts = [text.encode() for text in random_texts(60, 200)]
    if name == "merge":
        return [b"ab,aa,ba,aab,abab,\xe4\xb8,\xe4\xb8\xad, a,\xad\xe6\0abaab aaaab" + text for text in texts[:20]]
    if name == "matchers":
        rng = random.Random(0)
        chains = ["\n".join(random_pattern(rng, 1) for _ in range(rng.randint(1, 3))) for _ in texts]
        return [bytes([number]) + f"{chain}\0ab a1.é中\n aab".encode() for number, chain in enumerate(chains)]
    if name.startswith("train"):
        return [bytes([number] * 3) + b"aaaaaaa abab\0aaaab " + text[:60] for number, text in enumerate(texts[:12])]
    return [bytes([number] * (4 if name == "stream" else 1)) + text for number, text in enumerate(texts)]


TARGETS = {target.__name__: target for target in (split, matchers, merge, stream, train, train_others)}
