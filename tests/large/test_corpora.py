"""The real models on the benchmark's corpora. `make test-corpora` runs this."""

import functools
import os
import sys

import encoder_models
import pytest
import resources
import sentencepiece
from support import assert_same

sys.path.append(str(resources.ROOT / "bench"))
import corpora

EVERY = int(os.environ.get("FASTBPE_TEST_EVERY", 1))  # take only one in so many documents


@functools.cache
def documents():
    names = ("english", "code", "alphabets", "cjk")
    return [text for name in names for text in corpora.read(corpora.build(name))[::EVERY]]


def batches():
    return (documents()[at : at + 200] for at in range(0, len(documents()), 200))


@pytest.mark.parametrize("name", encoder_models.JSON_MODELS)
def test_as_tokenizers(name):
    encoding, reference = encoder_models.ours(name), encoder_models.reference(name)
    for texts in batches():
        encoder_models.assert_same_as_tokenizers(encoding, reference, texts, offsets=name != "qwen3")


@pytest.mark.parametrize("name", encoder_models.PIECE_MODELS)
def test_as_sentencepiece(name):
    encoding, model = encoder_models.ours(name), sentencepiece.SentencePieceProcessor(str(encoder_models.path_of(name)))
    for texts in (*batches(), encoder_models.code_point_texts("a{0} ")):
        expected = model.encode(texts)
        assert_same(texts, encoding.encode_batch_to_numpy(texts).tolist(), expected)
        assert_same(texts, encoding.decode_batch(expected, skip_special=True), model.decode(expected))


@pytest.mark.parametrize("name", encoder_models.JSON_MODELS)
def test_every_code_point(name):
    texts = encoder_models.code_point_texts("A{0} {0}\u0301")
    encoder_models.assert_same_as_tokenizers(
        encoder_models.ours(name), encoder_models.reference(name), texts, name != "qwen3"
    )
