"""Each open model against its own reference, and every call on each kind of model."""

import importlib
import itertools
import os
import pickle
import random
from unittest import mock

import numpy as np
import pytest
import real_models
from real_models import KINDS, MODELS, added_texts, ours, reference, tricky_texts
from resources import real_texts
from support import assert_same, run_python

import fastbpe

EVERY_MODEL = pytest.mark.parametrize("name", MODELS)
EVERY_KIND = pytest.mark.parametrize("name", KINDS)


@EVERY_MODEL
def test_ids_and_text(name):
    encoding, (encode, decode, allowed) = ours(name), reference(name)
    texts = real_texts() + tricky_texts(added_texts(encoding), 2500)
    expected = list(map(encode, texts))
    assert_same(texts, encoding.encode_batch_to_numpy(texts, allowed_special=allowed).tolist(), expected)
    for ids, skip in itertools.product(expected[::3], (False, True)):
        assert decode(ids, skip) in (encoding.decode(ids, skip_special=skip), None), ids


@EVERY_KIND
def test_the_scalar_kernel(name):
    with mock.patch.dict(os.environ, FASTBPE_KERNEL="scalar"):
        scalar = fastbpe.from_file(real_models.path_of(name))
    texts = real_texts() + tricky_texts(added_texts(scalar), 2500)
    assert_same(texts, *(e.encode_batch(texts, allowed_special="all") for e in (scalar, ours(name))))


@EVERY_MODEL
def test_the_split_is_native(name):
    assert ours(name)._bpe_engine.splitter.description.startswith("built-in")


@EVERY_MODEL
def test_random_ids_decode_as_in_the_reference(name):
    encoding, decode, rng = ours(name), reference(name).decode, random.Random(0)
    known = [token for token in range(encoding.n_vocab) if encoding._bpe_engine.has_id(token)]
    assert len(known) == encoding.n_vocab
    for _ in range(1500):
        ids = rng.choices(rng.choice([known, known[:300], known[:1300], known[-300:]]), k=rng.randrange(6))
        for skip in (False, True):
            text = encoding.decode(ids, skip_special=skip)
            # tokenizers replaces a whole run of fallback bytes if one is invalid.
            if not (name.startswith("mistral") and name in real_models.JSON_MODELS and "\ufffd" in text):
                assert decode(ids, skip) in (text, None), ids


@pytest.mark.parametrize("name", ["llama3", "llama4"])
def test_llama_special_tokens(name):
    tokenizer = importlib.import_module(f"llama_models.{name}.tokenizer").Tokenizer(real_models.path_of(name))
    assert ours(name)._special_tokens == tokenizer.special_tokens
    assert (ours(name).bos_token_id, ours(name).eos_token_id) == (tokenizer.bos_id, tokenizer.eos_id)


@pytest.mark.parametrize(
    ("name", "bos", "eos"),
    [("qwen", None, 151643), ("tekken", 1, 2), ("mistral_v3", 1, 2), ("mistral_metaspace", 1, 2), ("deepseek", 0, 1)],
)
def test_bos_and_eos(name, bos, eos):
    assert (ours(name).bos_token_id, ours(name).eos_token_id, ours(name).eot_token) == (bos, eos, eos)
    framed = ours(name).encode_batch_to_numpy(["Hi", ""], bos=bos, eos=eos).tolist()
    assert framed == [[bos] * (bos is not None) + ids + [eos] for ids in (ours(name).encode("Hi"), [])]


@EVERY_KIND
def test_a_long_text_on_many_threads(name):
    encoding, (encode, _, allowed) = ours(name), reference(name)
    text = "".join(tricky_texts(added_texts(encoding), 3000, seed=1))
    # Qwen's reference cuts texts of over 100,000 characters at line ends, which changes their ids.
    text = text[:100_000] if name == "qwen" else text * 3
    expected = encode(text)
    for texts, threads in itertools.product(([text], [text.encode()]), (1, 3)):
        assert encoding.encode_batch_to_numpy(texts, allowed_special=allowed, num_threads=threads).tolist() == [
            expected
        ]


