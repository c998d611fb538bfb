"""Patterns and chains that are compiled: to an automaton, to a built-in splitter, or for backtracking."""

import itertools
import json
import pickle
import random

import pytest
import random_patterns
import tiktoken
import tokenizers
from resources import real_texts
from support import assert_same, custom, random_texts, run_command, run_python, theirs
from toy_models import BYTE_LEVEL, load, plain_tokenizer

import fastbpe
from fastbpe import _core
from fastbpe._compile import splitters
from fastbpe._compile.splitting import compiler, syntax
from fastbpe._spec import patterns
from fastbpe._spec.steps import Split

SEED = patterns.QWEN2.replace(r"\p{N}|", r"\p{N}{1}|").replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")
FALCON = [
    {"type": "Punctuation", "behavior": "Contiguous"},
    BYTE_LEVEL,
    {"type": "Digits", "individual_digits": False},
    {"type": "Split", "pattern": {"Regex": "[0-9][0-9][0-9]"}, "behavior": "Isolated", "invert": False},
]
BUILT_IN = [*patterns.NATIVE, *patterns.NATIVE_CHAINS]
EVERYTHING = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0xF0000, 0x10FFFF]))


def with_steps(*steps):
    return plain_tokenizer([("1", "2"), ("a", "b")], pre_tokenizer={"type": "Sequence", "pretokenizers": list(steps)})


@pytest.mark.parametrize("check", random_patterns.CHECKS, ids=lambda check: check.__name__)
def test_random_patterns(check):
    assert sum(map(check, range(200))) > 6000


@pytest.mark.parametrize("pattern", BUILT_IN, ids=range(len(BUILT_IN)))
def test_the_automaton_of_a_built_in_pattern_equals_its_scanner(pattern):
    automaton = splitters.splitter_for(pattern, only="automaton")
    scanner = _core.BuiltInSplitter((patterns.NATIVE | patterns.NATIVE_CHAINS)[pattern])
    texts = [text.encode() for text in (*random_texts(2000, 400), *real_texts()[::5])]
    assert automaton.description == "automaton"
    assert_same(texts, map(automaton.pieces, texts), map(scanner.pieces, texts))


