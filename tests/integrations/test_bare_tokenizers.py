"""A wrapped `tokenizers.Tokenizer` against the same one unwrapped, field by field, with every option."""

import copy
import json
import os
import pickle
import random

import encoder_models
import pytest
import real_models
import resources
import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from tokenizers import Tokenizer
from toy_models import ALPHABET, random_tokenizer, random_words, template_processor
from toy_piece_models import LETTERS, charsmaps, random_piece_tokenizer

from fastbpe.integrations import snapshot
from fastbpe.integrations.encoded import Encoded
from fastbpe.integrations.transformers import wrap

FIELDS = "ids type_ids attention_mask special_tokens_mask sequence_ids n_sequences word_ids offsets tokens"
SEEDS = int(os.environ.get("FASTBPE_TEST_SEEDS", "200"))


pytestmark = pytest.mark.usefixtures("short_inputs_too")


def random_post_processor(rng):
    trimming = {"trim_offsets": rng.random() < 0.7, "add_prefix_space": rng.random() < 0.5}
    markers, byte_level = {"cls": ["[", 1], "sep": ["]", 2]}, {"type": "ByteLevel"} | trimming

    def row(texts):
        items = [*texts, *rng.choices([("[", 1), ("]", 2)], k=rng.randrange(3))]
        return [(item, rng.randrange(3)) for item in rng.sample(items, len(items))]

    template = template_processor(row("A"), row(rng.choice(["AB", "AB", "AB", "ABA"])))
    chained = {"type": "Sequence", "processors": rng.choice([[byte_level, template], [template, byte_level]])}
    roberta = {"type": "RobertaProcessing"} | markers | trimming
    return rng.choice([None, byte_level, roberta, {"type": "BertProcessing"} | markers, template, template, chained])


def configure(both, rng):
    truncation = {
        "max_length": rng.choice([8, 9, 16, 40]), "stride": rng.choice([0, 0, 1]),
        "direction": rng.choice(["left", "right"]),
        "strategy": rng.choice(["longest_first", "longest_first", "only_first", "only_second"]),
    }  # fmt: skip
    padding = {
        "direction": rng.choice(["left", "right"]), "length": rng.choice([None, 12]), "pad_id": 3, "pad_type_id": 5,
        "pad_to_multiple_of": rng.choice([None, 8]),
    }  # fmt: skip
    truncates, pads = rng.random() < 0.6, rng.random() < 0.5
    for tokenizer in both:
        tokenizer.enable_truncation(**truncation) if truncates else tokenizer.no_truncation()
        tokenizer.enable_padding(**padding) if pads else tokenizer.no_padding()


def fields_of(row):
    return [[len(one), *(getattr(one, name) for name in FIELDS.split())] for one in [row, *row.overflowing]]


def assert_random_call_is_alike(stock, fast, texts, rng):
    """Returns whether fastbpe ran it."""
    configure((stock, fast), rng)
    options = {"is_pretokenized": rng.random() < 0.25, "add_special_tokens": rng.random() < 0.8}

    def text():
        return rng.choices(texts, k=rng.randrange(4)) if options["is_pretokenized"] else rng.choice(texts)

    rows = [(text(), text()) if rng.random() < 0.5 else text() for _ in range(rng.randint(1, 3))]
    method = rng.choice(["encode", "encode_batch", "encode_batch", "encode_batch_fast"])
    arguments = [rows] if method != "encode" else rows[0] if type(rows[0]) is tuple else rows[:1]
    try:
        expected = getattr(stock, method)(*arguments, **options)
    except BaseException as error:  # tokenizers may panic
        with pytest.raises(type(error)):
            getattr(fast, method)(*arguments, **options)
        return False
    actual = getattr(fast, method)(*arguments, **options)
    expected, actual = ([expected], [actual]) if method == "encode" else (expected, actual)
    assert list(map(fields_of, actual)) == list(map(fields_of, expected)), (method, arguments, options)
    ids, skip = [row.ids for row in expected], rng.random() < 0.5
    assert fast.decode_batch(ids, skip) == stock.decode_batch(ids, skip)
    return type(actual[0]) is Encoded


SLOW_SEEDS = (36, 91, 138, 170)  # they take three times as long as all the others together


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_SEEDS)) for n in range(SEEDS)])
def test_random_models(seed):
    rng = random.Random(seed)
    content = random_piece_tokenizer(rng) if seed % 2 else random_tokenizer(rng, any_order=seed % 4 == 0)
    for token in content["added_tokens"]:
        token["lstrip"] &= not token["content"].isspace()  # which can make tokenizers panic
    content["post_processor"] = random_post_processor(rng)
    stock, fast = (Tokenizer.from_str(json.dumps(content)) for _ in range(2))
    try:
        wrap(fast)
    except ValueError as error:
        assert "not supported" in str(error)
    texts = random_words(
        rng, [*(LETTERS if seed % 2 else ALPHABET), *(one["content"] for one in content["added_tokens"])], 30
    )
    for _ in range(20):
        assert_random_call_is_alike(stock, fast, texts, rng)


def load(name):
    paths = encoder_models if name in encoder_models.JSON_MODELS else real_models
    return Tokenizer.from_file(str(paths.path_of(name)))


