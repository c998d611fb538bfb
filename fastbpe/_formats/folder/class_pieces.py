"""What a class of transformers makes of a SentencePiece Unigram model, as the content of a tokenizer.json.

These classes add tokens, move ids or change the text first, so sentencepiece's own ids would be wrong for their models.
"""

from __future__ import annotations

import base64
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

from fastbpe._formats import limits
from fastbpe._formats.fields import unsupported
from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import Settings, text_of
from fastbpe._formats.sentencepiece.conversion import CONTROL, UNKNOWN, Pieces
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._spec import SPACE_MARK

Step = dict[str, Any]
_WORDS = {"type": "WhitespaceSplit"}


class _Parts(NamedTuple):
    vocab: list[list[Any]]  # each token with its score
    unknown: int
    normalizers: list[Step]
    splits: list[Step]  # before Metaspace
    prepend_scheme: str = "always"
    extra_tokens: tuple[str, ...] = ()


def _scored(pieces: Pieces) -> list[list[Any]]:
    return [[text, score] for text, score in zip(pieces.texts, array("f", pieces.scores), strict=True)]


def _replace(pattern: dict[str, str], new: str) -> Step:
    return {"type": "Replace", "pattern": pattern, "content": new}


def _rules(pieces: Pieces) -> list[Step]:
    if not pieces.rules:
        return []
    return [{"type": "Precompiled", "precompiled_charsmap": base64.b64encode(pieces.rules).decode()}]


def _scheme(settings: Settings, otherwise: str = "never") -> str:
    return "always" if settings.option("add_prefix_space", bool, True) else otherwise


def _t5(pieces: Pieces, settings: Settings, roles: dict[str, str]) -> _Parts:
    count = settings.option("extra_ids", int, 100)
    limits.check_count(count, "extra_ids")
    sentinels = tuple(f"<extra_id_{number}>" for number in reversed(range(count)))
    vocab = _scored(pieces) + [[text, 0.0] for text in sentinels]
    return _Parts(vocab, pieces.kinds.index(UNKNOWN), _rules(pieces), [_WORDS], extra_tokens=sentinels)


def _albert(pieces: Pieces, settings: Settings, roles: dict[str, str]) -> _Parts:
    steps = [_replace({"String": quotes}, '"') for quotes in ("``", "''")]
    if not settings.option("keep_accents", bool):
        steps += [{"type": "NFKD"}, {"type": "StripAccents"}]
    if settings.option("do_lower_case", bool, True):
        steps.append({"type": "Lowercase"})
    return _Parts(_scored(pieces), pieces.kinds.index(UNKNOWN), steps + _rules(pieces), [_WORDS], _scheme(settings))


def _deberta(pieces: Pieces, settings: Settings, roles: dict[str, str]) -> _Parts:
    steps: list[Step] = [{"type": "Lowercase"}] if settings.option("do_lower_case", bool) else []
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    if pieces.rules:
        steps += [*_rules(pieces), strip, _replace({"Regex": " {2,}"}, " ")]
    else:
        steps += [_replace({"Regex": r"\s{2,}|[\n\r\t]"}, " "), {"type": "NFC"}, strip]
    splits = [{"type": "Punctuation"}] if settings.option("split_by_punct", bool) else []
    return _Parts(_scored(pieces), pieces.kinds.index(UNKNOWN), steps, splits, _scheme(settings, "first"))


def _xlm_roberta(pieces: Pieces, settings: Settings, roles: dict[str, str]) -> _Parts:
    """fairseq has four tokens of its own in place of the first three pieces."""
    first = [[roles[f"{role}_token"], 0.0] for role in ("bos", "pad", "eos", "unk")]
    vocab = [*first, *_scored(pieces)[3:], [roles["mask_token"], 0.0]]
    return _Parts(vocab, 3, _rules(pieces), [_WORDS], _scheme(settings))


BUILDERS: dict[str, Callable[[Pieces, Settings, dict[str, str]], _Parts]] = {
    "t5": _t5,
    "albert": _albert,
    "deberta": _deberta,
    "xlm_roberta": _xlm_roberta,
}


def as_tokenizer(pieces: Pieces, tokenizer_class: TokenizerClass, settings: Settings) -> dict[str, Any]:
    if not pieces.is_unigram or pieces.kinds.count(UNKNOWN) != 1:
        unsupported(f"a SentencePiece model other than Unigram, with the class {tokenizer_class.name},")
    roles = {role: text_of(settings.token_for(role, text)) for role, text in tokenizer_class.tokens.items()}
    parts = BUILDERS[tokenizer_class.steps](pieces, settings, roles)
    metaspace = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": parts.prepend_scheme}
    present = {text for text, _ in parts.vocab}
    special = [text for text in pieces.texts_of(CONTROL) if text in present]
    return {
        "added_tokens": known_tokenizers.special_tokens([*special, *parts.extra_tokens]),
        "normalizer": {"type": "Sequence", "normalizers": parts.normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*parts.splits, metaspace]},
        "decoder": metaspace,
        "model": {"type": "Unigram", "unk_id": parts.unknown, "vocab": parts.vocab},
    }
