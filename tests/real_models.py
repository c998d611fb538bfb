"""The open models that are tested, each with its own reference."""

import functools
import importlib
import json
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import resources
import tokenizers
from support import random_text

import fastbpe
from fastbpe import _core

MARK = "\u2581"


class Reference(NamedTuple):
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int], bool], str]  # with special tokens skipped or not
    allowed: object  # what gives the same treatment of special tokens in fastbpe


def _saved(name, content):
    path = Path(os.environ["XDG_CACHE_HOME"]) / f"{name}.json"
    path.write_text(json.dumps(content))
    return path


@functools.cache
def _converted_mistral():
    """As transformers writes it."""
    import transformers

    folder = Path(os.environ["XDG_CACHE_HOME"]) / "mistral"
    folder.mkdir()
    (folder / "tokenizer.model").write_bytes(resources.model_file("mistral_v1").read_bytes())
    return transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True).backend_tokenizer.to_str()


def _converted_ranks(name, pattern, normalizer=None):
    from transformers.convert_slow_tokenizer import TikTokenConverter

    specials = list(ours(name).special_tokens_set)
    specials.sort(key=ours(name).encode_single_token)
    converter = TikTokenConverter(str(resources.model_file(name)), pattern, extra_special_tokens=specials)
    return json.loads(converter.converted().to_str()) | {"normalizer": normalizer}


@functools.cache
def path_of(name):
    if name == "mistral_metaspace":
        return _saved(name, json.loads(_converted_mistral()))
    if name == "mistral_normalizer":
        steps = [{"type": "Prepend", "prepend": MARK}, {"type": "Replace", "pattern": {"String": " "}, "content": MARK}]
        spelling = {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
        return _saved(name, json.loads(_converted_mistral()) | spelling)
    if name == "llama3_json":
        from llama_models.llama3.tokenizer import Tokenizer

        return _saved(name, _converted_ranks("llama3", Tokenizer.pat_str))
    if name == "qwen2_json":
        from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

        return _saved(name, _converted_ranks("qwen", PRETOKENIZE_REGEX, {"type": "NFC"}))
    if name == "qwen3.5_json":
        from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

        return _saved(name, _converted_ranks("qwen", PRETOKENIZE_REGEX, {"type": "NFC"}))
    return resources.model_file(name)


@functools.cache
def ours(name):
    return fastbpe.from_file(path_of(name))


def of_tokenizers(tokenizer):
    return Reference(
        lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
        lambda ids, skip: tokenizer.decode(ids, skip_special_tokens=skip),
        "all",
    )


def _of_llama(name):
    model = importlib.import_module(f"llama_models.{name}.tokenizer").Tokenizer(path_of(name))
    specials = set(model.special_tokens.values())
    return Reference(
        lambda text: model.encode(text, bos=False, eos=False, allowed_special="all"),
        lambda ids, skip: model.decode([token for token in ids if not (skip and token in specials)]),
        "all",
    )


def _of_mistral(name):
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
    from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    model = (Tekkenizer.from_file if "tekken" in name else SentencePieceTokenizer)(path_of(name))

    def decode(ids, skip):
        # Asked to keep special tokens, the SentencePiece class gives spellings, not text.
        if not skip and "tekken" not in name:
            return None if any(map(model.is_special, ids)) else model.decode(ids)
        return model.decode(ids, SpecialTokenPolicy.IGNORE if skip else SpecialTokenPolicy.KEEP)

    return Reference(lambda text: model.encode(text, bos=False, eos=False), decode, frozenset())


@functools.cache
def reference(name):
    if name in JSON_MODELS:
        return of_tokenizers(tokenizers.Tokenizer.from_file(str(path_of(name))))
    if name == "qwen":
        from dashscope.tokenizers.qwen_tokenizer import QwenTokenizer

        model = QwenTokenizer(str(path_of(name)))
        return Reference(model.encode, lambda ids, skip: model.decode(ids, skip_special_tokens=skip), "all")
    return _of_llama(name) if name.startswith("llama") else _of_mistral(name)


JSON_MODELS = [*resources.ON_HUB, "deepseek", "mistral_metaspace", "mistral_normalizer", "llama3_json", "qwen3.5_json"]
MODELS = [*JSON_MODELS, *(name for name in resources.IN_WHEELS if name != "deepseek")]
# One of each way through the engine.
KINDS = ["roberta", "smollm2", "pythia", "deepseek", "mistral_metaspace", "mistral_normalizer", "mistral_v3", "qwen"]

# What normalizing, dropped bytes and the space mark treat in their own ways.
ODDITIES = [
    "e\u0301", "\u0301", "\u0323\u0307", "\u0307\u0323", "\u212b", "\u0958", "\u0344", "\u1112\u1161\u11ab", "\u1161",
    "하\u11ab", "\u0338", "\u1df6\u0316", "\U00011935\U00011930", "ﬁ", "Ａ", "\ufdfa", "㍿", "ｶﾞ", "\xa0", "\xa8",
    MARK, MARK * 2, "\x04", "\x1d", "\U00040000", " " * 2, " " * 17, "\n", "_", "<0x41>", "<", ">",
]  # fmt: skip


def tricky_texts(added, count, longest=12, seed=0):
    """Random text, with added tokens whole and in part."""
    rng = random.Random(seed)

    def fragment():
        kind = rng.randrange(8)
        if kind < 2 and added:
            token = rng.choice(added)
            return token[: rng.randrange(len(token))] if rng.random() < 0.2 else token
        if kind < 5:
            return rng.choice(ODDITIES if kind < 4 else [" ", " ", "the", " cat", "ing", "12"])
        return random_text(rng, rng.choice([1, 2, 5, 30]))

    return ["".join(fragment() for _ in range(rng.randrange(longest))) for _ in range(count)]


def added_texts(encoding):
    texts = sorted({*encoding.special_tokens_set, *(token.text for token in encoding._spec.added_tokens)})
    plain = [text for text in texts if text not in encoding.special_tokens_set]
    return texts[:4] + texts[-4:] + plain[:: len(plain) // 8 + 1]


def assert_divisions_are_safe(encoding, text):
    engine, whole, at = encoding._bpe_engine, encoding.encode(text, allowed_special="all"), 0
    while (at := engine.next_division(text, at, len(text), "all")) < len(text):
        rest = _core.block_to_list(_core.encode_with_spans(engine, text[at:], "all", True)[0])
        assert encoding.encode(text[:at], allowed_special="all") + rest == whole, (text[:at], text[at:])
