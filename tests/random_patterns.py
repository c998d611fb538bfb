"""Random patterns and chains of pre-tokenizers, and their comparison with tiktoken and tokenizers.

To run many more than the tests do: python tests/random_patterns.py FIRST_SEED LAST_SEED
"""

import itertools
import json
import random
import sys

import tiktoken
import tokenizers
from support import assert_same, custom
from toy_models import BYTE_LEVEL, MARK, plain_tokenizer, random_split

from fastbpe._compile import splitters
from fastbpe._compile.splitting import compiler
from fastbpe._formats.tokenizer_json import pre_tokenizers, preparation
from fastbpe._spec import byte_level
from fastbpe._spec.steps import Split

CHARACTERS = ["a", "a", "a", "b", "b", "A", " ", " ", "\n", "1", "2", ".", "_", "é", "中", "²", "\u0301", "🦊", MARK]
SETS = [
    "a", "a", "b", " ", "1", "é", "中", ".", r"\.", r"\n", r"\s", r"\S", r"\w", r"\W", r"\d", "[ab]", "[^a]", r"\p{L}",
    r"\p{N}", r"\p{Lu}", r"\P{L}", r"[^\s\p{L}]", r"[\w ]", "[[:alpha:]]", "[[:punct:]]", "[[:^lower:]]", r"\R", r"\h",
    "(?i:a)", r"[\p{L}&&[^b]]",
]  # fmt: skip
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", r"\G"]
COUNTS = ["*", "+", "+", "?", "{2}", "{1,3}", "{0,2}", "{2,}"]


def random_pattern(rng, depth=2):
    def atom():
        kind = rng.random()
        if kind < 0.07:
            return rng.choice(ANCHORS)
        if kind < 0.12:
            return f"(?<{rng.choice('=!')}{''.join(rng.choices(SETS[:20], k=rng.choice([1, 1, 2])))})"
        if kind < 0.2 and depth:
            return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
        body = rng.choice(SETS)
        if kind < 0.4 and depth:
            body = f"({rng.choice(['?:', '?:', '?>', ''])}{random_pattern(rng, depth - 1)})"
        return body + (rng.choice(COUNTS) + rng.choice(["", "", "", "?", "+"]) if rng.random() < 0.5 else "")

    options = ["".join(atom() for _ in range(rng.choice([1, 1, 2, 2, 3]))) for _ in range(rng.choice([1, 1, 2, 3]))]
    if depth == 2 and rng.random() < 0.1:  # engines differ most over a repetition of what may be empty
        empty = rng.choice(["", "a??", "a?", "b*+", "(?=a)", "(?<!a)", "(?!b)", *ANCHORS])
        choices = rng.sample(
            [empty, *rng.sample(["a", "ab", "[ab]", r"\w", ".", "a+", "b?a"], rng.choice([1, 1, 2]))], 2
        )
        options.insert(
            0, f"(?:{'|'.join(choices)}){rng.choice(COUNTS)}{rng.choice(['', '', '?'])}{rng.choice(SETS[:8])}"
        )
    if depth == 2 and rng.random() < 0.05:
        options.insert(0, rf"({rng.choice(SETS)}{rng.choice(['', '+', '*'])}){rng.choice(['', ' ?'])}\1")
    return "|".join(options)


def random_texts(rng, count, longest=14):
    return ["".join(rng.choices(rng.sample(CHARACTERS, 4), k=rng.randrange(1, longest))) for _ in range(count)]


def check(pattern, expected):
    """Every way to run the pattern must give the expected pieces, by text. Returns the number of texts."""
    for only in ("backtracking", "automaton", None):
        splitter = splitters.from_plan(compiler.compile_plan(pattern, False, only))
        try:
            assert_same(expected, (splitter.pieces(text.encode()) for text in expected), expected.values())
        except AssertionError as error:
            raise AssertionError(f"{pattern!r} by {splitter.description}: {error}") from None
        except ValueError as error:
            assert "was stopped" in str(error) and "backtracking" in splitter.description
    return len(expected)


def check_against_tiktoken(seed):
    rng = random.Random(seed)
    pattern, texts = random_pattern(rng), random_texts(rng, 40)
    # Every substring is a token, so each piece is one. So is the empty match, on which tiktoken would panic.
    parts = (text[start:end] for text in texts for start, end in itertools.combinations(range(len(text) + 1), 2))
    tokens = sorted({part.encode() for part in parts} | {b""})
    try:
        reference = custom({token: rank for rank, token in enumerate(tokens)}, pattern, library=tiktoken)
        found = {text: [tokens[id] for id in reference.encode(text)] for text in texts}
    except ValueError:  # it refuses the pattern, or backtracks too much
        return 0
    # Where \G holds after such a match is therefore no part of tiktoken's behavior.
    defined = [text for text in found if r"\G" not in pattern or b"" not in found[text]]
    return check(pattern, {text: list(filter(None, found[text])) for text in defined})


def check_against_tokenizers(seed):
    rng = random.Random(seed)
    pattern, behavior, invert = random_pattern(rng), rng.choice(pre_tokenizers.BEHAVIORS), rng.random() < 0.3
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}
    return check_steps([step], (Split(pattern, behavior, invert),), random_texts(rng, 40))


def chain_of(steps):
    read = pre_tokenizers.read({"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})
    return preparation.prepare((), read).pattern


def check_chain(seed):
    rng = random.Random(seed)
    steps = [random_split(rng, random_pattern(rng, 1)) for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.5:
        steps.insert(rng.randint(0, len(steps)), BYTE_LEVEL | {"use_regex": rng.random() < 0.5})
    chain = chain_of(steps)
    # The last text is long enough to be divided into blocks and lanes.
    return check_steps(steps, chain, [*random_texts(rng, 39, 30), "".join(random_texts(rng, rng.choice([60, 1500])))])


def check_steps(steps, chain, texts):
    content = plain_tokenizer(pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    try:
        split = tokenizers.Tokenizer.from_str(json.dumps(content)).pre_tokenizer.pre_tokenize_str
    except Exception as error:
        assert "Oniguruma" in str(error) or "did not match any variant" in str(error)
        return 0
    to_bytes = byte_level.to_bytes if any(step["type"] == "ByteLevel" for step in steps) else str.encode
    try:
        expected = {text: [to_bytes(piece) for piece, _ in split(text) if piece] for text in texts}
    except BaseException as error:  # a panic
        assert "retry-limit" in str(error)
        return 0
    return check(chain, expected)


CHECKS = [check_against_tiktoken, check_against_tokenizers, check_chain]

if __name__ == "__main__":
    cases = failures = 0
    for seed, run in itertools.product(range(*map(int, sys.argv[1:])), CHECKS):
        try:
            cases += run(seed)
        except (AssertionError, ValueError) as error:
            failures += 1
            print(f"{run.__name__}({seed}): {str(error)[:700]}", flush=True)
    print(f"{cases:,} cases agree, and {failures:,} patterns do not")
    sys.exit(failures > 0)
