"""Small random models, in every supported arrangement, against tokenizers and sentencepiece."""

import itertools
import json
import os
import pickle
import random
import re
import unicodedata

import pytest
import real_models
import sentencepiece
import tokenizers
from real_models import MARK, tricky_texts
from sentencepiece import sentencepiece_model_pb2
from support import assert_same, custom, random_texts
from toy_models import (
    ALPHABET,
    FALLBACK_DECODERS,
    added_token,
    load,
    plain_tokenizer,
    random_merges,
    random_tokenizer,
    random_words,
)

import fastbpe
from fastbpe import _core
from fastbpe._compile.normalizers import normalizer_for
from fastbpe._spec import patterns
from fastbpe._spec.byte_level import FALLBACK_BYTES
from fastbpe._spec.steps import UnicodeForm


def reference_ids(reference, text):
    try:
        return reference.encode(text, add_special_tokens=False).ids
    except BaseException as error:  # it panics where a token that strips left lies in space that another has taken
        assert "bad split" in str(error)
        return None


@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTBPE_TEST_SEEDS", 600))))
def test_random_tokenizer_json(seed, tmp_path):
    rng = random.Random(seed)
    content = random_tokenizer(rng, any_order=seed % 2)
    encoding, reference = load(content, tmp_path), tokenizers.Tokenizer.from_str(json.dumps(content))
    added = [token["content"] for token in content["added_tokens"]]
    texts = random_words(rng, [*ALPHABET, *added], 100) + tricky_texts(added, 40, seed=seed)
    expected = {text: ids for text in texts if (ids := reference_ids(reference, text)) is not None}
    encoding.save(tmp_path / "saved.json")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "saved.json"))
    assert_same(expected, (reference_ids(saved, text) for text in expected), expected.values())
    for form in (encoding, pickle.loads(pickle.dumps(encoding)), fastbpe.from_file(tmp_path / "saved.json")):
        assert_same(expected, form.encode_batch(expected, allowed_special="all"), expected.values())
    for text, ids in expected.items():
        real_models.assert_divisions_are_safe(encoding, text)
        found, spans = encoding.encode_with_offsets(text, allowed_special="all")
        assert found == ids and (spans >= 0).all() and (spans <= len(text)).all()
        # An added token decodes to its own text, which in tokenizers it may not.
        if reference.get_added_tokens_decoder().keys().isdisjoint(ids):
            assert encoding.decode(ids) == reference.decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize("seed", range(150))
def test_random_sentencepiece_model(seed, tmp_path):
    rng = random.Random(seed)
    alphabet = [MARK, *rng.sample("abé中1.", rng.randint(1, 4))]
    proto = sentencepiece_model_pb2.ModelProto()
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = 2, True
    proto.normalizer_spec.add_dummy_prefix, proto.normalizer_spec.remove_extra_whitespaces = rng.random() < 0.7, False
    defined = {"".join(rng.choices([*alphabet, " ", "x"], k=rng.randint(2, 3))) for _ in range(rng.randrange(3))}
    normal = [token for token in random_merges(rng, alphabet, 40)[0] if token not in defined]
    kinds = {2: ["<unk>"], 3: ["<s>", "</s>"], 6: [f"<0x{b:02X}>" for b in range(256)], 4: sorted(defined), 1: normal}
    scores = rng.choice([[0.0, -0.0, 1.5, -1.0], range(-8, 0), range(-1000, 0)])  # many ties, or few
    for kind, texts in kinds.items():
        for text in texts:
            proto.pieces.add(piece=text, type=kind, score=rng.choice(scores))
    (tmp_path / "model").write_bytes(proto.SerializeToString())
    encoding = fastbpe.from_file(tmp_path / "model")
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())

    texts = random_words(rng, [*alphabet * 3, " ", " ", "x", "語", *sorted(defined)], 150)
    texts.append("".join(texts))
    for form in (encoding, pickle.loads(pickle.dumps(encoding))):
        assert_same(texts, form.encode_ordinary_batch(texts), map(reference.encode, texts))
    for text in texts[:50]:
        real_models.assert_divisions_are_safe(encoding, text)
        piece, merge = text.replace(MARK, " ").encode() * 4, encoding._bpe_engine.vocabulary.merge
        assert merge(piece, 32) == merge(piece, len(piece))
    notable = [0, 1, 2, *(3 + byte for byte in b" a\xc3\xa9\xe4\xb8\xad"), *range(259, len(proto.pieces))[:12]]
    for ids in (rng.choices(notable, k=rng.randrange(6)) for _ in range(200)):
        stream = encoding.stream_decoder(skip_special=True)
        streamed = "".join(map(stream.step, ids)) + stream.flush()
        assert encoding.decode(ids, skip_special=True) == reference.decode(ids) == streamed, ids


