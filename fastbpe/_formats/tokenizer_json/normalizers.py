"""Reading the normalizers of tokenizer.json."""

from __future__ import annotations

import base64
import binascii
from typing import Any

from fastbpe._formats import growth
from fastbpe._formats.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._spec import (
    SPACE_MARK,
    MapCharacters,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    Replace,
    ReplacePattern,
    Strip,
    UnicodeForm,
)

_MARKING = Replace(" ", SPACE_MARK)


def _bert(step: dict[str, Any]) -> list[NormalizerStep]:
    lowers = field(step, "lowercase", bool)
    parts: list[tuple[bool, list[NormalizerStep]]] = [
        (field(step, "clean_text", bool), [MapCharacters("BertClean")]),
        (field(step, "handle_chinese_chars", bool), [MapCharacters("BertChinese")]),
        (field(step, "strip_accents", bool, lowers), [UnicodeForm("NFD"), MapCharacters("BertAccents")]),
        (lowers, [MapCharacters("Lowercase")]),
    ]
    return [one for wanted, steps in parts if wanted for one in steps]


def _steps(kind: Any, step: dict[str, Any]) -> list[NormalizerStep]:
    if kind in ("NFC", "NFKC", "NFD", "NFKD"):
        return [UnicodeForm(kind)]
    if kind in ("Lowercase", "Nmt", "StripAccents", "ByteLevel"):
        return [MapCharacters(kind)]
    if kind == "BertNormalizer":
        return _bert(step)
    if kind == "Strip":
        return [Strip(field(step, "strip_left", bool), field(step, "strip_right", bool))]
    if kind == "Prepend":
        return [PrefixSpace(doubles=True, space=field(step, "prepend", str) or unsupported("an empty Prepend"))]
    if kind == "Replace":
        old, new = json_steps.literal_of(step), field(step, "content", str)
        return [Replace(old, new) if old and len(old) == 1 else ReplacePattern(json_steps.regex_of(step), new)]
    if kind == "Precompiled":
        try:
            return [Precompiled(base64.b64decode(field(step, "precompiled_charsmap", str, ""), validate=True))]
        except (binascii.Error, UnicodeError):
            damaged("its precompiled_charsmap is not base64")
    unsupported(f"the normalizer {kind:.60}")


def _usual_form(steps: list[NormalizerStep]) -> list[NormalizerStep] | None:
    """Composing, a prefix space and marks for spaces come out in one order, since fingerprints depend on it."""
    form: UnicodeForm | None = None
    prepended, marks_spaces = "", False
    for step in steps:
        if isinstance(step, UnicodeForm) and step.form in ("NFC", "NFKC") and not (prepended or marks_spaces):
            form = form if form == UnicodeForm("NFKC") else step
        elif isinstance(step, PrefixSpace) and not prepended and step.space in (" ", SPACE_MARK):
            prepended = step.space
        elif isinstance(step, Replace) and step == _MARKING:
            marks_spaces, prepended = True, prepended and SPACE_MARK
        else:
            return None
    if prepended and (prepended == SPACE_MARK) != marks_spaces:
        return None
    usual = (form, PrefixSpace(doubles=True) if prepended else None, MarkSpaces() if marks_spaces else None)
    return [step for step in usual if step is not None]


def read(tokenizer: dict[str, Any]) -> Normalization:
    steps = [one for kind, step in json_steps.steps_of(tokenizer, "normalizer") for one in _steps(kind, step)]
    if len(steps) > json_steps.MAX_STEPS:
        unsupported(f"a normalizer of over {json_steps.MAX_STEPS} steps")
    growth.check(steps)
    usual = _usual_form(steps)
    return Normalization(tuple(steps if usual is None else usual))
