"""The steps around the model in tokenizer.json: normalizer, post-processor, decoder. See also `pre_tokenizers`."""

from __future__ import annotations

import itertools
import json
from typing import Any

from fastbpe._formats.fields import check_keys, damaged, field, unsupported
from fastbpe._spec import (
    SPACE_MARK,
    Decoding,
    MarkSpaces,
    Normalization,
    PrefixSpace,
    Template,
    UnicodeForm,
)

MAX_STEPS = 64
_MEMBERS = {
    "normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "post_processor": "processors",
    "decoder": "decoders",
}  # fmt: skip
# The keys of each step that fastbpe runs. Old files give some steps no "type", and their keys tell what they are.
_KEYS = {
    "NFC": (), "NFKC": (), "Prepend": ("prepend",), "Replace": ("pattern", "content"),
    "Split": ("pattern", "behavior", "invert"), "Digits": ("individual_digits",),
    "Metaspace": ("replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"),
    "ByteLevel": ("add_prefix_space", "trim_offsets", "use_regex"),
    "Punctuation": ("behavior",), "Whitespace": (), "WhitespaceSplit": (), "BertPreTokenizer": (), "UnicodeScripts": (),
    "CharDelimiterSplit": ("delimiter",), "FixedLength": ("length",),
    "RobertaProcessing": ("sep", "cls", "trim_offsets", "add_prefix_space"), "BertProcessing": ("sep", "cls"),
    "TemplateProcessing": ("single", "pair", "special_tokens"), "Strip": ("content", "start", "stop"),
}  # fmt: skip
_MAY_LACK_TYPE = {
    "normalizer": ("Prepend", "Replace"),
    "post_processor": ("RobertaProcessing", "BertProcessing", "TemplateProcessing"),
    "decoder": ("Replace", "Strip"),
}


def _type_of(step: Any, stage: str) -> str:
    if kind := field(step, "type", str, None):
        return str(kind)
    if _MEMBERS[stage] in step:
        return "Sequence"
    kinds = [kind for kind in _MAY_LACK_TYPE.get(stage, ()) if step.keys() >= set(_KEYS[kind])]
    return kinds[0] if kinds else unsupported(f'a {stage} with no "type" and the keys {list(step)!r:.100}')


def steps_of(tokenizer: dict[str, Any], stage: str) -> list[tuple[str, dict[str, Any]]]:
    """A stage's steps and their types, with sequences flattened."""
    waiting, steps = [field(tokenizer, stage, dict, None)], []
    while waiting and waiting != [None]:
        step = waiting.pop()
        kind = _type_of(step, stage)
        keys = (_MEMBERS[stage],) if kind == "Sequence" else _KEYS.get(kind)
        if keys is not None and stage != "decoder":  # a decoder cannot change ids
            check_keys(step, ("type", *keys), f"the {stage} {kind}")
        if kind == "Sequence":
            waiting += [member or {} for member in reversed(field(step, _MEMBERS[stage], list))]
        else:
            steps.append((kind, step))
    if len(steps) > MAX_STEPS:
        unsupported(f"a {stage} of over {MAX_STEPS} steps")
    return steps


def _replaces(step: dict[str, Any], old: str, new: str) -> bool:
    return step.get("pattern") in ({"String": old}, {"Regex": old}) and step.get("content") == new


def read_normalizer(tokenizer: dict[str, Any]) -> Normalization:
    """The steps come out in one order, however the file spells them, since fingerprints depend on it."""
    form: UnicodeForm | None = None
    prepended, marks_spaces = "", False
    for kind, step in steps_of(tokenizer, "normalizer"):
        if kind in ("NFC", "NFKC") and not (prepended or marks_spaces):
            form = UnicodeForm("NFKC" if kind == "NFKC" or form == UnicodeForm("NFKC") else "NFC")
        elif kind == "Prepend" and not prepended and step.get("prepend") in (" ", SPACE_MARK):
            prepended = step["prepend"]
        elif kind == "Replace" and _replaces(step, " ", SPACE_MARK):
            marks_spaces, prepended = True, prepended and SPACE_MARK
        else:
            unsupported(f"the normalizer {kind} in this form" if kind in _KEYS else f"the normalizer {kind}")
    if prepended and (prepended == SPACE_MARK) != marks_spaces:
        unsupported("the normalizer Prepend with a different space from the rest of the text")
    steps = (form, PrefixSpace(doubles=True) if prepended else None, MarkSpaces() if marks_spaces else None)
    return Normalization(tuple(step for step in steps if step is not None))


def read_decoding(tokenizer: dict[str, Any], normalization: Normalization, byte_level: bool) -> Decoding:
    """With no decoder, tokenizers joins the tokens' spellings with spaces; we give the text."""
    steps = steps_of(tokenizer, "decoder")
    if not steps:
        return Decoding(not byte_level and normalization.find(PrefixSpace) is not None)
    fallback = ["Replace", "ByteFallback"] if normalization.find(MarkSpaces) else ["ByteFallback"]
    expected = ["ByteLevel"] if byte_level else fallback
    kinds = [kind for kind, _ in steps]
    rest, last = kinds[len(expected) :], steps[-1][1]
    strips = rest == ["Fuse", "Strip"] and (last.get("content"), last.get("start"), last.get("stop")) == (" ", 1, 0)
    if (
        kinds[: len(expected)] != expected
        or not (strips or rest in ([], ["Fuse"]))
        or (kinds[0] == "Replace" and not _replaces(steps[0][1], SPACE_MARK, " "))
    ):
        unsupported(f"for this model, the decoder {' + '.join(kinds)}")
    return Decoding(strips)


def _with_texts(ids: list[Any], texts: list[Any]) -> list[tuple[int, Any]]:
    if not all(type(token) is int for token in ids):
        damaged("the post-processor adds something that is not an id")
    return list(zip(ids, itertools.chain(texts, itertools.repeat(None)), strict=False))


def read_template(post_processor: Any) -> Template:
    before: list[tuple[int, Any]] = []
    after: list[tuple[int, Any]] = []
    trims, complete = [], True
    for kind, step in steps_of({"post_processor": post_processor}, "post_processor"):
        if kind not in ("ByteLevel", "RobertaProcessing", "BertProcessing", "TemplateProcessing"):
            unsupported(f"the post-processor {kind}")
        complete &= not (before or after)
        if step.get("trim_offsets"):
            trims.append(field(step, "add_prefix_space", bool, True))
        if kind == "TemplateProcessing":
            first: list[tuple[int, Any]] = []
            side, items = first, field(step, "single", list)
            for item in items:
                if special := field(item, "SpecialToken", dict, None):
                    known = field(field(step, "special_tokens", dict), field(special, "id", str), dict)
                    side += _with_texts(field(known, "ids", list), field(known, "tokens", list))
                else:
                    side = after
            before[:0] = first
            texts = [item.get("Sequence") for item in items if "Sequence" in item]
            typed = any(field(part, "type_id", int, 0) for item in items for part in item.values())
            complete &= texts == [{"id": "A", "type_id": 0}] and not typed
        elif kind != "ByteLevel":
            start, end = field(step, "cls", list), field(step, "sep", list)
            before[:0] = _with_texts(start[1:2], start[:1])
            after += _with_texts(end[1:2], end[:1])
    ids = (tuple(token for token, _ in side) for side in (before, after))
    source = json.dumps(post_processor) if post_processor else None
    return Template(next(ids), next(ids), (*before, *after), tuple(trims), complete, source)