@pytest.mark.parametrize("seed", range(80))
def test_words_and_tiles_equal_merging_the_whole_text(seed, kernel, monkeypatch, tmp_path):
    monkeypatch.setenv("FASTBPE_KERNEL", kernel)
    rng = random.Random(seed)
    alphabet = [" ", *rng.sample("abé中1٣.,«\n\t\xa0🦊", rng.randint(1, 8))]
    tokens, merges = random_merges(rng, alphabet, rng.choice([5, 30, 300]))
    vocab = {token: id for id, token in enumerate([*FALLBACK_BYTES, *tokens])}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": True}
    decoder = {"type": "Sequence", "decoders": FALLBACK_DECODERS[1:3]}
    encoding = load(plain_tokenizer(model=model, pre_tokenizer=None, decoder=decoder), tmp_path)
    assert encoding._bpe_engine.splitter.description == "built-in (words)"
    texts = ["".join(rng.choices([*tokens, "語", "x"], k=size)) for size in (1, 2, 10, 40, 200, 3000)]
    texts += ["".join(rng.choices(alphabet[1:3], k=size)) for size in (70, 300, 5000)]
    merge = encoding._bpe_engine.vocabulary.merge
    assert_same(texts, map(encoding.encode, texts), [merge(text.encode(), 4 * len(text)) for text in texts])


@pytest.mark.parametrize("seed", range(40))
def test_the_search_for_added_tokens_equals_a_plain_one(seed, kernel):
    rng = random.Random(seed)
    alphabet = rng.sample([*map(chr, range(128)), *"éя中文🦊"], rng.choice([2, 6, 12, 60]))
    names = sorted({"".join(rng.choices(alphabet, k=rng.randint(1, 4))) for _ in range(rng.choice([1, 3, 9, 200]))})
    specials = {name: 256 + number for number, name in enumerate(names)}
    encoding = custom(specials=specials, kernel=kernel)
    longest_first = re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})")
    for size in range(100):
        text = "".join(
            rng.choice(["~" * size, "~" * rng.randrange(70), *rng.choices(names + alphabet, k=2)]) for _ in "abc"
        )
        parts = ([specials[part]] if part in specials else part.encode() for part in longest_first.split(text))
        assert encoding.encode(text, allowed_special="all") == [token for part in parts for token in part], text


def every_character():
    return [chr(point) for point in [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200), 0x10FFFF]]


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
@pytest.mark.parametrize("python_unicode", [False, True])
def test_normal_forms(form, python_unicode):
    ours, theirs = (
        normalizer_for([UnicodeForm(form, python_unicode)]),
        getattr(tokenizers.normalizers, form)().normalize_str,
    )
    if python_unicode:
        theirs = lambda text: unicodedata.normalize(form, text)  # noqa: E731
    characters, rng = every_character(), random.Random(0)
    texts = [f"{c} {unicodedata.normalize('NFD', c)} a\u0345{c}\u0334\u0301" for c in characters]
    texts = ["".join(texts[at : at + 64]) for at in range(0, len(texts), 64)]
    affected = [c for c in characters if unicodedata.combining(c) or unicodedata.normalize("NFKD", c) != c]
    composed = [c for c in affected if len(unicodedata.normalize("NFD", c)) > 1 and not "\uac40" < c < "\ud7a0"]
    marks = [c for c in affected if unicodedata.combining(c)]
    for _ in range(20_000):
        parts = "".join(unicodedata.normalize("NFD", c) + c for c in rng.choices(composed, k=2))
        texts.append("".join(rng.choices([*parts * 2, rng.choice(marks), rng.choice(affected)], k=6)))
    assert_same(texts, map(ours, texts), map(theirs, texts))


def test_a_million_marks_take_no_quadratic_time():
    assert normalizer_for([UnicodeForm("NFC")])("\u0301\u0323" * 500_000) == "\u0323" * 500_000 + "\u0301" * 500_000


def test_text_that_normalizes_to_more_ids_than_it_has_bytes(tmp_path):
    content = random_tokenizer(random.Random(0), byte_level=True) | {"normalizer": {"type": "NFKC"}}
    encoding, reference = load(content, tmp_path), tokenizers.Tokenizer.from_str(json.dumps(content))
    texts = ["\ufdfa" * 500] * 300
    assert encoding.encode_batch_to_numpy(texts, num_threads=2).tolist() == [reference.encode(texts[0]).ids] * 300


def test_no_division_falls_in_a_token_that_normalizing_makes(tmp_path):
    content = plain_tokenizer(normalizer={"type": "NFC"}, added_tokens=[added_token("1\u1eb9", normalized=True)])
    text = "1\xe9\u0323 " * 20_000
    assert load(content, tmp_path).encode(text) == tokenizers.Tokenizer.from_str(json.dumps(content)).encode(text).ids


