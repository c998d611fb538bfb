"""A model's file is understood in full or refused, and is called damaged only if it is."""

import base64
import json

import pytest
import sentencepiece
import tokenizers
from random_folders import MODELS
from real_models import path_of
from sentencepiece.sentencepiece_model_pb2 import ModelProto, NormalizerSpec
from toy_models import BYTE_LEVEL, added_token, load, plain_tokenizer, template_processor

import fastbpe
from fastbpe._formats.common import limits


def refusal(path):
    with pytest.raises(ValueError, match="not supported") as caught:
        fastbpe.from_file(path)
    assert "damaged" not in str(caught.value)
    return str(caught.value)


def split(**changes):
    step = {"type": "Split", "pattern": {"Regex": "a"}, "behavior": "Isolated", "invert": False} | changes
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [step, BYTE_LEVEL]}}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"version": "3.0", "pre_tokenizer": {"seq": []}}, "version '3.0'"),
        ({"piece_normalizer": {"type": "NFC"}}, "piece_normalizer"),
        ({"normalizer": {"clean_text": True}}, "clean_text"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "last"}}, "'last'"),
        (split(pattern={"Regex": "a", "syntax": "rust"}), "syntax"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_version_key_or_value_in_tokenizer_json(changes, named, tmp_path):
    (tmp_path / "file").write_text(json.dumps(plain_tokenizer(**changes)))
    assert named in refusal(tmp_path / "file")
    with pytest.raises(Exception, match="line 1"):
        tokenizers.Tokenizer.from_file(str(tmp_path / "file"))


# As in Command-R.
TEMPLATE_WITH_BYTE_LEVEL_KEYS = BYTE_LEVEL | template_processor(
    [(("!", 0), 0), ("A", 0)], [(("!", 0), 0), ("A", 0), (("!", 0), 1), ("B", 1)]
)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": plain_tokenizer(["ab"])["model"] | {"byte_level": False}},
        {"normalizer": {"type": "NFC", "unicode": 16}},
        {"pre_tokenizer": BYTE_LEVEL | {"split_digits": True}},
        split(limit=1),
        {"added_tokens": [added_token("<x>", control=True)]},
        {"post_processor": BYTE_LEVEL | {"add_bos": True}},
        {"post_processor": TEMPLATE_WITH_BYTE_LEVEL_KEYS},
    ],
)
def test_a_key_that_tokenizers_ignores_is_ignored(changes, tmp_path):
    content, text = plain_tokenizer(["ab"], **changes), "ab e\u0301 12<x>"
    expected = tokenizers.Tokenizer.from_str(json.dumps(content)).encode(text).ids
    assert load(content, tmp_path).model_inputs([text])["input_ids"].tolist() == [expected]


def replacement(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def rules_that_double_a():
    rules = sentencepiece.SentencePieceNormalizer(norm_map=[("a", "aa")]).serialized_normalizer_spec()
    charsmap = NormalizerSpec.FromString(rules).precompiled_charsmap
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap).decode()}


@pytest.mark.parametrize(
    "make_round",
    [lambda: [replacement("a", "\ufdfa"), {"type": "NFKC"}, replacement(" ", "a")], lambda: [rules_that_double_a()]],
)
def test_a_normalizer_that_grows_without_bound_is_refused(make_round, tmp_path):
    normalizer = {"type": "Sequence", "normalizers": make_round() * 21}
    content = plain_tokenizer(normalizer=normalizer, added_tokens=[added_token("a", normalized=True)])
    with pytest.raises(ValueError, match="1,024 times as long"):
        load(content, tmp_path)


def test_keys_that_cannot_change_ids_are_accepted(tmp_path):
    content = plain_tokenizer(["ab"], decoder=BYTE_LEVEL | {"cleanup": True}, truncation={"novel": 1}, novel=None)
    assert load(content, tmp_path).encode("ab") == [256]


def test_a_later_tekken_json(tmp_path):
    content = json.loads((MODELS / "tekken.json").read_text())
    for changes, named in [
        ({"config": content["config"] | {"version": "v99"}}, "v99"),
        ({"config": content["config"] | {"normalization": "NFC"}}, "normalization"),
        ({"merges": []}, "merges"),
        ({"vocab": [content["vocab"][0] | {"score": 1}, *content["vocab"][1:]]}, "score"),
    ]:
        (tmp_path / "file").write_text(json.dumps(content | changes))
        assert named in refusal(tmp_path / "file")


def test_sentencepiece_fields_in_any_order_and_in_parts(tmp_path):
    whole = ModelProto.FromString(path_of("mistral_v1").read_bytes())
    parts = [
        ModelProto(normalizer_spec=whole.normalizer_spec),  # first, as in Gemma 4
        ModelProto(trainer_spec=whole.trainer_spec),
        ModelProto(pieces=whole.pieces),
        ModelProto(normalizer_spec={"add_dummy_prefix": False}),
    ]
    data, text = b"".join(part.SerializeToString() for part in parts), "Hello  big wörld 🦊"
    (tmp_path / "file").write_bytes(data)
    expected = sentencepiece.SentencePieceProcessor(model_proto=data).encode(text)
    assert fastbpe.from_file(tmp_path / "file").encode(text) == expected
    (tmp_path / "file").write_bytes(data + b"\x1a\x02\x38\x00")  # Gemma 3 has this unknown field, unset
    assert fastbpe.from_file(tmp_path / "file").encode(text) == expected
    (tmp_path / "file").write_bytes(data + b"\x1a\x02\x38\x01")
    assert "field 7 in its normalizer" in refusal(tmp_path / "file")


@pytest.mark.parametrize(
    "processor",
    [
        {"sep": ["</s>", 2], "cls": ["<s>", 1], "trim_offsets": True, "add_prefix_space": False},
        {"sep": ["</s>", 2], "cls": ["<s>", 1]},
    ],
)
def test_a_post_processor_with_no_type(processor, tmp_path):
    content = plain_tokenizer(post_processor=processor)
    encoding = load(content, tmp_path)
    expected = tokenizers.Tokenizer.from_str(json.dumps(content)).encode("a").ids
    assert [encoding.bos_token_id, *encoding.encode("a"), encoding.eos_token_id] == expected


@pytest.mark.parametrize("option", [{"end_of_word_suffix": "</w>"}, {"continuing_subword_prefix": "##"}], ids=str)
@pytest.mark.parametrize("alphabet", [[], tokenizers.pre_tokenizers.ByteLevel.alphabet()], ids=["small", "all bytes"])
def test_a_vocab_json_of_another_kind(option, alphabet, tmp_path):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**option))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False, **option)
    tokenizer.train_from_iterator(["low lower lowest"], trainer)
    tokenizer.model.save(str(tmp_path))
    assert next(iter(option)) in refusal(tmp_path / "vocab.json")


def test_commas_in_strings_are_not_json_values():
    assert limits.load_json(b'{"a": "x,\\\\", "b": ",\\",,,"}', most_values=1) == {"a": "x,\\", "b": ',",,,'}
    with pytest.raises(limits.OverLimit, match="over 1 values"):
        limits.load_json(b'["","",""]', most_values=1)
