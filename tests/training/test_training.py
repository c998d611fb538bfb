"""Training gives what the plain algorithm gives, and what rustbpe gives."""

import gzip
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import warnings

import numpy as np
import pyarrow as pa
import pytest
import regex
import resources
import rustbpe
import tiktoken
import tiktoken.load
import tokenizers
from corpus_files import jsonl
from hypothesis import given
from hypothesis import strategies as st
from naive_training import naive_merges, naive_tokens
from support import assert_same, custom, ours, random_texts, reference_pieces, run_command, run_python, theirs

import fastbpe
from fastbpe._documents import streams
from fastbpe._spec import patterns
from fastbpe.training import counting, train_from_files, train_on_words


def trained_tokens(texts, size, train=fastbpe.train, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The text ran out of pairs|The pattern did not match")
        ranks = train(texts, size, **options)._mergeable_ranks
    assert list(ranks.values()) == list(range(len(ranks)))
    return list(ranks)


@pytest.fixture(scope="module")
def real():
    return [text for kind in resources.TEXTS for text in resources.real_text(kind)]


@pytest.fixture(scope="module")
def trained(real):
    return fastbpe.train(iter(real), 8000, special_tokens=["<|endoftext|>", "<|pad|>"])


# The original form


@pytest.mark.parametrize(
    ("counts", "merges", "word", "segments"),
    [
        ({"low": 5, "lower": 2, "newest": 6, "widest": 3}, "e s,es t,est _,l o,lo w", "lowest", "low est_"),
        ({"dom": 6, "domu": 3, "domy": 2, "kot": 4, "kota": 1, "kotu": 2},
         "d o,do m,k o,ko t,dom _,u _,kot _", "domek", "dom e k _"),
        (
            {"strawberry": 12, "raspberry": 7, "blueberry": 5, "tea": 6, "jam": 4, "straw": 3},
            "b e,be r,ber r,berr y,berry _,r a,s t,st ra,stra w,straw berry_", "raspberry", "ra s p berry_",
        ),
        ({"cd": 2, "ab": 2**31}, "a b", "ab", "ab _"),
    ],
)  # fmt: skip
def test_the_textbook_cases(counts, merges, word, segments):
    model = train_on_words(counts, merges.count(",") + 1)
    assert ",".join(f"{left} {right}" for left, right, _ in model.merges) == merges
    assert model.segment(word) == segments.split()
    if "dom" in counts:
        assert sum((len(word) + 1) * count for word, count in counts.items()) == 80
        assert sum(len(model.segment(word)) * count for word, count in counts.items()) == 29


def test_counts_have_64_bits():
    assert train_on_words({"cd": 2**32 + 2, "abab": 2**59}, 9).merges[::3] == [("a", "b", 2**60), ("c", "d", 2**32 + 2)]


WORDS = st.text("abc🦊", max_size=12)


@given(st.dictionaries(WORDS, st.integers(1, 4)), st.integers(0, 40), WORDS)
def test_words_against_the_plain_algorithm(counts, size, new):
    counts |= {"ab": 1}
    words = [([*word, "</w>"], count) for word, count in [*counts.items(), (new, 0)]]
    merges, segmented = naive_merges(words, size, lambda counts: max(counts, key=counts.get), str.__add__)
    model = train_on_words({"cbad": 0} | counts, size, end_of_word="</w>")
    assert model.merges == merges
    assert list(map(model.segment, [*counts, new])) == segmented


def test_many_ties_in_the_original_form():
    rng = random.Random(0)
    for _ in range(60):
        counts = {"".join(rng.choices("abc", k=rng.randint(1, 40))): rng.randint(1, 2) for _ in range(25)}
        words = [([*word, "_"], count) for word, count in counts.items()]
        merges, segmented = naive_merges(words, 80, lambda counts: max(counts, key=counts.get), str.__add__)
        model = train_on_words(counts, 80)
        assert (model.merges, list(map(model.segment, counts))) == (merges, segmented)


@pytest.mark.parametrize(
    ("counts", "error", "message"),
    [
        ({}, ValueError, "no words"),
        ({"a_b": 1}, ValueError, "contains the end-of-word mark"),
        ({"a": -1}, ValueError, "whole number, 0 or more"),
        ({"a": 1.5}, ValueError, "whole number, 0 or more"),
        ({"ab": 2**62}, OverflowError, "too large"),
        (["a"], TypeError, "Counter"),
    ],
)
def test_bad_word_counts(counts, error, message):
    with pytest.raises(error, match=message):
        train_on_words(counts, 5)


# Bytes


@pytest.mark.parametrize("seed", range(40))
def test_random_corpora_against_a_naive_trainer(seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["a ", "ab ", "aaaaaaaaaaaab ", "abcdé中 \n", "ab"])
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(1, 200))) for _ in range(12)] * rng.randint(1, 2)
    texts += rng.choices(texts, k=5)
    limits = rng.choice([{}, {}, {"min_count": rng.randint(2, 5)}, {"max_token_bytes": rng.randint(1, 6)}])
    name, pattern = rng.choice([("gpt2", patterns.GPT2_ORIGINAL), ("llama3", patterns.LLAMA3), (r"\S+\s?",) * 2])
    pieces = [piece.encode() for text in texts for piece in regex.findall(pattern, text)]
    assert trained_tokens(texts, 420, pattern=name, **limits) == naive_tokens(pieces, 420, **limits)


