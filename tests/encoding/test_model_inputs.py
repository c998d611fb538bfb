"""`model_inputs` equals tokenizers in every field, and refuses an option that cannot apply."""

import itertools
import json
import random

import encoder_models
import numpy as np
import pytest
import real_models
import resources
import tokenizers
from encoder_models import ours, reference
from resources import real_texts
from support import assert_same, random_text

import fastbpe

EVERYTHING = {"return_offsets_mapping": True, "return_word_ids": True, "return_sequence_ids": True}


def expected_fields(encodings, overflows):
    rows = [
        (sample, row) for sample, first in enumerate(encodings) for row in [first, *(first.overflowing * overflows)]
    ]
    fields = {
        "input_ids": [row.ids for _, row in rows],
        "attention_mask": [row.attention_mask for _, row in rows],
        "token_type_ids": [row.type_ids for _, row in rows],
        "offset_mapping": [list(map(list, row.offsets)) for _, row in rows],
        "word_ids": [[-1 if word is None else word for word in row.word_ids] for _, row in rows],
    }
    return fields | ({"overflow_to_sample_mapping": [sample for sample, _ in rows]} if overflows else {})


def random_options(rng, paired):
    strategies = ["longest_first", "only_first", *["only_second"] * paired]
    options = {
        "max_length": rng.choice([6, 7, 9, 12, 16, 33]),
        "truncation": rng.choice(strategies),
        "padding": rng.choice(["longest", "max_length"]),
        "pad_to_multiple_of": rng.choice([None, None, 8]),
        "padding_side": rng.choice(["left", "right"]),
        "truncation_side": rng.choice(["left", "right"]),
        "dtype": rng.choice([np.int64, "int32"]),
        "return_overflowing_tokens": rng.random() < 0.6,
        "return_offsets_mapping": rng.random() < 0.7,
        "return_word_ids": rng.random() < 0.7,
        "return_token_type_ids": rng.random() < 0.9,
    }
    return options | {"stride": rng.choice([0, 1, 2, 4]) * options["return_overflowing_tokens"]}


def from_tokenizers(tokenizer, texts, pairs, options):
    """Returns None where it fails, which it does by an exception or by a panic."""
    length = options["max_length"]
    try:
        tokenizer.enable_truncation(
            length, stride=options["stride"], strategy=options["truncation"], direction=options["truncation_side"]
        )
        tokenizer.enable_padding(
            direction=options["padding_side"],
            pad_id=7,
            length=length if options["padding"] == "max_length" else None,
            pad_to_multiple_of=options["pad_to_multiple_of"],
        )
        encodings = tokenizer.encode_batch(texts if pairs is None else list(zip(texts, pairs, strict=True)))
    except KeyboardInterrupt:
        raise
    except BaseException:
        return None
    return expected_fields(encodings, options["return_overflowing_tokens"])


def load(name, tmp_path):
    if name == "roberta_prefix":  # its first token keeps the space that the model put before it
        content = json.loads(resources.model_file("roberta").read_bytes())
        content["pre_tokenizer"]["add_prefix_space"] = content["post_processor"]["add_prefix_space"] = True
        path = tmp_path / "tokenizer.json"
        path.write_text(json.dumps(content))
    else:
        path = resources.model_file(name) if name == "roberta" else encoder_models.path_of(name)
    return fastbpe.from_file(path), tokenizers.Tokenizer.from_file(str(path))


