"""The settings by which a class overrides the normalizer, the pre-tokenizer or the model of a tokenizer.json."""

from __future__ import annotations

from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._formats.tokenizer_json.json_models import ListedUnigram
from fastbpe._formats.tokenizer_json.normalizers import BertNormalizer
from fastbpe._formats.tokenizer_json.parts import Parts
from fastbpe._spec.steps import MapCharacters, Split

_LOWERCASE = MapCharacters("Lowercase")
_BERT_FIELDS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def _bert_normalizer(normalizer: BertNormalizer, settings: Settings) -> BertNormalizer:
    for name, key in _BERT_FIELDS.items():
        value = settings.option(name, bool)
        # A null for strip_accents is a choice too: accents then go if the text is put in lower case.
        if value is not None or (name == "strip_accents" and name in settings[TOKENIZER]):
            normalizer = normalizer._replace(**{key: value})
    return normalizer


def _refuse_contradictions(parts: Parts, tokenizer_class: TokenizerClass, settings: Settings) -> None:
    """transformers 4 follows the file here and 5 the setting, so the model may have been trained with either."""
    splits = [step for step in parts.pre_tokenizers if isinstance(step, Split)]
    in_file = {
        "do_lower_case": _LOWERCASE in parts.normalizers,
        "keep_accents": MapCharacters("StripAccents") not in parts.normalizers,
        "split_by_punct": any(split.named == "Punctuation" for split in splits),
    }
    for name in tokenizer_class.step_settings:
        value = settings.option(name, bool)
        if value is not None and value != in_file.get(name, value):
            unsupported(f"the setting {name}, where it contradicts the steps in the file,")


def with_class_steps(parts: Parts, tokenizer_class: TokenizerClass, settings: Settings) -> Parts:
    """Returns the parts of a tokenizer.json as its class and its settings change them."""
    only = parts.normalizers[0] if len(parts.normalizers) == 1 else None
    if "strip_accents" in tokenizer_class.step_settings and isinstance(only, BertNormalizer):
        normalizer = _bert_normalizer(only, settings)
        lowers = normalizer.lowercase or tokenizer_class.always_lowers
        parts = parts._replace(normalizers=(normalizer._replace(lowercase=lowers),))
    elif not tokenizer_class.always_lowers:
        _refuse_contradictions(parts, tokenizer_class, settings)
    elif _LOWERCASE not in parts.normalizers:
        parts = parts._replace(normalizers=(_LOWERCASE, *parts.normalizers))
    unknown = text_of(settings.token_for("unk_token", "")) if tokenizer_class.unknown_by_setting else ""
    if unknown and not isinstance(parts.model, ListedUnigram):
        parts = parts._replace(model=parts.model._replace(unknown=unknown))
    return parts
