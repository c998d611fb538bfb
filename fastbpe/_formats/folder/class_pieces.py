"""What a class of transformers makes of a SentencePiece Unigram model.

These classes add tokens, move ids or change the text first, so sentencepiece's own ids would be wrong for their models.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable

from fastbpe._formats.common import added_tokens, limits
from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import Settings, text_of
from fastbpe._formats.sentencepiece.entries import CONTROL, UNKNOWN, Entries
from fastbpe._formats.tokenizer_json.json_models import ListedUnigram
from fastbpe._formats.tokenizer_json.json_steps import escaped
from fastbpe._formats.tokenizer_json.parts import Parts
from fastbpe._formats.tokenizer_json.pre_tokenizers import Metaspace
from fastbpe._spec import patterns
from fastbpe._spec.steps import MapCharacters, NormalizerStep, Precompiled, ReplacePattern, Split, Strip, UnicodeForm

Roles = dict[str, str]


def _model(entries: Entries, extra: list[str]) -> ListedUnigram:
    scores = [*array("f", entries.scores), *[0.0] * len(extra)]
    return ListedUnigram.of(entries.texts + extra, scores, entries.kinds.index(UNKNOWN))


def _rules(entries: Entries) -> tuple[NormalizerStep, ...]:
    return (Precompiled(entries.rules),) if entries.rules else ()


def _metaspace(settings: Settings, otherwise: str = "never") -> Metaspace:
    return Metaspace(prepend_scheme="always" if settings.option("add_prefix_space", bool, True) else otherwise)


def _t5(entries: Entries, settings: Settings, roles: Roles) -> Parts:
    count = settings.option("extra_ids", int, 100)
    limits.check_count(count, "extra_ids")
    sentinels = [f"<extra_id_{number}>" for number in reversed(range(count))]
    parts = Parts(_model(entries, sentinels), _rules(entries), (*patterns.WHITE_SPACE, Metaspace()))
    return parts.adding(added_tokens.special(entries.texts_of(CONTROL) + sentinels))


def _albert(entries: Entries, settings: Settings, roles: Roles) -> Parts:
    steps: list[NormalizerStep] = [ReplacePattern(escaped(quotes), '"') for quotes in ("``", "''")]
    if not settings.option("keep_accents", bool):
        steps += [UnicodeForm("NFKD"), MapCharacters("StripAccents")]
    if settings.option("do_lower_case", bool, True):
        steps.append(MapCharacters("Lowercase"))
    return Parts(_model(entries, []), (*steps, *_rules(entries)), (*patterns.WHITE_SPACE, _metaspace(settings)))


def _deberta(entries: Entries, settings: Settings, roles: Roles) -> Parts:
    steps: list[NormalizerStep] = [MapCharacters("Lowercase")] if settings.option("do_lower_case", bool) else []
    strip = Strip(left=False, right=True)
    if entries.rules:
        steps += [*_rules(entries), strip, ReplacePattern(" {2,}", " ")]
    else:
        steps += [ReplacePattern(r"\s{2,}|[\n\r\t]", " "), UnicodeForm("NFC"), strip]
    splits = [Split(None, named="Punctuation")] if settings.option("split_by_punct", bool) else []
    return Parts(_model(entries, []), tuple(steps), (*splits, _metaspace(settings, "first")))


def _xlm_roberta(entries: Entries, settings: Settings, roles: Roles) -> Parts:
    """fairseq has four tokens of its own in place of the first three entries."""
    first = [roles[f"{role}_token"] for role in ("bos", "pad", "eos", "unk")]
    names = [*first, *entries.texts[3:], roles["mask_token"]]
    scores = [*[0.0] * len(first), *array("f", entries.scores)[3:], 0.0]
    return Parts(ListedUnigram.of(names, scores, 3), _rules(entries), (*patterns.WHITE_SPACE, _metaspace(settings)))


# By the `steps` of the class.
BUILDERS: dict[str, Callable[[Entries, Settings, Roles], Parts]] = {
    "t5": _t5,
    "albert": _albert,
    "deberta": _deberta,
    "xlm_roberta": _xlm_roberta,
}


def as_parts(entries: Entries, tokenizer_class: TokenizerClass, settings: Settings) -> Parts:
    if not entries.is_unigram or entries.kinds.count(UNKNOWN) != 1:
        unsupported(f"a SentencePiece model other than Unigram, with the class {tokenizer_class.name},")
    roles = {role: text_of(settings.token_for(role, text)) for role, text in tokenizer_class.tokens.items()}
    parts = BUILDERS[tokenizer_class.steps](entries, settings, roles)
    controls = [text for text in entries.texts_of(CONTROL) if text in parts.model.vocab]
    decoders = tuple(step for step in parts.pre_tokenizers if isinstance(step, Metaspace))
    return parts._replace(decoders=decoders).adding(added_tokens.special(controls))
