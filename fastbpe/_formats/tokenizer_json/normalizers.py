"""The normalizers of tokenizer.json."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastbpe._formats.common.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._formats.tokenizer_json.json_steps import Json, Kind, without_options
from fastbpe._spec.steps import (
    MapCharacters,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    Replace,
    ReplacePattern,
    Strip,
    UnicodeForm,
)
from fastbpe._spec.values import value


@value
class BertNormalizer(NamedTuple):
    """It stands for up to five steps of a Spec. It is kept whole until a folder's settings have been applied to it."""

    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None  # None follows `lowercase`
    lowercase: bool = True


Normalizer = NormalizerStep | BertNormalizer
_BERT_STEPS: dict[str, list[NormalizerStep]] = {
    "clean_text": [MapCharacters("BertClean")],
    "handle_chinese_chars": [MapCharacters("BertChinese")],
    "strip_accents": [UnicodeForm("NFD"), MapCharacters("BertAccents")],
    "lowercase": [MapCharacters("Lowercase")],
}


def _read_bert(step: Json) -> BertNormalizer:
    required = {name: field(step, name, bool) for name in ("clean_text", "handle_chinese_chars", "lowercase")}
    return BertNormalizer(strip_accents=field(step, "strip_accents", bool, None), **required)


def _write_bert(step: Any) -> Json | None:
    return step._asdict() if isinstance(step, BertNormalizer) else None


def _read_strip(step: Json) -> Strip:
    return Strip(field(step, "strip_left", bool), field(step, "strip_right", bool))


def _write_strip(step: Any) -> Json | None:
    return {"strip_left": step.left, "strip_right": step.right} if isinstance(step, Strip) else None


def _read_prepend(step: Json) -> PrefixSpace:
    return PrefixSpace(doubles=True, space=field(step, "prepend", str) or unsupported("an empty Prepend"))


def _write_prepend(step: Any) -> Json | None:
    is_prepend = isinstance(step, PrefixSpace) and step.doubles and not step.first_only
    return {"prepend": step.space} if is_prepend else None


def _read_replace(step: Json) -> Replace | ReplacePattern:
    old = json_steps.literal_of(step)
    new = field(step, "content", str)
    return Replace(old, new) if old and len(old) == 1 else ReplacePattern(json_steps.regex_of(step), new)


def write_replace(step: Any) -> Json | None:
    if isinstance(step, Replace):
        return {"pattern": {"String": step.old}, "content": step.new}
    return {"pattern": {"Regex": step.pattern}, "content": step.new} if isinstance(step, ReplacePattern) else None


def _read_precompiled(step: Json) -> Precompiled:
    try:
        return Precompiled(base64.b64decode(field(step, "precompiled_charsmap", str, ""), validate=True))
    except (binascii.Error, UnicodeError):
        damaged("its precompiled_charsmap is not base64")


def _write_precompiled(step: Any) -> Json | None:
    return {"precompiled_charsmap": base64.b64encode(step.rules).decode()} if isinstance(step, Precompiled) else None


KINDS = {
    "NFC": without_options(UnicodeForm("NFC")),
    "NFD": without_options(UnicodeForm("NFD")),
    "NFKC": without_options(UnicodeForm("NFKC")),
    "NFKD": without_options(UnicodeForm("NFKD")),
    "Lowercase": without_options(MapCharacters("Lowercase")),
    "Nmt": without_options(MapCharacters("Nmt")),
    "StripAccents": without_options(MapCharacters("StripAccents")),
    "ByteLevel": without_options(MapCharacters("ByteLevel")),
    "BertNormalizer": Kind(_read_bert, _write_bert),
    "Strip": Kind(_read_strip, _write_strip),
    "Prepend": Kind(_read_prepend, _write_prepend),
    "Replace": Kind(_read_replace, write_replace),
    "Precompiled": Kind(_read_precompiled, _write_precompiled),
}


def read(tokenizer: Json) -> tuple[Normalizer, ...]:
    return json_steps.read_stage(tokenizer, "normalizer", KINDS)


def write(normalizers: Iterable[Normalizer]) -> Json | None:
    return json_steps.write_stage(normalizers, "normalizer", KINDS)


def expanded(normalizer: Normalizer) -> list[NormalizerStep]:
    if not isinstance(normalizer, BertNormalizer):
        return [normalizer]
    if normalizer.strip_accents is None:
        normalizer = normalizer._replace(strip_accents=normalizer.lowercase)
    return [step for name, steps in _BERT_STEPS.items() if getattr(normalizer, name) for step in steps]


def grouped(steps: Sequence[NormalizerStep]) -> list[Normalizer]:
    """Reverses `expanded`: the steps that only BERT's normalizer has become that again."""
    normalizers: list[Normalizer] = []
    rest = list(steps)
    while rest:
        options = {}
        taken = 0
        for name, part in _BERT_STEPS.items():
            options[name] = rest[taken : taken + len(part)] == part
            taken += len(part) if options[name] else 0
        is_bert = taken > options["lowercase"]
        normalizers.append(BertNormalizer(**options) if is_bert else rest[0])
        del rest[: taken if is_bert else 1]
    return normalizers