def test_many_tokens_that_take_the_same_white_space(tmp_path):
    encoding = load(plain_tokenizer(added_tokens=[added_token("\n", rstrip=True)]), tmp_path)
    assert encoding.encode_with_offsets("\n" * 1_000_000)[0] == [256] * 1_000_000


def test_chunks_of_one_huge_cluster():
    encoding, text = real_models.ours("qwen"), "e" + "\u0301\u0323" * 20_000
    for overlap in (20, 0):
        chunks = list(encoding.chunks(text, 200, overlap=overlap))
        assert all(150 < encoding.count(chunk) <= 200 for chunk in chunks[:-1])
    assert "".join(chunks) == text


def pre_tokenizer(splits):
    steps = [
        tokenizers.pre_tokenizers.Digits(individual_digits=True)
        if split.pattern is None
        else tokenizers.pre_tokenizers.Split(tokenizers.Regex(split.pattern), "isolated")
        for split in splits
    ]
    split = tokenizers.pre_tokenizers.Sequence(steps).pre_tokenize_str
    return lambda text: [piece.encode() for piece, _ in split(text)]


def engine_for(pattern, monkeypatch, kernel):
    monkeypatch.setenv("FASTBPE_KERNEL", kernel)
    return fastbpe.core.from_spec(fastbpe.get_encoding("gpt2")._to_spec()._replace(pattern=pattern))._bpe_engine


NATIVE = [*patterns.NATIVE_CHAINS, *(pattern for pattern in patterns.NATIVE if pattern != patterns.CL100K)]


def as_splits(pattern):
    return (patterns.Split(pattern),) if isinstance(pattern, str) else pattern


@pytest.mark.parametrize("pattern", NATIVE, ids=range(len(NATIVE)))
def test_native_patterns_split_as_in_tokenizers(pattern, monkeypatch):
    texts = random_texts(2000, 200) + ["".join(short) for short in itertools.product("aé中・\u03011 \n.\0", repeat=4)]
    if not isinstance(pattern, str):
        texts += [("ab " * 30)[:shift] + text for text in random_texts(1000, 24) for shift in range(50, 66)]
    expected = list(map(pre_tokenizer(as_splits(pattern)), texts))
    for kernel in _core.KERNELS:
        assert_same(texts, map(engine_for(pattern, monkeypatch, kernel).pieces, texts), expected)


@pytest.mark.parametrize("name", ["deepseek", "smollm2", "kimi", "qwen3.5"])
def test_every_character_splits_as_in_tokenizers(name, monkeypatch):
    pattern, characters = patterns.BY_NAME[name], every_character()
    texts = [f"a{c}{c}中{c}..{c}1  {c}" for c in characters]
    texts = ["".join(texts[at : at + 16]) for at in range(0, len(texts), 16)]
    expected = list(map(pre_tokenizer(as_splits(pattern)), texts))
    for kernel in _core.KERNELS:
        assert_same(texts, map(engine_for(pattern, monkeypatch, kernel).pieces, texts), expected)


@pytest.mark.parametrize(
    "pattern",
    [
        patterns.CL100K, r"\s+$|\S+", r"^a|^\s|^", r"\d{1,3}+|\p{L}{0,2}+", r"(?i)[a-e]+|'s", r"(?i:'t|k)\h", r"a*",
        r"[a-c&&[^b]]+", r"\p{Han}+|\p{^L}|\p{Cyrillic}", r".+?\n|\x{4e2d}|\u0301", r"(?<=a)b|(?=1)",
        r"\Aa|\s\z", r"[^\S\n]", r"\w+", r"\b.", r"(?m).{2}", r"a(?i)b|s", r"[[:alpha:]]", r"a{2}?\d", r"\d{2,3}+",
        r"\p{Alnum}", r"(.)\1", r"\G\d\d", r"(?<=\G..)", r"(?x) \d + | [ ]", r"(?i)\p{Lu}|k", r"[~~a]\<?",
        r"(?<=^|\s)\S",
    ],
)  # fmt: skip
def test_other_patterns_mean_what_they_do_in_tokenizers(pattern, monkeypatch):
    texts = [*random_texts(1500, 30), "\u212a1\u017f'\u017f", "12345678", "a \n\nb  \n"]
    splits = (patterns.Split(pattern),)
    assert_same(texts, map(engine_for(splits, monkeypatch, "").pieces, texts), map(pre_tokenizer(splits), texts))


@pytest.mark.parametrize(
    "pattern",
    [r"(?s).", r"(?i:ss)", r"(?i:é)", r"(?i)[^a]", r"[[:nonsense:]]", r"[a-z--b]", r"a{,}", r"\pL", r"\xe9", r"(a)\12"],
)  # fmt: skip
def test_patterns_that_oniguruma_reads_in_its_own_way_are_refused(pattern, monkeypatch):
    with pytest.raises(ValueError, match="Cannot use the split pattern"):
        engine_for((patterns.Split(pattern),), monkeypatch, "")