@pytest.mark.parametrize("pattern", [patterns.O200K, patterns.CL100K, r"\p{L}+|."], ids=["o200k", "cl100k", "own"])
def test_pieces_are_those_of_tiktoken(pattern):
    texts = random_texts(150, 30)
    pieces = [piece for text in texts for piece in reference_pieces(pattern, text)]
    assert trained_tokens(texts, 400, pattern=pattern) == naive_tokens(pieces, 400)
    assert trained_tokens(["a\udc80\ud83e\udd8a"], 300, pattern=pattern) == trained_tokens(
        ["a\ufffd🦊"], 300, pattern=pattern
    )


@pytest.mark.parametrize("name", ["gpt2", "cl100k_base", "o200k_base"])
def test_real_text_against_rustbpe(real, name):
    reference = rustbpe.Tokenizer()
    reference.train_from_iterator(iter(real), 20_000, pattern=patterns.BY_NAME[name])
    assert trained_tokens(real, 20_000, pattern=name) == [bytes(token) for token, _ in reference.get_mergeable_ranks()]


def test_order_threads_and_form_change_nothing(real, trained, monkeypatch):
    wanted = list(trained._mergeable_ranks)
    shuffled = random.Random(0).sample(real, len(real))
    assert trained_tokens(pa.array(shuffled), 7998, num_threads=1) == wanted
    monkeypatch.setattr(counting, "_TASK_UNITS", 700)
    monkeypatch.setattr(counting, "_THREAD_PIECES", 500)
    assert trained_tokens(shuffled, 7998, num_threads=7) == wanted
    assert trained_tokens(map(str.encode, shuffled), 7998, num_threads=3) == wanted


def test_a_large_text_file_is_read_in_parts(tmp_path, real, monkeypatch):
    text = "".join(real)[::3] + "x" * 3000
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode(), 1))
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1001)
    assert trained_tokens(tmp_path, 3000, train_from_files, max_record_bytes=20_000) == trained_tokens([text], 3000)
    (tmp_path / "b.txt").write_bytes(b"some words\n" * 1000 + b"\xff")
    with pytest.raises(ValueError, match=r"b\.txt, line 1001: not valid UTF-8"):
        train_from_files(tmp_path / "b.txt", 300)