@pytest.mark.parametrize("name", ["bert", "xlmr", "roberta", "roberta_prefix", "t5", "qwen3", "mpnet"])
def test_random_calls_equal_tokenizers(name, tmp_path, monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "0")
    encoding, tokenizer = load(name, tmp_path)
    rng = random.Random(name)
    pool = [text[:200] for text in real_texts()[::7]]
    pool += real_models.tricky_texts(real_models.added_texts(encoding), 100)

    def some_texts(count):
        texts = (rng.choice(pool) if rng.random() < 0.8 else random_text(rng, 20) for _ in range(count))
        return [text[: rng.choice([0, 4, 12, 30, 90])] for text in texts]

    compared = 0
    for _ in range(900):
        count, paired = rng.randint(1, 3), rng.random() < 0.6
        texts, pairs = some_texts(count), some_texts(count) if paired else None
        options = random_options(rng, paired)
        is_query = paired and rng.random() < 0.3
        expected = from_tokenizers(tokenizer, texts[:1] * count if is_query else texts, pairs, options)
        try:
            found = encoding.model_inputs(
                texts[0] if is_query else texts, pairs, pad_id=7, allowed_special="all", **options
            )
        except ValueError as error:
            # tokenizers takes a stride that leaves no room, as long as no text overflows.
            assert expected is None or "stride" in str(error), (texts, pairs, options)
            continue
        assert expected is not None, (texts, pairs, options)
        compared += 1
        assert len(found) == 2 + sum(value for key, value in options.items() if key.startswith("return_"))
        for key, array in found.items():
            assert array.dtype == options["dtype"]
            assert array.tolist() == expected[key], (key, texts, pairs, options)
    assert compared > 500


@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_long_documents_on_threads(name, tmp_path):
    encoding, tokenizer = load(name, tmp_path)
    passages = resources.real_text("english") * 2
    tokenizer.enable_truncation(128, stride=32, strategy="only_second")
    tokenizer.enable_padding(pad_id=encoding.pad_token_id)
    encodings = tokenizer.encode_batch([("What is it?", passage) for passage in passages])
    expected = expected_fields(encodings, overflows=True)
    options = {"max_length": 128, "stride": 32, "truncation": "only_second", "return_overflowing_tokens": True}
    found = encoding.model_inputs(
        "What is it?", passages, allowed_special="all", num_threads=3, **options, **EVERYTHING
    )
    assert found["input_ids"].size > 3 << 16
    for key, values in expected.items():
        assert found[key].tolist() == values, key
    query = len(encoding.encode("What is it?"))
    assert ((found["sequence_ids"] == 0).sum(axis=1) == query).all()
    assert ((found["sequence_ids"] >= 0) == (found["word_ids"] >= 0)).all()
    assert found["sequence_ids"][0].tolist() == [-1 if one is None else one for one in encodings[0].sequence_ids]


def test_first_values():
    assert ours("bert_cased").model_inputs(["Hi, Bob."], **EVERYTHING)["word_ids"].tolist() == [[-1, 0, 1, 2, 3, -1]]
    sizes = [ours(name).template_size(pair) for name in ("bert", "xlmr", "qwen3") for pair in (False, True)]
    assert sizes == [2, 3, 2, 4, 0, 0]
    fixed = ours("bert").model_inputs([], max_length=8, padding="max_length", **EVERYTHING)
    assert fixed["offset_mapping"].shape == (0, 8, 2)
    untruncated = ours("bert").model_inputs(["a"], max_length=4, padding="max_length", truncation=False)
    assert untruncated["input_ids"].tolist() == [[101, 1037, 102, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truncation": "only_first"}, "needs a max_length"),
        ({"truncation": True}, "needs a max_length"),
        ({"padding": "max_length"}, "needs a max_length"),
        ({"return_overflowing_tokens": True}, "needs a max_length"),
        ({"truncation": "only_second", "max_length": 8}, "Give `pairs`"),
        ({"truncation": "longest"}, "truncation must be one of"),
        ({"padding": "fixed"}, "padding must be one of"),
        ({"max_length": 8, "truncation": False}, "applies only to"),
        ({"max_length": 4, "truncation": False, "padding": "max_length"}, "allow truncation"),
        ({"max_length": 8, "truncation": False, "return_overflowing_tokens": True}, "needs truncation"),
        ({"max_length": 8, "stride": 2}, "needs return_overflowing_tokens"),
        ({"max_length": 8, "stride": -1}, "0 or more"),
        ({"max_length": 8, "stride": 6, "return_overflowing_tokens": True}, "leaves none for new text"),
        ({"max_length": 2, "return_overflowing_tokens": True}, "template fills a whole row"),
        ({"padding": False}, "rows have one length"),
        ({"padding": False, "pad_to_multiple_of": 8}, "needs padding"),
        ({"pad_to_multiple_of": 0}, "1 or more"),
        ({"pad_to_multiple_of": 10**12}, "the limit is"),
        ({"max_length": 10**30, "padding": "max_length"}, "the limit is"),
        ({"dtype": np.int16}, "int64 or int32"),
        ({"dtype": np.int32, "pad_id": 2**31}, "cannot hold"),
    ],
    ids=str,
)
def test_an_option_that_cannot_apply(options, message):
    with pytest.raises(ValueError, match=message):
        ours("bert").model_inputs(["a b c d e f g h", "a"], **options)


