"""The seven encodings that OpenAI publishes with tiktoken."""

# With `from __future__ import annotations`, NamedTuple would compile each annotation, which slows the import.
from collections.abc import Callable
from typing import NamedTuple

from fastbpe._formats.tiktoken import openai_files
from fastbpe._spec import Spec, patterns, reserved_tokens
from fastbpe._spec.models import Bpe


class Definition(NamedTuple):
    rank_file: str
    pattern: str
    special_tokens: Callable[[], dict[str, int]]


def _named(**ids: int) -> dict[str, int]:
    return {f"<|{name}|>": token for name, token in ids.items()}


def _gpt2() -> dict[str, int]:
    return _named(endoftext=50256)


def _p50k_edit() -> dict[str, int]:
    return _named(endoftext=50256, fim_prefix=50281, fim_middle=50282, fim_suffix=50283)


def _cl100k() -> dict[str, int]:
    return _named(endoftext=100257, fim_prefix=100258, fim_middle=100259, fim_suffix=100260, endofprompt=100276)


def _o200k() -> dict[str, int]:
    return _named(endoftext=199999, endofprompt=200018)


def _harmony() -> dict[str, int]:
    roles = {
        199998: "startoftext", 200002: "return", 200003: "constrain", 200005: "channel", 200006: "start",
        200007: "end", 200008: "message", 200012: "call",
    }  # fmt: skip
    ids = (199998, *range(200000, 201088))
    return _o200k() | {f"<|{roles.get(token) or f'reserved_{token}'}|>": token for token in ids}


DEFINITIONS = {
    "gpt2": Definition("r50k_base", patterns.GPT2, _gpt2),
    "r50k_base": Definition("r50k_base", patterns.GPT2, _gpt2),
    "p50k_base": Definition("p50k_base", patterns.GPT2, _gpt2),
    "p50k_edit": Definition("p50k_base", patterns.GPT2, _p50k_edit),
    "cl100k_base": Definition("cl100k_base", patterns.CL100K, _cl100k),
    "o200k_base": Definition("o200k_base", patterns.O200K, _o200k),
    "o200k_harmony": Definition("o200k_base", patterns.O200K, _harmony),
}


def spec_for(name: str) -> Spec:
    definition = DEFINITIONS[name]
    model = Bpe(openai_files.obtain(definition.rank_file))
    return Spec(name, definition.pattern, model, reserved_tokens(definition.special_tokens()))
