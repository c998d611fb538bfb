"""The rank files that are known by their SHA-256. A rank file itself holds no pattern and no special tokens."""

from __future__ import annotations

from collections.abc import Callable

from fastbpe._formats.tiktoken import openai_encodings, openai_files
from fastbpe._spec import AddedToken, Spec, patterns, reserved_tokens
from fastbpe._spec.models import Bpe, TokenSource
from fastbpe._spec.steps import Normalization, UnicodeForm


def _numbered(first: int, names: list[str]) -> dict[str, int]:
    return {f"<|{name}|>": token for token, name in enumerate(names, first)}


def _reserved(kind: str, start: int, stop: int) -> list[str]:
    return [f"{kind}reserved_special_token_{number}" for number in range(start, stop)]


def _llama3(tokens: TokenSource) -> Spec:
    names = [
        "begin_of_text", "end_of_text", *_reserved("", 0, 2), "finetune_right_pad_id", "step_id", "start_header_id",
        "end_header_id", "eom_id", "eot_id", "python_tag", "image", *_reserved("", 2, 246),
    ]  # fmt: skip
    specials = _numbered(128_000, names)
    return Spec(
        "llama3", patterns.LLAMA3, Bpe(tokens), reserved_tokens(specials), bos_token_id=128_000, eos_token_id=128_001
    )


def _llama4(tokens: TokenSource) -> Spec:
    names = [
        "begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix",
        "header_start", "header_end", "eom", "eot", "step", *_reserved("text_post_train_", 0, 6),
        "python_start", "python_end", "finetune_right_pad", *_reserved("text_post_train_", 8, 69),
        "image_start", "image_end", *_reserved("vision_", 0, 2), "tile_x_separator", "tile_y_separator",
        *_reserved("vision_", 2, 6), "image", *_reserved("vision_", 6, 7), "patch", *_reserved("vision_", 7, 1048),
        *_reserved("reasoning_", 0, 8), "reasoning_thinking_start", "reasoning_thinking_end", *_reserved("", 0, 904),
    ]  # fmt: skip
    specials = _numbered(200_000, names)
    return Spec(
        "llama4", patterns.O200K, Bpe(tokens), reserved_tokens(specials), bos_token_id=200_000, eos_token_id=200_001
    )


def _qwen(tokens: TokenSource) -> Spec:
    specials = _numbered(151_643, ["endoftext", "im_start", "im_end", *map("extra_{}".format, range(205))])
    # Its tokenizer normalizes the whole text first, special tokens and all.
    added = tuple(AddedToken(text, token, special=True, normalized=True) for text, token in specials.items())
    normalization = Normalization((UnicodeForm("NFC", python_unicode=True),))
    return Spec("qwen", patterns.QWEN2, Bpe(tokens), added, normalization, eos_token_id=151_643)


def _openai(name: str) -> Callable[[TokenSource], Spec]:
    definition = openai_encodings.DEFINITIONS[name]
    return lambda tokens: Spec(name, definition.pattern, Bpe(tokens), reserved_tokens(definition.special_tokens()))


BY_DIGEST: dict[str, Callable[[TokenSource], Spec]] = {
    **{digest: _openai(name) for name, digest in openai_files.PUBLISHED.items()},
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _llama3,
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": _llama4,
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": _qwen,
}
