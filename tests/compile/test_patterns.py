"""A pattern that is not built in means what it means in tiktoken."""

import pytest
import tiktoken
from support import BYTES, assert_same, custom, ours, random_texts, reference_pieces, theirs

PATTERNS = [
    r"\w+|\s+|[^\w\s]+",
    r"\S+$|\S|\s",
    r"(?m)^\S+|\s+$|.",
    r"(?s).{1,3}+",
    r".{2,}?\d|\D",
    r"[a-c&&[^b]]+",
    r"[\p{L}--[a-z]]+|[a-s~~r-v]+|[[:punct:][:digit:]]+|[[:^alpha:]]",
    r"[\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]+|\P{L}|\pL",
    r"(?i)[a-z]+|ß|'\p{Lu}|[^é]",
    r"(?i:s|t)+|(?-i:A)|\h+|\x{1F98A}|\u4e2d|\x20+|\.",
    r"\b\w|\w\B|\<.|.\>",
    r"(\w)\1+|(?P<space>\s)\k<space>|\S",
    r"(?<=\s)\S+|(?<!a)b|(?>a+|ab)s|\A.|.\z",
    "(?x) \\p{Letter}+  # words\n | \\d {1,2} | [ ] | \\ ",
    r"(?U)\w+\s|\S+?",
    r"[]a]+|[^]\s]|[-a]|[a-]",
    r"[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s+",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_splits_as_tiktoken(pattern):
    texts = [*random_texts(120, 30, seed=len(pattern)), "abc", "ab\n", "iIİıkKKſsS", "a]-b"]
    engine = custom(pattern=pattern)._bpe_engine
    assert_same(texts, map(engine.pieces, texts), [reference_pieces(pattern, text) for text in texts])


@pytest.mark.parametrize(
    "atom",
    [r"\w", r"\d", r"\s", r"\p{L}", r"\p{Ll}", r"\p{M}", r"\p{P}", r"\p{S}", r"\p{C}", r"\p{Han}", r"\p{Latin}",
     r"(?i:\p{Lu})", r"(?i:[a-z\x{390}\x{3b0}\x{fb06}\x{df}])", r"(?i:[^\p{Ll}])"],
)  # fmt: skip
def test_classes_hold_what_they_hold_in_tiktoken(atom):
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200)]))
    encoding, reference = custom(pattern=atom), custom(pattern=atom, library=tiktoken)
    assert set(encoding.decode(encoding.encode(text))) ^ set(reference.decode(reference.encode(text))) == set()


def test_runs_the_whole_pipeline():
    base = theirs("cl100k_base")
    arguments = base._mergeable_ranks, r"\p{L}+|\p{N}| ", base._special_tokens
    encoding, reference = custom(*arguments), custom(*arguments, library=tiktoken)
    texts = [f"{text}<|endoftext|>\ud800{text}" for text in random_texts(6000, 400)[:800]]
    expected = [reference.encode(text, allowed_special="all") for text in texts]
    assert_same(texts, encoding.encode_batch_to_numpy(texts, allowed_special="all", num_threads=2).tolist(), expected)


def test_empty_matches_give_no_piece():
    assert custom(pattern="a*").encode("baab") == [97, 97]
    assert custom(pattern="").encode("abc") == []
    assert custom(pattern="a*|b").encode_with_offsets("bbab")[1].tolist() == [[2, 3]]
    assert custom(pattern="a*|b").encode("aba") == custom(pattern="a*|b", library=tiktoken).encode("aba")


@pytest.mark.parametrize(
    "pattern",
    ["(a", "a)", "[a", "[z-a]", "*a", r"\p{Nonsense}", r"\q", "\\", r"a\Kb", "(?R)", "(?(1)a|b)", r"\2", "a{3,1}",
     "((?i)a)b", "(" * 5000 + "a" + ")" * 5000, "[" * 5000, r"\x{110000}", "a{99999999999}"],
    ids=lambda pattern: pattern[:12],
)  # fmt: skip
def test_what_cannot_be_matched_exactly_is_refused(pattern):
    with pytest.raises(ValueError, match="Cannot use the split pattern"):
        custom(pattern=pattern)


def test_endless_backtracking_is_stopped():
    encoding = custom(BYTES, r"(a|a|aa)+\1?\d")
    for call in (encoding.encode, encoding.count, encoding.encode_with_offsets, encoding._bpe_engine.pieces):
        with pytest.raises(ValueError, match=r"pattern '\(a\|a\|aa\).* was stopped"):
            call("a" * 80)
    with pytest.raises(ValueError, match="in document 1 and was stopped"):
        encoding.encode_batch(["a1", "a" * 80])
    assert encoding.encode("a1") == [97, 49]


def test_quadratic_backtracking_is_stopped_and_an_automaton_has_none():
    text = "a" * 100_000
    with pytest.raises(ValueError, match="was stopped"):
        custom(BYTES, r"(x)\1|a+b|a").encode(text)
    assert custom(BYTES, r"a+b|a").count(text * 100) == 10**7


@pytest.mark.parametrize("name", ["gpt2", "cl100k_base", "o200k_base"])
def test_built_in_patterns_are_tiktokens(name):
    assert ours(name)._pat_str == theirs(name)._pat_str
