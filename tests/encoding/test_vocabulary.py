"""What a server asks of a vocabulary: each id's bytes and string form, and decoding past ids that it lacks."""

import json
import pickle

import encoder_models
import numpy as np
import pytest
import real_models
import sentencepiece
import tokenizers
from random_folders import MODELS
from support import custom, ours

import fastbpe


@pytest.mark.parametrize("name", ["bert", "t5", "clip", "qwen3", "mistral_metaspace", "pythia"])
def test_string_forms_equal_tokenizers(name):
    models = encoder_models if name in encoder_models.JSON_MODELS else real_models
    encoding, vocab = models.ours(name), tokenizers.Tokenizer.from_file(str(models.path_of(name))).get_vocab()
    assert {encoding.token_string(token): token for token in vocab.values()} == vocab


@pytest.mark.parametrize("name", ["t5_pieces", "llama2"])
def test_string_forms_equal_sentencepiece(name):
    model = sentencepiece.SentencePieceProcessor(str(encoder_models.path_of(name)))
    ids = list(range(len(model)))
    assert list(map(encoder_models.ours(name).token_string, ids)) == model.id_to_piece(ids)


@pytest.mark.parametrize("token", [-1, 100256, 2**70])
def test_an_id_with_no_string_form(token):
    with pytest.raises(KeyError, match="no token"):
        ours("cl100k_base").token_string(token)


def test_vocab_bytes():
    qwen = encoder_models.ours("qwen3")
    listed, text = qwen.vocab_bytes(151936), "<think>naïve 語</think><|im_end|>"
    assert b"".join(listed[token] for token in qwen.encode(text, allowed_special="all")).decode() == text
    assert all(listed[: qwen.n_vocab]) and not any(listed[qwen.n_vocab :]) and len(listed) == 151936
    assert real_models.ours("mistral_v1").vocab_bytes()[13:14] + real_models.ours("mistral_v1").vocab_bytes(273)[
        -1:
    ] == [
        b"\n",
        b" the",
    ]
    assert ours("cl100k_base").vocab_bytes()[100256] == b""
    for call in (lambda: qwen.vocab_bytes(-1), custom(specials={"<far>": 2**31}).vocab_bytes):
        with pytest.raises(ValueError, match="size must be"):
            call()


@pytest.mark.parametrize("name", ["qwen3", "t5", "clip"])
@pytest.mark.parametrize("form", [list, np.array])
def test_every_decoding_call_skips_unknown_ids(name, form):
    encoding = encoder_models.ours(name)
    first, second = ids = encoding.encode("hello world")[-2:]
    mixed, skip = form([-100, first, 151935, second, 151935]), {"skip_unknown": True}
    text = encoding.decode(ids)
    assert encoding.decode(mixed, **skip) == encoding.decode_batch([mixed], **skip)[0] == text
    assert encoding.decode_bytes(mixed, **skip) == encoding.decode_bytes_batch([mixed], **skip)[0] == text.encode()
    assert encoding.decode_tokens_bytes(mixed, **skip)[::2] == [b""] * 3
    found, offsets = encoding.decode_with_offsets(mixed, **skip)
    assert (found, offsets[1::2]) == encoding.decode_with_offsets(ids)
    with pytest.raises(KeyError):
        encoding.decode(mixed[1:])


@pytest.mark.parametrize(("setting", "expected"), [(512, 512), (1e30, None), (10**30, None), (None, None)])
def test_model_max_length(setting, expected, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes((MODELS / "byte_level.json").read_bytes())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": setting}))
    encoding = fastbpe.from_pretrained(tmp_path)
    assert encoding.model_max_length == pickle.loads(pickle.dumps(encoding)).model_max_length == expected