@EVERY_KIND
def test_every_division_is_safe(name):
    """A count with a limit goes through the text a division at a time."""
    encoding = ours(name)
    for text in tricky_texts(added_texts(encoding), 1500, seed=2):
        real_models.assert_divisions_are_safe(encoding, text)
    for text in tricky_texts(added_texts(encoding), 100, longest=150, seed=3):
        count = len(encoding.encode(text, allowed_special="all"))
        for limit, form in itertools.product({0, 5, count // 2, max(count - 1, 0), count}, (text, text.encode())):
            assert encoding.count(form, limit=limit, allowed_special="all") == min(count, limit + 1)


@EVERY_KIND
def test_streams(name):
    encoding, rng = ours(name), random.Random(0)
    for _ in range(1500):
        ids = [rng.randrange(rng.choice([4, 300, 1300, encoding.n_vocab])) for _ in range(rng.randrange(10))]
        skip, prompt_size = rng.random() < 0.5, rng.randint(0, len(ids))
        whole = encoding.stream_decoder(skip_special=skip)
        steps = [*map(whole.step, ids), whole.flush()]
        assert "".join(steps) == encoding.decode(ids, skip_special=skip)
        rest = encoding.stream_decoder(ids[:prompt_size], skip_special=skip).copy()
        assert [*map(rest.step, ids[prompt_size:]), rest.flush()] == steps[prompt_size:]


@pytest.mark.parametrize("name", ["mistral_v1", "mistral_metaspace", "mistral_normalizer"])
def test_streams_with_byte_fallback(name):
    encoding = ours(name)
    stream = encoding.stream_decoder()
    assert [stream.step(264), stream.step(287)] == ["a", " b"]
    stream = encoding.stream_decoder()
    ids = [
        *(encoding.encode_single_token(bytes([byte])) for byte in b"\xc3\xa9\x80"),
        encoding.encode_single_token("a"),
    ]
    assert list(map(stream.step, ids)) == ["", "é", "\ufffd", "a"]
    assert encoding.decode([3 + 0xE4, 3 + 0xB8, ids[-1]]) == "\ufffd\ufffda"
    assert encoding.stream_decoder([1, 264]).step(287) == " b"


@EVERY_KIND
def test_offsets(name):
    encoding = ours(name)
    for text in real_texts()[::10] + tricky_texts(added_texts(encoding), 1500, seed=4):
        ids, spans = encoding.encode_with_offsets(text, allowed_special="all")
        assert ids == encoding.encode(text, allowed_special="all")
        assert (np.diff(spans, axis=0) >= 0).all() and (spans[:, 0] <= spans[:, 1]).all() and (spans <= len(text)).all()
        if encoding.decode(ids) == text:
            assert spans[:, 0].tolist() == encoding.decode_with_offsets(ids)[1]
        if name != "smollm2":  # which drops some bytes
            assert {at for start, end in spans.tolist() for at in range(start, end)} == set(range(len(text)))


def test_offsets_index_the_callers_text():
    def parts(name, text):
        return [text[start:end] for start, end in ours(name).encode_with_offsets(text, allowed_special="all")[1]]

    assert parts("qwen", "cafe\u0301 au lait") == ["ca", "fe\u0301", " au", " la", "it"]
    assert parts("mistral_v1", "1\u2581cat") == ["", "1", "\u2581cat"]
    assert parts("roberta", "a  <mask> b") == ["a", "  <mask>", " b"]
    assert parts("smollm2", "a\x04\x04 b") == ["a", " b"]
    assert parts("smollm2", "a\x04<gh_stars> b") == ["a", "<gh_stars>", " b"]


@EVERY_KIND
def test_budgets(name):
    encoding, rng = ours(name), random.Random(0)
    for text in real_texts()[::40] + tricky_texts(added_texts(encoding), 150, longest=40, seed=5):
        budget = rng.randrange(60, 90)
        start, end = encoding.truncate(text, budget), encoding.truncate(text, budget, keep="end")
        assert text.startswith(start) and text.endswith(end)
        for kept in (start, end):
            assert kept == text if encoding.count(text) <= budget else budget - 25 < encoding.count(kept) <= budget
        chunks = list(encoding.chunks(text, budget))
        assert "".join(chunks) == text and all(encoding.count(chunk) <= budget for chunk in chunks)


@EVERY_KIND
def test_long_runs(name):
    encoding, (encode, _, allowed) = ours(name), reference(name)
    for text in (
        " " * 9001 + "x",
        "a" * 9001,
        "中丮" * 3000,
        "\x04a" * 3000,
        "e" + "\u0301\u0323" * 2000,
        "\u2581 " * 3000,
    ):
        assert encoding.encode(text, allowed_special=allowed) == encode(text)


@EVERY_KIND
def test_pickles(name, tmp_path):
    encoding, data = ours(name), pickle.dumps(ours(name))
    twin = pickle.loads(data)
    assert pickle.dumps(twin) == data
    assert (twin.bos_token_id, twin.eos_token_id) == (encoding.bos_token_id, encoding.eos_token_id)
    texts = real_texts() + tricky_texts(added_texts(encoding), 500)
    lists = twin.encode_batch(texts, allowed_special="all")
    assert_same(texts, lists, encoding.encode_batch(texts, allowed_special="all"))
    assert twin.decode_batch(lists) == encoding.decode_batch(lists)
    (tmp_path / "pickle").write_bytes(data)
    code = f"import pickle\nwith open({str(tmp_path / 'pickle')!r}, 'rb') as f: print(pickle.load(f).encode(' a'))"
    assert run_python(code, XDG_CACHE_HOME=str(tmp_path)) == str(encoding.encode(" a"))


def test_special_tokens_follow_tiktokens_rules_and_others_always_match():
    encoding = ours("deepseek")
    user, end = encoding.encode_single_token("<｜User｜>"), "<｜end▁of▁sentence｜>"
    assert encoding.encode_ordinary("<｜User｜>") == encoding.encode("<｜User｜>") == [user]
    assert encoding.count("<｜User｜>") == 1 and encoding.decode([user, 1], skip_special=True) == "<｜User｜>"
    assert 1 not in encoding.encode_ordinary(end) and encoding.encode(end, allowed_special={end}) == [1]
    with pytest.raises(ValueError, match="disallowed special token"):
        encoding.encode(end)


def test_sentencepiece_encodes_the_text_between_control_tokens_alone():
    encoding, encode = ours("mistral_v3"), reference("mistral_v3").encode
    assert encoding.encode("<s>[INST]Hi[/INST]Yes", allowed_special="all") == [1, 3, *encode("Hi"), 4, *encode("Yes")]


def test_calls_that_only_tiktoken_defines_are_refused():
    with pytest.raises(ValueError, match="only for tiktoken's kind"):
        ours("mistral_v1").encode_with_unstable("hello")