@pytest.mark.parametrize(
    ("pattern", "description"),
    [
        (f"(?:{patterns.O200K})", "built-in (o200k)"),
        (patterns.GPT2_ORIGINAL.replace(r"\p{L}", r"\p{Letter}").replace("'s|'t", "'[ts]"), "built-in (gpt2)"),
        (patterns.QWEN2.replace(r"\p{N}|", r"\p{N}{1}|"), "built-in (cl100k)"),
        ((Split(None), Split(patterns.GPT2)), "built-in (gpt2 with lone digits)"),
        # These differ only on text that no quick trial has.
        (patterns.LLAMA3.replace("{1,3}", "{1,3}(?<!\u0f33)") + "|.", "automaton"),
        ("zq{9}7|" + patterns.GPT2, "automaton"),
        (SEED, "automaton"),
        (r"(.)\1|.", "backtracking"),
        ("[ab]{40}a|.", "backtracking"),
        ((Split(r"\s"), Split(r"(.)\1"), Split(None), Split("a")), "automaton, then backtracking, then automaton"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_which_splitter_runs(pattern, description):
    assert splitters.splitter_for(pattern).description == description


def test_published_cases(tmp_path):
    digits = splitters.splitter_for((Split(r"\d{1,3}(?=(?:\d{3})*\b)"),))
    assert digits.description == "automaton" and digits.pieces(b"1234567") == [b"1", b"234", b"567"]
    assert load(with_steps(*FALCON), tmp_path)._bpe_engine.pieces("a...12345") == [b"a", b"...", b"123", b"45"]


@pytest.mark.parametrize(
    "atom",
    [r"\w", r"[\w]", r"\d", r"\s", r"\p{Word}", r"\p{Punct}", r"\p{Emoji}", r"\p{In_Basic_Latin}", r"\p{Katakana}",
     r".\b", *(f"[[:{name}:]]" for name in syntax.POSIX_NAMES.split("|"))],
)  # fmt: skip
def test_classes_hold_what_they_hold_in_tokenizers(atom):
    reference = tokenizers.normalizers.Replace(tokenizers.Regex(atom), "").normalize_str(EVERYTHING)
    pieces = splitters.splitter_for((Split(atom, "Removed"),)).pieces(EVERYTHING.encode())
    assert set(b"".join(pieces).decode()) ^ set(reference) == set()


@pytest.mark.parametrize("kind", ["Punctuation", "Whitespace", "BertPreTokenizer", "UnicodeScripts"])
def test_pre_tokenizers_on_every_character(kind):
    steps = [{"type": kind}]
    chain = random_patterns.chain_of(steps)
    texts = ["a".join(EVERYTHING[at : at + 500]) + EVERYTHING[at : at + 500] for at in range(0, len(EVERYTHING), 500)]
    assert random_patterns.check_steps(steps, chain, texts) == len(texts)


def divisions_checked(rng, splits):
    chain = (Split(random_patterns.random_pattern(rng) + r"|\s", "Isolated"), Split(r"\d", "Removed"))[:splits]
    engine = fastbpe.core.from_spec(custom()._to_spec()._replace(pattern=chain))._bpe_engine
    found = 0
    for text in random_patterns.random_texts(rng, 100, 20):
        at = 0
        while (at := engine.next_division(text, at, len(text), frozenset())) < len(text):
            assert engine.pieces(text[:at]) + engine.pieces(text[at:]) == engine.pieces(text), (chain, text, at)
            found += 1
    return found


@pytest.mark.parametrize("seed", range(60))
def test_a_division_changes_no_piece(seed):
    """Many patterns allow no division at all, so a seed goes on to the next pattern until one does."""
    rng = random.Random(seed)
    assert any(divisions_checked(rng, 1 + seed % 2) for _ in range(50))


@pytest.mark.parametrize(
    "pattern", [SEED, r"\p{L}+| ?\d", r"(\w)\1+|" + patterns.GPT2], ids=["seed", "drops", "backtracks"]
)
def test_threads_offsets_and_budgets(pattern):
    ranks = theirs("gpt2")._mergeable_ranks
    encoding, reference = custom(ranks, pattern), custom(ranks, pattern, library=tiktoken)
    text = "".join(real_texts()[::3])[:600_000]
    expected = reference.encode_ordinary(text)
    assert encoding.encode_batch_to_numpy([text, text], num_threads=2).tolist() == [expected] * 2
    assert pickle.loads(pickle.dumps(encoding)).count(text) == len(expected) and encoding.count(text, limit=50) == 51
    ids, spans = encoding.encode_with_offsets(text)
    assert ids == expected
    for token, (start, end) in itertools.islice(zip(ids, spans.tolist(), strict=True), 0, None, 7):
        assert encoding.decode_single_token_bytes(token) in text[start:end].encode()
    assert 90 <= encoding.count(encoding.truncate(text, 100)) <= 100


def test_a_budget_stops_early():
    encoding = custom(pattern=SEED)
    assert encoding.count(b"some words " * 1000 + b"\xff", limit=10) == 11


def test_plans_are_kept_in_the_table_cache(tmp_path):
    code = f"""
        import sys, fastbpe
        ranks = fastbpe.get_encoding("gpt2")._mergeable_ranks
        encoding = fastbpe.Encoding("x", pat_str={SEED!r}, mergeable_ranks=ranks, special_tokens={{}})
        print(encoding.encode("a 12"), {compiler.__name__!r} in sys.modules)
    """
    assert run_python(code, XDG_CACHE_HOME=str(tmp_path)) == "[64, 220, 16, 17] True"
    assert run_python(code, XDG_CACHE_HOME=str(tmp_path)) == "[64, 220, 16, 17] False"
    (plan,) = tmp_path.rglob("*.split")
    plan.write_bytes(plan.read_bytes()[:-300] + bytes(300))
    assert run_python(code, XDG_CACHE_HOME=str(tmp_path)) == "[64, 220, 16, 17] True"


def test_tables_that_do_not_fit_are_refused():
    ((_, arguments),) = compiler.compile_plan("a+|b", False)
    for index, wrong in [(0, b""), (2, b"\xff" * len(arguments[2])), (3, b""), (4, 300), (5, b"\0")]:
        with pytest.raises(ValueError, match="do not fit"):
            _core.Automaton(*arguments[:index], wrong, *arguments[index + 1 :])


def test_new_steps_are_pickled_in_format_2(tmp_path):
    encoding = load(with_steps(*FALCON), tmp_path)
    assert encoding.__getstate__()["fastbpe_format"] == 2
    assert load(with_steps(BYTE_LEVEL), tmp_path).__getstate__()["fastbpe_format"] == 1
    assert pickle.loads(pickle.dumps(encoding)).encode("ab 1212") == encoding.encode("ab 1212")
    assert fastbpe.corpus.shards.manifest.fingerprint(encoding).startswith("c56325ed9c571062")


def test_info_names_the_splitter(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(with_steps(*FALCON)))
    assert "\nsplitter          automaton\n" in run_command("info", "-e", tmp_path / "t.json")
    assert json.loads(run_command("info", "-e", "gpt2", "--json"))["splitter"] == "built-in (gpt2)"


def test_regex_is_not_needed():
    code = r"""
        import sys
        sys.modules["regex"] = None
        import fastbpe
        print(fastbpe.train(["ab ab"], 257, pattern=r"(?i)\p{Latin}+|\s").encode("ab"))
    """
    assert run_python(code) == "[256]"
