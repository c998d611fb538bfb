"""The steps that tokenizer.json puts around its model: normalizer, pre-tokenizer, post-processor, decoder."""

from __future__ import annotations

import itertools
import json
from typing import Any, NamedTuple

from fastbpe._formats.fields import check_keys, damaged, field, unsupported
from fastbpe._spec import (
    SPACE_MARK,
    Decoding,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Split,
    Template,
    UnicodeForm,
    patterns,
)

MAX_STEPS = 64
BEHAVIORS = ("Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext")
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


def _read_normalizer(tokenizer: dict[str, Any]) -> Normalization:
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


def _read_split(step: dict[str, Any]) -> Split:
    behavior, pattern = field(step, "behavior", str), field(step, "pattern", dict)
    if behavior not in BEHAVIORS:
        unsupported(f"the Split behavior {behavior}")
    check_keys(pattern, ("String",) if "String" in pattern else ("Regex",), "the pattern of a Split")
    if "String" in pattern:
        literal = field(pattern, "String", str)
        source = "".join(rf"\x{{{ord(c):x}}}" if c.isascii() and not c.isalnum() else c for c in literal)
    else:
        source = field(pattern, "Regex", str)
    return Split(source, behavior, field(step, "invert", bool, False))


def _read_metaspace(step: dict[str, Any], normalization: Normalization) -> Normalization:
    marks_spaces = normalization.find(MarkSpaces) is not None
    if step.get("replacement") != SPACE_MARK or (normalization.find(PrefixSpace) and not marks_spaces):
        unsupported("the pre-tokenizer Metaspace in this form")
    scheme = field(step, "prepend_scheme", str, "always" if field(step, "add_prefix_space", bool, True) else "never")
    if scheme not in ("always", "first", "never"):
        unsupported(f"the prepend_scheme {scheme!r:.60} of Metaspace")
    if step.get("add_prefix_space") is False and scheme != "never":
        unsupported(f"Metaspace with the prepend_scheme {scheme!r} and add_prefix_space turned off")
    late: list[NormalizerStep] = [] if marks_spaces else [MarkSpaces()]
    if scheme != "never":
        late.append(PrefixSpace(first_only=scheme == "first"))
    return normalization._replace(late_steps=tuple(late))


def _simplest(splits: list[Split], marks_spaces: bool) -> str | tuple[Split, ...]:
    """In the spelling by which native patterns are known."""
    if marks_spaces:
        # Gemma splits at spaces when there are none left.
        return tuple(split for split in splits if (split.pattern, split.invert) != (r"\x{20}", False))
    for chain in patterns.NATIVE_CHAINS:
        if list(map(_unescaped, splits)) == list(map(_unescaped, chain)):
            return chain
    if len(splits) == 1 and splits[0][1:] in (("Isolated", False), ("Isolated", True), ("Removed", True)):
        known = (p for p in patterns.NATIVE if _unescaped(Split(p)).pattern == _unescaped(splits[0]).pattern)
        return next((pattern for pattern in known if pattern != patterns.CL100K), tuple(splits))
    return tuple(splits)


def _unescaped(split: Split) -> Split:
    """Some files hold real line ends where others hold escapes."""
    return split._replace(pattern=split.pattern and split.pattern.replace(r"\r\n", "\r\n"))


class Preparation(NamedTuple):
    normalization: Normalization
    pattern: str | tuple[Split, ...]
    byte_level: bool


def read_preparation(tokenizer: dict[str, Any]) -> Preparation:
    normalization, byte_level = _read_normalizer(tokenizer), False
    splits: list[Split] = []
    for index, (kind, step) in enumerate(steps_of(tokenizer, "pre_tokenizer")):
        if kind not in ("Split", "Digits", "Metaspace", "ByteLevel"):
            unsupported(f"the pre-tokenizer {kind}")
        if byte_level or (kind == "Metaspace" and index):
            unsupported(f"the pre-tokenizer {kind} after {'ByteLevel' if byte_level else 'another'}")
        if kind == "Split":
            splits.append(_read_split(step))
        elif kind == "Digits":
            splits.append(Split(None, "Isolated" if field(step, "individual_digits", bool) else "Contiguous"))
        elif kind == "Metaspace":
            normalization = _read_metaspace(step, normalization)
            if field(step, "split", bool, True):
                splits += patterns.BEFORE_BLANKS
        else:
            byte_level = True
            if normalization.find(MarkSpaces):
                unsupported(f"the pre-tokenizer ByteLevel after spaces are written as {SPACE_MARK}")
            if field(step, "add_prefix_space", bool):
                if index:
                    unsupported("the pre-tokenizer ByteLevel with add_prefix_space after another")
                normalization = normalization._replace(late_steps=(PrefixSpace(),))
            if field(step, "use_regex", bool, True):
                splits.append(Split(patterns.GPT2_ORIGINAL))
    return Preparation(normalization, _simplest(splits, normalization.find(MarkSpaces) is not None), byte_level)


def read_decoding(tokenizer: dict[str, Any], preparation: Preparation) -> Decoding:
    """With no decoder, tokenizers joins the tokens' spellings with spaces; we give the text."""
    steps = steps_of(tokenizer, "decoder")
    if not steps:
        return Decoding(not preparation.byte_level and preparation.normalization.find(PrefixSpace) is not None)
    fallback = ["Replace", "ByteFallback"] if preparation.normalization.find(MarkSpaces) else ["ByteFallback"]
    expected = ["ByteLevel"] if preparation.byte_level else fallback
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