@pytest.mark.parametrize("name", ["bert", "t5", "xlmr", "clip", "roberta", "qwen3", "mistral_metaspace"])
def test_real_models(name, monkeypatch):
    stock, fast, rng = load(name), wrap(load(name)), random.Random(0)
    added = [token.content for token in stock.get_added_tokens_decoder().values()][:5]
    texts = real_models.tricky_texts(added, 300, longest=6)
    texts += [text[: rng.randrange(60)] for kind in resources.TEXTS for text in resources.real_text(kind)[::10]]
    assert sum(assert_random_call_is_alike(stock, fast, texts, rng) for _ in range(300)) > 180
    long = " ".join(texts) * 3
    for tokenizer in (stock, fast):
        tokenizer.enable_truncation(500, stride=100, strategy="only_second")
    assert fields_of(fast.encode("Why?", long)) == fields_of(stock.encode("Why?", long))
    monkeypatch.setattr(snapshot.Snapshot, "encode_slowly", None)
    rows = [tokenizer.encode("Cafe\u0301 \ufb01n?", "A question. " * 300).overflowing[0] for tokenizer in (fast, stock)]
    assert len({repr((row.offsets, row.word_ids, row.type_ids, row.sequence_ids)) for row in rows}) == 1


def test_results_work_as_real_ones():
    stock, fast = load("bert"), load("bert")
    assert wrap(fast) is fast
    rows = [tokenizer.encode("one two", "three", add_special_tokens=False) for tokenizer in (fast, stock)]
    assert type(rows[0]) is Encoded and isinstance(rows[0], tokenizers.Encoding)
    assert fields_of(fast.post_process(rows[0])) == fields_of(stock.post_process(rows[1]))
    assert tokenizers.Encoding.merge([copy.copy(rows[0])]).ids == rows[1].ids
    for row in rows:
        row.pad(20)
    assert fields_of(rows[0]) == fields_of(pickle.loads(pickle.dumps(rows[0]))) == fields_of(rows[1])
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert type(twin.encode("one")) is Encoded
    for arguments, options in [
        ((["a", "b"],), {}),
        (("a", "b"), {"is_pretokenized": True}),
        (("\ud800",), {}),
        ((1,), {}),
    ]:
        for tokenizer in (stock, fast):
            with pytest.raises(TypeError):
                tokenizer.encode(*arguments, **options)


def test_a_result_outlasts_a_change_to_the_post_processor():
    fast = wrap(load("roberta"))
    before, row = fast.encode("Hello world").offsets, fast.encode("Hello world")
    fast.post_processor.trim_offsets = False
    assert row.char_to_token(0) == 1 and row.offsets == before != fast.encode("Hello world").offsets


def test_a_copy_of_a_unigram_model_has_the_scores_that_tokenizers_gives_it():
    texts = [mark * count for mark in "-=_.*0 " for count in range(2, 60)]
    stock, fast = load("t5"), wrap(load("t5"))
    for _ in range(3):
        assert [row.ids for row in fast.encode_batch(texts)] == [row.ids for row in stock.encode_batch(texts)]
        stock, fast = copy.deepcopy(stock), copy.deepcopy(fast)


@pytest.mark.parametrize("name", ["bert", "t5"])
def test_changes_after_wrapping(name):
    stock, fast, text = load(name), wrap(load(name)), "\uff28\xe9llo <new> unaffable \u2460"

    def in_place(tokenizer):
        if name == "bert":
            tokenizer.model.max_input_chars_per_word = 5
        else:
            tokenizer.pre_tokenizer[1].prepend_scheme = "never"

    for change in [
        lambda tokenizer: Tokenizer.add_tokens(tokenizer, ["<new>"]),
        in_place,
        lambda tokenizer: setattr(tokenizer, "normalizer", tokenizers.normalizers.Precompiled(charsmaps()[0])),
        lambda tokenizer: setattr(tokenizer, "normalizer", tokenizers.normalizers.Precompiled(charsmaps()[1])),
    ]:
        change(stock), change(fast)
        assert type(row := fast.encode(text)) is Encoded and fields_of(row) == fields_of(stock.encode(text))


def rules(*pairs):
    spec = sentencepiece.SentencePieceNormalizer(norm_map=list(pairs)).serialized_normalizer_spec()
    return tokenizers.normalizers.Precompiled(NormalizerSpec.FromString(spec).precompiled_charsmap)


def replace_first_normalizer(tokenizer):
    tokenizer.normalizer[0] = rules(("a", "c"))


@pytest.mark.parametrize(
    "change",
    [
        lambda tokenizer: setattr(tokenizer, "model", tokenizers.models.BPE({"c": 0, "b": 1, "a": 2, "cb": 3}, [])),
        lambda tokenizer: Tokenizer.add_tokens(tokenizer, ["cb"]),
        lambda tokenizer: Tokenizer.add_tokens(tokenizer, [tokenizers.AddedToken("<x>", single_word=True)]),
        lambda tokenizer: setattr(tokenizer, "normalizer", tokenizers.normalizers.Sequence([rules(("a", "c"))])),
        replace_first_normalizer,
    ],
)
def test_a_change_that_keeps_every_size_is_noticed(change):
    def make():
        tokenizer = Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1, "c": 2, "cb": 3}, []))
        tokenizer.normalizer = tokenizers.normalizers.Sequence([rules(("a", "b"))])
        tokenizer.add_tokens(["<x>"])
        return tokenizer

    stock, fast, text = make(), wrap(make()), "acb<x>a"
    before = fast.encode(text).ids
    change(stock), change(fast)
    assert type(row := fast.encode(text)) is Encoded and row.ids == stock.encode(text).ids != before
