"""The steps that a model's class puts around a bare vocabulary, written as a tokenizer.json."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fastbpe._formats.tokenizer_json import post_processors

CLIP_START, CLIP_END, CLIP_SUFFIX = "<|startoftext|>", "<|endoftext|>", "</w>"
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> dict[str, Any]:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def byte_level(use_regex: bool, prefix: bool = False) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": False, "use_regex": use_regex}


def special_tokens(texts: Iterable[str]) -> list[dict[str, Any]]:
    return [{"content": text, "special": True} for text in texts]


def has_capitals(tokens: Iterable[str]) -> bool:
    """Whether a WordPiece vocabulary is for text that keeps its case. Those like [CLS] do not count."""
    return any(token.isascii() and token.isalpha() and not token.islower() for token in tokens)


def bert(
    vocab: dict[str, int],
    unknown: str,
    *,
    lowers: bool,
    strips_accents: bool | None = None,
    spaces_chinese: bool = True,
) -> dict[str, Any]:
    options = {"handle_chinese_chars": spaces_chinese, "strip_accents": strips_accents, "lowercase": lowers}
    model = {"unk_token": unknown, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": vocab}
    return {
        "normalizer": {"type": "BertNormalizer", "clean_text": True, **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {"type": "WordPiece", **model},
    }


def clip(vocab: dict[str, int], merges: list[str]) -> dict[str, Any]:
    collapsing = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
    markers = ((text, vocab[text]) for text in (CLIP_START, CLIP_END))
    return {
        "padding": {"pad_token": CLIP_END, "pad_id": vocab[CLIP_END]},
        "added_tokens": special_tokens((CLIP_START, CLIP_END)),
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, collapsing, {"type": "Lowercase"}]},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split(_CLIP_PATTERN, "Removed", True), byte_level(True)],
        },
        "post_processor": post_processors.with_separator("RobertaProcessing", *markers) | {"trim_offsets": False},
        "decoder": byte_level(True),
        "model": {
            "type": "BPE",
            "unk_token": CLIP_END,
            "end_of_word_suffix": CLIP_SUFFIX,
            "vocab": vocab,
            "merges": merges,
        },
    }