def test_rows_that_would_fill_the_memory_are_refused():
    text = "a " * 100_000
    with pytest.raises(ValueError, match="the limit is"):
        ours("bert").model_inputs([text], [text], max_length=16, stride=5, return_overflowing_tokens=True)


@pytest.mark.parametrize("name", ["bert", "mpnet", "t5", "xlmr", "clip", "qwen3"])
def test_only_the_kept_start_of_a_long_text_matters(name):
    encoding, tokenizer, rng = ours(name), reference(name, with_template=True), random.Random(1)
    pool = [*real_texts()[::9], "", " " * 110 + "a b", "a" + " " * 200 + "b c", "中" * 3000]
    for max_length, paired in itertools.product([None, 4, 5, 8, 9, 16, 17, 128, 511], [False, True]):
        texts, pairs = (
            [rng.choice(pool)[: rng.choice([3, 20, 60, 30 * (max_length or 9)])] for _ in range(24)] for _ in range(2)
        )
        sides = {f"{name}_side": rng.choice(["left", "right", "right"]) for name in ("padding", "truncation")}
        tokenizer.enable_padding(pad_id=7, direction=sides["padding_side"])
        tokenizer.enable_truncation(max_length or 10**9, direction=sides["truncation_side"])
        expected = tokenizer.encode_batch(list(zip(texts, pairs, strict=True)) if paired else texts)
        found = encoding.model_inputs(
            texts, pairs if paired else None, max_length=max_length, pad_id=7, allowed_special="all", **sides
        )
        for key, attribute in (("input_ids", "ids"), ("attention_mask",) * 2, ("token_type_ids", "type_ids")):
            assert found[key].dtype == "int64"
            assert_same(texts, found[key].tolist(), [getattr(one, attribute) for one in expected])


def test_model_inputs_edges():
    bert = ours("bert")
    assert bert.model_inputs([])["input_ids"].shape == (0, 0) and bert.pad_token_id == 0
    assert ours("mpnet").model_inputs(["", "a"])["input_ids"].tolist() == [[0, 2, 1], [0, 1041, 2]]
    # What truncation discards is not read.
    assert bert.model_inputs([b"a b " * 1000 + b"\xff"], max_length=4)["input_ids"].tolist() == [[101, 1037, 1038, 102]]
    for call, error, message in [
        (lambda: fastbpe.get_encoding("gpt2").model_inputs(["a", "a b"]), ValueError, "Pass pad_id"),
        (lambda: bert.model_inputs(["a"], ["b"], max_length=2), ValueError, "at least 3"),
        (lambda: bert.model_inputs(["a"], []), ValueError, "1 texts and 0 pairs"),
        (lambda: bert.model_inputs(["a", b"\xff"]), ValueError, "in document 1"),
        (lambda: bert.model_inputs([("a", "b")]), TypeError, "pass two lists"),
        (lambda: bert.model_inputs("a"), TypeError, "list"),
        (lambda: bert.model_inputs(["a"], pad_id="0"), TypeError, "pad_id"),
        (lambda: bert.model_inputs(["a"], padding_side="Left"), ValueError, "padding_side must be"),
    ]:
        with pytest.raises(error, match=message):
            call()
