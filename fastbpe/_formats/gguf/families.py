"""What each value of `tokenizer.ggml.pre` stands for.

The splits, `whole_pieces` and `adds_bos` are those of llama.cpp. It never normalizes, so `composes` is set only for
the families whose own tokenizer.json is known to have NFC.
"""

from __future__ import annotations

from typing import NamedTuple

from fastbpe._formats.tokenizer_json.pre_tokenizers import ByteLevel, PreTokenizer
from fastbpe._spec import patterns
from fastbpe._spec.steps import Split


class Family(NamedTuple):
    steps: tuple[PreTokenizer, ...]
    whole_pieces: bool = False
    composes: bool = False  # it has the normalizer NFC
    adds_bos: bool = False  # unless the file says
    separates_pairs: bool = False  # as RoBERTa does, unless the file says


def _only(*regexes: str) -> tuple[PreTokenizer, ...]:
    return (*map(Split, regexes), ByteLevel(use_regex=False))


_GPT2 = (ByteLevel(),)
_LONE_DIGITS = (Split(None, named="Digits"), *_GPT2)
_FALCON = (
    Split(None, "Contiguous", named="Punctuation"),
    *_GPT2,
    Split(None, "Contiguous", named="Digits"),
    Split("[0-9][0-9][0-9]"),
)
_ROWS = {
    "gpt-2 phi-2 jina-es jina-de jina-v2-es jina-v2-de gigachat a.x-4.0 mellum": Family(_GPT2),
    "jais exaone4 trillion granite-docling": Family(_GPT2),
    "roberta-bpe jina-v1-en jina-v2-code": Family(_GPT2, separates_pairs=True),
    "olmo mpt modern-bert": Family(_GPT2, composes=True),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2": Family(
        _only(patterns.LLAMA3), whole_pieces=True, adds_bos=True
    ),
    "dbrx smaug-bpe chatglm-bpe": Family(_only(patterns.LLAMA3)),
    "glm4 glm5": Family(_only(patterns.LLAMA3), whole_pieces=True),
    "qwen2 deepseek-r1-qwen f2llmv2": Family(_only(patterns.QWEN2), composes=True),
    "kormo domyn-edge stablelm2 megrez hunyuan grok-2 solar-open": Family(_only(patterns.QWEN2)),
    "qwen35": Family(_only(patterns.QWEN3_5), composes=True),
    "gpt-4o llama4 inkling2 granite-embed-multi-97m": Family(_only(patterns.O200K), whole_pieces=True),
    "kanana2 talkie minimax-m2": Family(_only(patterns.O200K)),
    "tekken pixtral nemotron-3.5-embed": Family(_only(patterns.TEKKEN), whole_pieces=True, adds_bos=True),
    "kimi-k2": Family(_only(patterns.KIMI), whole_pieces=True),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": Family(_only(*(str(one.pattern) for one in patterns.DEEPSEEK))),
    "smollm starcoder refact codeshell exaone minerva-7b mellum2": Family(_LONE_DIGITS),
    "command-r": Family(_LONE_DIGITS, composes=True),
    "falcon": Family(_FALCON),
}
FAMILIES = {name: family for names, family in _ROWS.items() for name in names.split()}
