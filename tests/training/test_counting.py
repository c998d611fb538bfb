"""Counting goes through the pipeline, so any trainer gets the pieces that the finished tokenizer would see."""

import collections
import json

import pytest
import tokenizers
from support import random_texts
from toy_models import added_token, load, plain_tokenizer

from fastbpe.training.counting import count_pieces


@pytest.mark.parametrize("threads", [1, 2])
def test_pieces_are_normalized_and_leave_added_tokens_out(threads, tmp_path):
    content = plain_tokenizer(normalizer={"type": "Lowercase"}, added_tokens=[added_token("<Sep>", 256)])
    reference = tokenizers.Tokenizer.from_str(json.dumps(content))
    segments = random_texts(2000, 100) * 12
    expected = collections.Counter()
    for segment in random_texts(2000, 100):
        for piece, _ in reference.pre_tokenizer.pre_tokenize_str(reference.normalizer.normalize_str(segment)):
            expected[reference.decoder.decode([piece]).encode()] += 12
    texts = ["<Sep>".join(segments[:-5]), *segments[-5:]]  # the first is divided
    counts = count_pieces(load(content, tmp_path)._bpe_engine, texts, threads)
    assert dict(counts.items()) == expected
