"""The settings by which a class overrides the normalizer, the pre-tokenizer or the model of a tokenizer.json."""

from __future__ import annotations

from typing import Any

from fastbpe._formats.fields import unsupported
from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._formats.tokenizer_json import json_steps

_BERT_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# For each setting: the stage and the type of step that it decides, and the value with which the step is present.
_STEP_OF_SETTING = {
    "do_lower_case": ("normalizer", "Lowercase", True),
    "keep_accents": ("normalizer", "StripAccents", False),
    "split_by_punct": ("pre_tokenizer", "Punctuation", True),
}


def has_step(tokenizer: dict[str, Any], stage: str, kind: str) -> bool:
    return any(found == kind for found, _ in json_steps.steps_of(tokenizer, stage))


def _bert_normalizer(normalizer: dict[str, Any], settings: Settings) -> dict[str, Any]:
    changed = dict(normalizer)
    for name, key in _BERT_KEYS.items():
        value = settings.option(name, bool)
        # A null for strip_accents is a choice too: accents then go if the text is put in lower case.
        if value is not None or (name == "strip_accents" and name in settings[TOKENIZER]):
            changed[key] = value
    return changed


def _refuse_contradictions(tokenizer: dict[str, Any], tokenizer_class: TokenizerClass, settings: Settings) -> None:
    """transformers 4 follows the file here and 5 the setting, so the model may have been trained with either."""
    for name in tokenizer_class.step_settings:
        value = settings.option(name, bool)
        if value is None or name not in _STEP_OF_SETTING:
            continue
        stage, kind, present_with = _STEP_OF_SETTING[name]
        if has_step(tokenizer, stage, kind) != (value == present_with):
            unsupported(f"the setting {name}, where it contradicts the {stage} in the file,")


def with_class_steps(tokenizer: dict[str, Any], tokenizer_class: TokenizerClass, settings: Settings) -> dict[str, Any]:
    """Returns the content of a tokenizer.json as its class and its settings change it."""
    changed = dict(tokenizer)
    normalizer, model = tokenizer.get("normalizer"), tokenizer.get("model")
    if "strip_accents" in tokenizer_class.step_settings and isinstance(normalizer, dict) and "lowercase" in normalizer:
        lowers = {"lowercase": True} if tokenizer_class.always_lowers else {}
        changed["normalizer"] = _bert_normalizer(normalizer, settings) | lowers
    elif not tokenizer_class.always_lowers:
        _refuse_contradictions(tokenizer, tokenizer_class, settings)
    elif not has_step(tokenizer, "normalizer", "Lowercase"):
        steps = [{"type": "Lowercase"}, normalizer] if normalizer else [{"type": "Lowercase"}]
        changed["normalizer"] = {"type": "Sequence", "normalizers": steps}
    if tokenizer_class.unknown_by_setting and isinstance(model, dict) and "unk_token" in model:
        changed["model"] = model | {"unk_token": text_of(settings.token_for("unk_token", "")) or model["unk_token"]}
    return changed
