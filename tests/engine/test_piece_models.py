"""Small random WordPiece, Unigram and BPE models, with any steps, against tokenizers and sentencepiece."""

import json
import os
import pickle
import random

import pytest
import sentencepiece
import tokenizers
from real_models import MARK, assert_divisions_are_safe, tricky_texts
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from support import assert_same
from toy_models import load, plain_tokenizer, random_tokenizer, random_words
from toy_piece_models import LETTERS, charsmaps, encoded_by, random_normalizer, random_piece_tokenizer

import fastbpe
from fastbpe._compile.normalizers import normalizer_for
from fastbpe._formats.common import json_floats
from fastbpe._spec import byte_level
from fastbpe._spec.steps import Precompiled

SEEDS = range(int(os.environ.get("FASTBPE_TEST_SEEDS", 400)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tokenizer_json(seed, tmp_path):
    rng = random.Random(seed)
    content = random_piece_tokenizer(rng)
    encoding, reference = load(content, tmp_path), tokenizers.Tokenizer.from_str(json.dumps(content))
    added = [token["content"] for token in content["added_tokens"]]
    expected = encoded_by(reference, random_words(rng, [*LETTERS, *added], 70) + tricky_texts(added, 15, seed=seed))
    all_ids = [one.ids for one in expected.values()]
    encoding.save(tmp_path / "saved.json")
    for form in (encoding, pickle.loads(pickle.dumps(encoding)), fastbpe.from_file(tmp_path / "saved.json")):
        assert_same(expected, form.encode_batch(expected, allowed_special="all"), all_ids)
    for text, one in expected.items():
        assert_divisions_are_safe(encoding, text)
        ids, spans = encoding.encode_with_offsets(text, allowed_special="all")
        assert (ids, list(map(tuple, spans.tolist()))) == (one.ids, one.offsets), text
        stream = encoding.stream_decoder()
        decoded = reference.decode(ids, skip_special_tokens=False) if ids else ""
        assert encoding.decode(ids) == "".join(map(stream.step, ids)) + stream.flush() == decoded


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_plain_bpe_with_any_normalizer(seed, tmp_path):
    rng = random.Random(seed)
    content = random_tokenizer(rng, byte_level=True) | {"added_tokens": []}
    content["normalizer"] = {
        "type": "Sequence",
        "normalizers": [random_normalizer(rng) for _ in range(rng.randint(1, 3))],
    }
    encoding, reference = load(content, tmp_path), tokenizers.Tokenizer.from_str(json.dumps(content))
    for text, one in encoded_by(reference, random_words(rng, LETTERS, 60) + tricky_texts([], 30, seed=seed)).items():
        ids, spans = encoding.encode_with_offsets(text)
        assert ids == one.ids and (spans >= 0).all() and (spans <= len(text)).all(), text
        assert_divisions_are_safe(encoding, text)


def test_grapheme_clusters_are_those_of_tokenizers():
    """Only a rule that starts with a letter shows whether a character of four bytes joins it."""
    normalize = normalizer_for([Precompiled(charsmaps()[1])])
    reference = tokenizers.normalizers.Precompiled(charsmaps()[1]).normalize_str
    points = [chr(point) for point in (*range(1, 0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE1000))]
    form = "A{0} {0}A {0}\u0301 {0}\u200d™\u0301 \u0958{0}\u0958\u0301 \u0958\u094d{0}\u0958\u0301 \u1100{0}\u0301 "
    texts = ["".join(map(form.format, points[at : at + 8])) for at in range(0, len(points), 8)]
    assert_same(texts, map(normalize, texts), map(reference, texts))


def random_proto(rng):
    proto, is_unigram, fallback = ModelProto(), rng.random() < 0.6, rng.random() < 0.5
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = 1 if is_unigram else 2, fallback
    proto.trainer_spec.treat_whitespace_as_suffix = rng.random() < 0.15
    options = proto.normalizer_spec
    options.precompiled_charsmap = rng.choice([b"", *charsmaps()])
    options.add_dummy_prefix, options.remove_extra_whitespaces = rng.random() < 0.7, rng.random() < 0.6
    options.escape_whitespaces = rng.random() < 0.9
    for text, kind in [
        ("<unk>", 2),
        ("<s>", 3),
        ("</s>", 3),
        *((name, 6) for name in byte_level.FALLBACK_BYTES if fallback),
    ]:
        proto.pieces.add(piece=text, type=kind)
    characters = sorted(set("".join(rng.sample(LETTERS, 10)) + "ab" + MARK))
    words = ["".join(rng.choices(rng.choice([characters, "ab" + MARK]), k=rng.randint(2, 4))) for _ in range(50)]
    scores = rng.choice(
        [[-1.0, -2.0, -3.0], [-0.1, -0.2, -0.3, -0.7], [-9000.1, -7000.3, -16000.4], [-rng.random() for _ in range(50)]]
    )
    symbols = rng.sample(["A.", "ﬁx", "<b>", "cc", f"{MARK}{MARK}"], rng.choice([0, 0, 2]))
    for text in dict.fromkeys([*symbols, *characters, *words]):
        proto.pieces.add(piece=text, score=rng.choice(scores), type=4 if text in symbols else 1)
    return proto, symbols


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_sentencepiece(seed, tmp_path):
    rng = random.Random(seed)
    proto, symbols = random_proto(rng)
    (tmp_path / "toy.model").write_bytes(proto.SerializeToString())
    encoding, model = (
        fastbpe.from_file(tmp_path / "toy.model"),
        sentencepiece.SentencePieceProcessor(str(tmp_path / "toy.model")),
    )
    texts = random_words(rng, [*LETTERS, *symbols], 80) + tricky_texts(symbols, 20, seed=seed)
    expected = model.encode(texts)
    for form in (encoding, pickle.loads(pickle.dumps(encoding))):
        assert_same(texts, form.encode_ordinary_batch(texts), expected)
    assert_same(texts, encoding.decode_batch(expected), map(model.decode, expected))
    for text, ids in zip(texts, expected, strict=True):
        assert_divisions_are_safe(encoding, text)
        found, spans = encoding.encode_with_offsets(text)
        assert found == ids
        if proto.trainer_spec.model_type == 1:
            assert list(map(tuple, spans.tolist())) == model.encode(text, return_type="offset_mapping")["offsets"], text


def test_scores_are_read_as_tokenizers_reads_them():
    rng = random.Random(0)
    texts = [f"{-rng.random() * 10 ** rng.randint(-9, 9):.{rng.randint(1, 25)}{rng.choice('fe')}}" for _ in range(5000)]
    entries = ",".join(f'["{number}", {text}]' for number, text in enumerate(texts))
    reference = tokenizers.Tokenizer.from_str(f'{{"model": {{"type": "Unigram", "unk_id": 0, "vocab": [{entries}]}}}}')
    scores = [score for _, score in json.loads(reference.to_str())["model"]["vocab"]]
    assert list(map(json_floats.parse, texts)) == scores != list(map(float, texts))


def wordpiece(tokens, **options):
    model = {
        "type": "WordPiece",
        "unk_token": "?",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 10**9,
    }
    return {"model": model | {"vocab": {token: id for id, token in enumerate(tokens)}} | options}


def test_wordpiece_is_linear_where_matching_again_would_not_be(tmp_path):
    """Each of three million letters starts a match that fails only 60,000 letters later."""
    encoding = load(wordpiece(["?", "a", "##a", "##" + "a" * 60_000 + "b"]), tmp_path)
    assert encoding.count("a" * 3_000_000) == 3_000_000


@pytest.mark.parametrize(
    "model",
    [
        wordpiece(["a"])["model"],
        {"type": "Unigram", "unk_id": None, "vocab": [["a", -1.0]]},
        {"type": "BPE", "unk_token": "?", "vocab": {"a": 0}, "merges": []},
    ],
    ids=lambda model: model["type"],
)
def test_unknown_text_with_no_unknown_token_is_an_error(model, tmp_path):
    encoding = load({"model": model}, tmp_path)
    for call in (encoding.encode, encoding.encode_with_offsets):
        with pytest.raises(ValueError, match="has no unknown token"):
            call("b")
    assert encoding.encode("a") == [0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"type": "Unigram", "unk_id": 5, "vocab": [["a", -1.0]]}}, "id 5, which no token has"),
        ({"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", 1e300]]}}, "a score is not a number"),
        ({"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a"]]}}, "damaged"),
        (wordpiece([], vocab={"a": 10**8}), "over the limit"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAB"}}, "precompiled_charsmap is damaged"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}}, "not base64"),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": "a*"}, "content": "b"}}, "can match no text"),
        ({"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 2000}}, "1,024 times as long"),
        (
            {
                "model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", -1.0]], "byte_fallback": True},
                "pre_tokenizer": {"type": "Metaspace", "replacement": MARK},
            },
            "byte fallback for the space mark",
        ),
        ({"decoder": {"type": "CTC"}}, "the decoder CTC"),
    ],
)
def test_what_cannot_be_run_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(plain_tokenizer(**changes), tmp_path)
