"""The manual's recipes for xgrammar and llguidance, with byte-level models and one that has a prefix space."""

import json
import random
import re

import encoder_models
import llguidance
import llguidance.numpy
import numpy as np
import pytest
import real_models
import resources
import xgrammar

SCHEMA = {
    "type": "object",
    "properties": {"naïve 語": {"type": "string", "maxLength": 6}, "n": {"enum": [1, 20]}},
    "required": ["naïve 語", "n"],
    "additionalProperties": False,
}
MODELS = {
    "smollm2": lambda: real_models.ours("smollm2"),
    "qwen3": lambda: encoder_models.ours("qwen3"),
    "mistral": lambda: real_models.ours("mistral_v3"),
}


@pytest.fixture(scope="module")
def recipes():
    names = {}
    for block in re.findall(r"(?ms)^```py\n(.*?)^```", (resources.ROOT / "docs" / "serving.md").read_text("utf-8")):
        exec(block, names)
    return names


def allowed_ids(bitmask):
    return np.flatnonzero(np.unpackbits(np.asarray(bitmask).view(np.uint8), bitorder="little")).tolist()


def xgrammar_steps(recipes, enc, size):
    compiler = xgrammar.GrammarCompiler(recipes["for_xgrammar"](enc, size, [enc.eos_token_id]))
    grammar = compiler.compile_json_schema(SCHEMA, any_whitespace=False)
    bitmask = xgrammar.allocate_token_bitmask(1, size)

    def start():
        matcher = xgrammar.GrammarMatcher(grammar)
        return lambda: (matcher.fill_next_token_bitmask(bitmask), allowed_ids(bitmask))[1], matcher.accept_token

    return start


def llguidance_steps(recipes, enc, size):
    tokenizer = recipes["for_llguidance"](enc, size, [enc.eos_token_id])
    grammar = llguidance.LLMatcher.grammar_from_json_schema(SCHEMA, defaults={"whitespace_flexible": False})
    assert enc.decode_tokens_bytes(tokenizer.tokenize_str("{"))[0] == b"{"

    def start():
        matcher = llguidance.LLMatcher(tokenizer, grammar)
        return lambda: allowed_ids(np.frombuffer(matcher.compute_bitmask(), np.uint8)), matcher.consume_token

    return start


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("steps", [xgrammar_steps, llguidance_steps])
def test_random_sampling_follows_the_schema(recipes, name, steps):
    enc, rng = MODELS[name](), random.Random(0)
    start = steps(recipes, enc, enc.n_vocab + 100)
    forbidden = {enc.added_tokens[text] for text in enc.control_tokens} | set(range(enc.n_vocab, enc.n_vocab + 100))
    for _ in range(10):
        (allowed, accept), stream = start(), enc.stream_decoder(enc.encode("Say:"), stop_ids=[enc.eos_token_id])
        text = ""
        while stream.stopped is None:
            choices = allowed()
            assert choices == [enc.eos_token_id] or not forbidden.intersection(choices)
            token = rng.choice(choices)
            assert accept(token)
            text += stream.step(token)
        value = json.loads(text)
        assert text[0] == "{" and value.keys() == {"naïve 語", "n"} and len(value["naïve 語"]) <= 6
