"""Reading the pre-tokenizers of tokenizer.json.

Most only split, and become the chain of the pattern. Metaspace and ByteLevel also rewrite each piece, which makes
them normalizer steps. Any splits that come before such a step become a `Presplit`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from fastbpe._formats.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json import json_steps, normalizers
from fastbpe._formats.tokenizer_json.json_steps import character_of, escaped
from fastbpe._spec import (
    SPACE_MARK,
    MapCharacters,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Presplit,
    Replace,
    Split,
    patterns,
)

BEHAVIORS = ("Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext")
MAX_REWRITERS = 8  # each can multiply the length of the text
_WITHOUT_OPTIONS = {
    "WhitespaceSplit": list(patterns.WHITE_SPACE),
    # This one has Rust's meaning of \w.
    "Whitespace": [Split(r"[\w\x{200c}\x{200d}]+|[^\w\x{200c}\x{200d}\s]+", "Removed", invert=True)],
    "BertPreTokenizer": list(patterns.BERT),
    "UnicodeScripts": [Split(None, "Removed", invert=True, named="UnicodeScripts")],
}


class Preparation(NamedTuple):
    normalization: Normalization
    pattern: str | tuple[Split, ...]
    byte_level: bool


def _behavior(kind: str, behavior: str) -> str:
    return behavior if behavior in BEHAVIORS else unsupported(f"the {kind} behavior {behavior:.60}")


def _splits(kind: str, step: dict[str, Any]) -> list[Split]:
    if kind == "Split":
        behavior = _behavior(kind, field(step, "behavior", str))
        return [Split(json_steps.regex_of(step), behavior, field(step, "invert", bool, False))]
    if kind == "Digits":
        return [Split(None, "Isolated" if field(step, "individual_digits", bool) else "Contiguous")]
    if kind == "Punctuation":
        return [Split(None, _behavior(kind, field(step, "behavior", str, "Isolated")), named="Punctuation")]
    if kind == "CharDelimiterSplit":
        return [Split(escaped(character_of(step, "delimiter")), "Removed")]
    if kind == "FixedLength":
        if (length := field(step, "length", int, 5)) < 1:
            damaged(f"the length of FixedLength is {length}")
        return [Split(rf"[\s\S]{{1,{min(length, 2**31)}}}")]
    if kind == "Metaspace":
        return [Split(escaped(step["replacement"]), "MergedWithNext")] * bool(field(step, "split", bool, True))
    if kind == "ByteLevel":
        return [Split(patterns.GPT2_ORIGINAL)] * bool(field(step, "use_regex", bool, True))
    return _WITHOUT_OPTIONS.get(kind) or unsupported(f"the pre-tokenizer {kind:.60}")


def _metaspace_prefix(step: dict[str, Any], space: str) -> list[NormalizerStep]:
    scheme = field(step, "prepend_scheme", str, "always" if field(step, "add_prefix_space", bool, True) else "never")
    if scheme not in ("always", "first", "never"):
        unsupported(f"the prepend_scheme {scheme!r:.60} of Metaspace")
    if step.get("add_prefix_space") is False and scheme != "never":
        unsupported(f"Metaspace with the prepend_scheme {scheme!r} and add_prefix_space turned off")
    return [] if scheme == "never" else [PrefixSpace(first_only=scheme == "first", space=space)]


def _with_real_marks(normalization: Normalization) -> Normalization:
    """The same steps, but with the mark written into the text."""
    if MarkSpaces() not in normalization.steps:
        return normalization
    return Normalization(tuple(Replace(" ", SPACE_MARK) if one == MarkSpaces() else one for one in normalization.steps))


def _simplest(splits: list[Split], marks_spaces: bool) -> str | tuple[Split, ...]:
    """In the spelling by which native patterns are known."""
    if marks_spaces:
        # Gemma splits at spaces when there are none left.
        return tuple(split for split in splits if (split.pattern, split.invert) != (r"\x{20}", False))
    for chain in patterns.NATIVE_CHAINS:
        if list(map(_unescaped, splits)) == list(map(_unescaped, chain)):
            return chain
    if (
        len(splits) == 1
        and not splits[0].by_byte
        and splits[0][1:3] in (("Isolated", False), ("Isolated", True), ("Removed", True))
    ):
        known = (p for p in patterns.NATIVE if _unescaped(Split(p)).pattern == _unescaped(splits[0]).pattern)
        return next((pattern for pattern in known if pattern != patterns.CL100K), tuple(splits))
    return tuple(splits)


def _unescaped(split: Split) -> Split:
    """Some files hold real line ends where others hold escapes."""
    return split._replace(pattern=split.pattern and split.pattern.replace(r"\r\n", "\r\n"))


def read_preparation(tokenizer: dict[str, Any]) -> Preparation:
    normalization, steps = normalizers.read(tokenizer), json_steps.steps_of(tokenizer, "pre_tokenizer")
    rewriters = [index for index, (kind, _) in enumerate(steps) if kind in ("Metaspace", "ByteLevel")]
    if len(rewriters) > MAX_REWRITERS:
        unsupported(f"a pre-tokenizer with over {MAX_REWRITERS} Metaspace and ByteLevel steps")
    # The engine keeps real spaces, and lets them stand for the mark, unless some step would see the difference.
    keeps_spaces = all(steps[index][1].get("replacement") == SPACE_MARK for index in rewriters)
    normalization = normalization if keeps_spaces else _with_real_marks(normalization)
    late: list[NormalizerStep] = []
    splits: list[Split] = []
    byte_level = False

    def rewrite(*rewrites: NormalizerStep) -> None:
        if rewrites and splits:
            late.append(Presplit(tuple(splits)))
            splits.clear()
        late.extend(rewrites)

    for index, (kind, step) in enumerate(steps):
        if kind == "Metaspace" and keeps_spaces:
            rewrite(
                *[MarkSpaces()] * (MarkSpaces() not in (*normalization.steps, *late)), *_metaspace_prefix(step, " ")
            )
        elif kind == "Metaspace":
            mark = character_of(step, "replacement")
            rewrite(Replace(" ", mark), *_metaspace_prefix(step, mark))
        elif kind == "ByteLevel" and field(step, "add_prefix_space", bool):
            rewrite(PrefixSpace())
        splits += [split._replace(by_byte=byte_level) for split in _splits(kind, step)]
        if kind == "ByteLevel" and index == rewriters[-1]:
            byte_level = True  # the model works on bytes, so nothing has to be rewritten
        elif kind == "ByteLevel":
            rewrite(MapCharacters("ByteLevel"))
    normalization = normalization._replace(late_steps=tuple(late))
    return Preparation(normalization, _simplest(splits, normalization.find(MarkSpaces) is not None), byte_level)