def test_a_saved_vocabulary_gives_the_same_ids_everywhere(tmp_path, real, trained):
    assert (trained.n_vocab, trained.eot_token, trained.eos_token_id) == (8000, 7998, 7998)
    assert "built-in" in trained._bpe_engine.splitter.description and not trained._bpe_engine.vocabulary.has_unreachable
    trained.save(tmp_path / "a.json")
    trained.save(tmp_path / "a.tiktoken")
    ranks = tiktoken.load.load_tiktoken_bpe(str(tmp_path / "a.tiktoken"))
    texts = [*real[::5], *random_texts(500, 200), "a<|pad|>b<|endoftext|>"]
    wanted = custom(ranks, trained._pat_str, trained._special_tokens, tiktoken).encode_batch(
        texts, allowed_special="all"
    )
    for encoding in (trained, fastbpe.from_file(tmp_path / "a.json"), pickle.loads(pickle.dumps(trained))):
        assert_same(texts, encoding.encode_batch(texts, allowed_special="all"), wanted)
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "a.json"))
    assert_same(texts, [one.ids for one in reference.encode_batch(texts)], wanted)


def test_one_huge_piece():
    tokens = trained_tokens(["a" * 10**7], 1000)
    assert tokens[256:271] == [b"a" * 2**power for power in range(1, 16)] and max(map(len, tokens)) < 2**16


def test_running_out_of_pairs():
    with pytest.warns(UserWarning, match="ran out of pairs after 2 of 743 merges, so the vocabulary has 259 tokens"):
        encoding = fastbpe.train(["abc"], 1000, special_tokens=["<s>"])
    assert encoding.encode("abc<s>", allowed_special="all") == [257, 258]


@pytest.mark.parametrize(
    ("texts", "size", "options", "error", "message"),
    [
        ([], 300, {}, ValueError, "no text to train on"),
        (["", ""], 300, {}, ValueError, "no text to train on"),
        (["a"], 255, {}, ValueError, "at least 256, not 255"),
        (["a"], 256, {"special_tokens": ["<s>"]}, ValueError, "at least 257"),
        (["a"], 10**7, {}, ValueError, "at most 2,000,000"),
        (["a"], 300.0, {}, TypeError, "whole number"),
        (["a"], 300, {"pattern": "gpt5"}, ValueError, "No pattern is named"),
        (["a"], 300, {"special_tokens": "<s>"}, TypeError, "Put it in a list"),
        (["a"], 300, {"special_tokens": {"<s>": 5}}, TypeError, "must be a list"),
        (["a"], 300, {"min_count": 0}, ValueError, "1 or more"),
        ("text", 300, {}, TypeError, "Put it in a list"),
        (["a", None], 300, {"progress": True}, TypeError, "Document 1 must be str or bytes"),
        (["a", b"\xff"], 300, {}, ValueError, "Invalid UTF-8 in document 1"),
        (["a", b"\xff"], 300, {"pattern": "(?s)."}, ValueError, "Invalid UTF-8 in document 1"),
    ],
)
def test_bad_arguments(texts, size, options, error, message):
    with pytest.raises(error, match=message):
        fastbpe.train(texts, size, **options)


def test_memory_follows_the_distinct_pieces():
    peak = run_python(f"""
        import re, fastbpe
        text = open({np.__file__!r}).read()
        fastbpe.train((text + str(n % 100) for n in range(10**9 // len(text))), 1000)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """)
    assert int(peak) < 100_000


@pytest.mark.parametrize(
    ("texts", "stage"),
    [
        ("itertools.repeat('some words ' * 999)", b"counting"),
        ("[random.randbytes(4 * 10**6).decode('latin-1')]", b"merging"),
    ],
)
def test_progress_and_ctrl_c(texts, stage):
    code = "import itertools, random, fastbpe._util.progress; fastbpe._util.progress.SECONDS_BETWEEN_LINES = 0\n"
    code += f"fastbpe.train({texts}, 10**6, progress=True)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        assert any(line.startswith(stage) for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith(b"KeyboardInterrupt\n")


