"""Encodings, references and random text that the tests share."""

import functools
import itertools
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import resources
import tiktoken

import fastbpe
from fastbpe._formats.tiktoken import openai_encodings
from fastbpe._spec import patterns

NAMES = list(openai_encodings.DEFINITIONS)
FAMILIES = ["gpt2", "cl100k_base", "o200k_base"]
BYTES = {bytes([byte]): byte for byte in range(256)}


def fresh(name, kernel=""):
    """An encoding with empty caches of its own."""
    with mock.patch.dict(os.environ, FASTBPE_KERNEL=kernel):
        return fastbpe.core.from_spec(openai_encodings.spec_for(name))


ours = functools.cache(fresh)


def theirs(name):
    # tiktoken downloads gpt2, and r50k_base is the same vocabulary.
    return tiktoken.get_encoding("r50k_base" if name == "gpt2" and resources.is_offline() else name)


def custom(ranks=BYTES, pattern=patterns.GPT2, specials=None, library=fastbpe, kernel=""):
    with mock.patch.dict(os.environ, FASTBPE_KERNEL=kernel):
        return library.Encoding("custom", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials or {})


def reference_pieces(pattern, text):
    """tiktoken's own split of a short text: every substring is a token, so each piece is one."""
    spans = itertools.combinations(range(len(text) + 1), 2)
    tokens = sorted({text[start:end].encode() for start, end in spans} | {b"\xff"})
    encoding = custom({token: rank for rank, token in enumerate(tokens)}, pattern, library=tiktoken)
    return [tokens[token] for token in encoding.encode_ordinary(text)]


def reference_merge(ranks, piece):
    parts = [bytes([byte]) for byte in piece]
    while pairs := [(ranks[a + b], i) for i, (a, b) in enumerate(itertools.pairwise(parts)) if a + b in ranks]:
        _, i = min(pairs)
        parts[i : i + 2] = [parts[i] + parts[i + 1]]
    return [ranks[part] for part in parts]


def random_ranks(rng, alphabet, count):
    """Tokens made by joining others, in any order of rank, so that some cannot be reached."""
    tokens = list(dict.fromkeys(bytes([byte]) for byte in alphabet))
    for _ in range(count):
        token = b"".join(rng.choices(tokens, k=rng.choice([2, 2, 2, 3])))
        if token not in tokens and len(token) < 40:
            tokens.append(token)
    if rng.random() < 0.7:
        rng.shuffle(tokens)
    return {token: rank for rank, token in enumerate(tokens)}


# One entry for each kind of character that some pattern treats in its own way.
CLASSES = [
    "abstdmlvre", "ABSTDMLVRE", "éяßſ𝐚", "ÉЯǅ𝐀", "中文あア한", "ʰאبकก𠀀", "\u0301\u093e\u20dd\U000e0100", "0123456789",
    "٣５²Ⅷ𝟘", " ", " ", "\n", "\r\n", "\t\v\f", "\x85\xa0\u2003\u2028\u3000", "'", "/", ".,;-_=<|>",
    "。«€🦊\u200d\ufffd", "\0\x1c\x7f\ua7ce", ["'s", "'T", "'ll", "'Re", "'vE", "'m", "'d", "'ſ", "'l"],
    "〇々⺀\U00016ff0", "・゛\u3099\u3040ー龥龦", "\U00011de0\U00016ff4",
]  # fmt: skip


def random_text(rng, size):
    """Runs of a few classes, so that each meeting of classes comes up often."""
    classes = rng.sample(CLASSES, rng.randint(2, 7))
    lengths = rng.choice([[1], [1, 1, 1, 2, 3], [1, 1, 1, 2, 2, 3, 5, 8, 13, 40, 70, 140]])
    text = ""
    while len(text) < size:
        text += "".join(rng.choices(rng.choice(classes), k=rng.choice(lengths)))
    return text[:size]


@functools.cache
def random_texts(count, longest, seed=0):
    rng = random.Random(seed)
    return [random_text(rng, rng.randrange(longest)) for _ in range(count)]


def assert_same(texts, actual, expected):
    """Names the first text that differs, which is quicker to read than a diff of everything."""
    for text, got, wanted in zip(texts, actual, expected, strict=True):
        if got != wanted:
            at = next(
                (i for i, (a, b) in enumerate(zip(got, wanted, strict=False)) if a != b), min(len(got), len(wanted))
            )
            raise AssertionError(f"{text[:300]!r}: at {at}, {got[at : at + 5]} instead of {wanted[at : at + 5]}")


def run_python(code, *options, **variables):
    """Runs code in a new interpreter, where a warning is an error, and returns what it prints."""
    command = [sys.executable, "-W", "error", *options, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


COMMAND = Path(sys.executable).with_name("fastbpe")


def run_command(*arguments, stdin=b"", status=0, **options):
    """Returns standard output, or if the command is meant to fail, standard error."""
    done = subprocess.run([COMMAND, *arguments], input=stdin, capture_output=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    assert b"Traceback" not in done.stderr
    assert not (done.stdout if status else done.stderr), done
    return (done.stderr if status else done.stdout).decode()
