"""Reading a tokenizer.json."""

from __future__ import annotations

from fastbpe._formats.common import added_tokens, limits
from fastbpe._formats.common.fields import check_keys, field, unsupported
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.tokenizer_json import (
    decoders,
    json_models,
    json_version_2,
    normalizers,
    post_processors,
    pre_tokenizers,
)
from fastbpe._formats.tokenizer_json.json_steps import Json
from fastbpe._formats.tokenizer_json.parts import Parts
from fastbpe._spec import Side

_KEYS = (
    "version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder",
    "model",
)  # fmt: skip
_SIDES: dict[str, Side] = {"Left": "left", "Right": "right"}


def parse(tokenizer: Json, data: bytes) -> Parts:
    """`data` is the file's bytes. The lengths of truncation and padding are left out, since they belong to a call."""
    version = tokenizer.get("version")
    if version not in (None, "1.0", "2.0"):
        unsupported(f"version {version!r:.40} of tokenizer.json")
    if version == "2.0":
        tokenizer = json_version_2.as_version_1(tokenizer)
    check_keys(tokenizer, _KEYS, "tokenizer.json")
    padding = field(tokenizer, "padding", dict, {})
    parts = Parts(
        json_models.read(field(tokenizer, "model", dict)),
        normalizers.read(tokenizer),
        pre_tokenizers.read(tokenizer),
        decoders.read(tokenizer),
        post_processors.read(tokenizer.get("post_processor")),
        data=data,
        pad_token=field(padding, "pad_token", str, None),
        pad_token_id=field(padding, "pad_id", int, None),
        padding_side=_SIDES.get(str(padding.get("direction"))),
        truncation_side=_SIDES.get(str(field(tokenizer, "truncation", dict, {}).get("direction"))),
    )
    entries = field(tokenizer, "added_tokens", list, [])
    limits.check_count(len(entries), "added tokens")
    return parts.adding(map(added_tokens.from_json, entries))


def detect(file: ModelFile) -> bool:
    return isinstance(file.json.get("model"), dict) or "added_tokens" in file.json or "pre_tokenizer" in file.json


def read(file: ModelFile) -> Parts:
    return parse(file.json, file.data)