def test_the_command(tmp_path, real, trained):
    (tmp_path / "a.jsonl").write_bytes(jsonl(real))
    flags = ["--vocab-size", "8k", "--special", "<|endoftext|>", "--special", "<|pad|>", "-q"]
    ids = trained.encode_batch_to_numpy(real).ids
    assert run_command("train", tmp_path, "-o", "t.json", *flags, cwd=tmp_path) == (
        "t.json: 8,000 tokens\n  7998 <|endoftext|>\n  7999 <|pad|>\n"
        f"On the training text: {len(''.join(real).encode()) / len(ids):.2f} bytes for each token, and "
        f"{7998 - len(np.unique(ids)):,} of the 7,998 ordinary tokens are unused.\n"
    )
    assert fastbpe.from_file(tmp_path / "t.json")._mergeable_ranks == trained._mergeable_ranks
    assert "add --force" in run_command("train", "missing", "-o", tmp_path / "t.json", *flags, status=1)
    assert "End the name with" in run_command("train", "missing", "-o", "t.bin", *flags, status=1)
    assert "Cannot save" in run_command("train", "missing", "-o", "t.json", "--pattern", "^a|.", *flags, status=1)

    small = ["-o", tmp_path / "t.tiktoken", "--vocab-size", "257", "--json"]
    assert json.loads(run_command("train", "-", *small, stdin=b"ab ab"))["n_vocab"] == 257
    assert run_command("encode", "ab", "-e", tmp_path / "t.tiktoken", "--pattern", "o200k_base") == "256\n"
    assert "no text to train on" in run_command("train", "-", *small, "--force", status=1)


def test_the_command_loses_no_training(tmp_path):
    flags = ["train", "-", "--vocab-size", "259", "-o", tmp_path / "t.json", "--special"]
    long_name = [*flags[:5], tmp_path / ("t" * 245 + ".json"), "--special"]
    assert "Write it as '<|low|>'" in run_command(*flags, "low", stdin=b"low low", status=1)
    assert "too long" in run_command(*long_name, "<s>", status=1)
    # Alone, these two characters are two pieces.
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    message = run_command(*flags, "ab", "--pattern", "aba|[^x]", stdin=b"aba", status=1, env=variables)
    assert "the same string form there, 'ab'" in message
    (kept,) = tmp_path.glob("fastbpe-*.pickle")
    assert str(kept) in message and pickle.loads(kept.read_bytes()).encode_ordinary("aba") == [257]


def test_a_pattern_that_drops_text_gets_a_warning():
    with pytest.warns(UserWarning, match="did not match 2 bytes"):
        fastbpe.train(["low low\n"], 257, pattern=r"\S+")


# Adding special tokens


def test_special_tokens_can_be_added():
    old = ours("cl100k_base")
    new = old.with_special_tokens(["<|a|>", "<|endoftext|>", "<|b|>", "<|a|>"]).with_special_tokens({"<|c|>": 100_264})
    specials = {**old._special_tokens, "<|a|>": 100_277, "<|b|>": 100_278, "<|c|>": 100_264}
    reference = custom(theirs("cl100k_base")._mergeable_ranks, old._pat_str, specials, tiktoken)
    text = "x<|a|> y<|b|><|c|><|endoftext|>"
    assert new.encode(text, allowed_special="all") == reference.encode(text, allowed_special="all")
    assert "<|a|>" not in old.special_tokens_set
    for tokens, message in [
        ({"<|d|>": 5}, "is taken"),
        ({"<|a|>": 10**6}, "already has"),
        ({"x": 10**6, "y": 10**6}, "same id"),
        ([""], "from 1 to 1024 bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            new.with_special_tokens(tokens)


@pytest.mark.parametrize("model", ["smollm2", "pythia", "deepseek", "roberta"])
def test_special_tokens_can_be_added_to_an_open_model(tmp_path, model):
    reference = tokenizers.Tokenizer.from_file(str(resources.model_file(model)))
    reference.add_special_tokens(["<|a|>", "[b]"])
    old = fastbpe.from_file(resources.model_file(model))
    new = old.with_special_tokens(["<|a|>", "[b]"])
    new.save(tmp_path / "a.json")
    text = "x   <|a|> y[b]  e\u0301<|endoftext|><mask>"
    wanted = reference.encode(text, add_special_tokens=False).ids
    assert new.encode(text, allowed_special="all") == wanted and new.eos_token_id == old.eos_token_id
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "a.json")).encode(text, add_special_tokens=False).ids == wanted
