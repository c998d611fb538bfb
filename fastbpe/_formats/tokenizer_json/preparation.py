"""From the normalizers and pre-tokenizers of tokenizer.json to the steps and the pattern of a Spec.

Most pre-tokenizers only split, and become the chain of the pattern. Metaspace and ByteLevel also rewrite each piece,
which makes them late normalizer steps. Any splits that come before such a step become a `Presplit`.
`written_steps.py` goes the other way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fastbpe._formats.common import growth
from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.tokenizer_json.json_steps import MAX_STEPS, escaped
from fastbpe._formats.tokenizer_json.normalizers import Normalizer, expanded
from fastbpe._formats.tokenizer_json.pre_tokenizers import BertPreTokenizer, ByteLevel, Metaspace, PreTokenizer
from fastbpe._spec import Pattern, patterns
from fastbpe._spec.steps import (
    SPACE_MARK,
    MapCharacters,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Presplit,
    Replace,
    Split,
    UnicodeForm,
)

MAX_REWRITERS = 8  # each can multiply the length of the text
MARKING = Replace(" ", SPACE_MARK)
# A built-in pattern matches all of a text, so with any of these it gives the same pieces.
_KEEPS_MATCHES = (("Isolated", False), ("Isolated", True), ("Removed", True))


class Preparation(NamedTuple):
    normalization: Normalization
    pattern: Pattern
    byte_level: bool


def _usual_form(steps: list[NormalizerStep]) -> list[NormalizerStep] | None:
    """Composing, a prefix space and marks for spaces come out in one order, since fingerprints depend on it."""
    form: UnicodeForm | None = None
    prepended = ""
    marks_spaces = False
    for step in steps:
        if isinstance(step, UnicodeForm) and step.form in ("NFC", "NFKC") and not (prepended or marks_spaces):
            form = form if form == UnicodeForm("NFKC") else step
        elif isinstance(step, PrefixSpace) and not prepended and step.space in (" ", SPACE_MARK):
            prepended = step.space
        elif step == MARKING:
            marks_spaces = True
            prepended = SPACE_MARK if prepended else ""
        else:
            return None
    if prepended and (prepended == SPACE_MARK) != marks_spaces:
        return None
    usual = (form, PrefixSpace(doubles=True) if prepended else None, MarkSpaces() if marks_spaces else None)
    return [step for step in usual if step is not None]


def _early_steps(normalizers: Sequence[Normalizer], keeps_spaces: bool) -> tuple[NormalizerStep, ...]:
    steps = [step for normalizer in normalizers for step in expanded(normalizer)]
    if len(steps) > MAX_STEPS:
        unsupported(f"a normalizer of over {MAX_STEPS} steps")
    growth.check(steps)
    usual = _usual_form(steps)
    if usual is not None:
        steps = usual
    return tuple(MARKING if step == MarkSpaces() and not keeps_spaces else step for step in steps)


def splits_of(step: PreTokenizer) -> Sequence[Split]:
    if isinstance(step, Metaspace):
        return [Split(escaped(step.replacement), "MergedWithNext")] if step.split else []
    if isinstance(step, ByteLevel):
        return [Split(patterns.GPT2_ORIGINAL)] if step.use_regex else []
    return step.splits if isinstance(step, BertPreTokenizer) else [step]


def _rewrites(step: PreTokenizer, keeps_spaces: bool, has_marks: bool) -> list[NormalizerStep]:
    """Returns what a step does to each piece before it splits that."""
    if isinstance(step, ByteLevel):
        return [PrefixSpace()] if step.add_prefix_space else []
    if not isinstance(step, Metaspace):
        return []
    rewrites: list[NormalizerStep] = []
    if not keeps_spaces:
        rewrites.append(Replace(" ", step.replacement))
    elif not has_marks:
        rewrites.append(MarkSpaces())
    if step.prepend_scheme != "never":
        space = " " if keeps_spaces else step.replacement
        rewrites.append(PrefixSpace(first_only=step.prepend_scheme == "first", space=space))
    return rewrites


def _unescaped(split: Split) -> Split:
    """Some files hold real line ends where others hold escapes."""
    return split._replace(pattern=split.pattern and split.pattern.replace(r"\r\n", "\r\n"))


def _simplest(splits: list[Split], marks_spaces: bool) -> Pattern:
    """Returns the pattern in the spelling by which built-in patterns are known."""
    if marks_spaces:
        # Gemma splits at spaces when there are none left.
        return tuple(split for split in splits if (split.pattern, split.invert) != (r"\x{20}", False))
    for chain in patterns.NATIVE_CHAINS:
        if list(map(_unescaped, splits)) == list(map(_unescaped, chain)):
            return chain
    if len(splits) == 1 and not splits[0].by_byte and (splits[0].behavior, splits[0].invert) in _KEEPS_MATCHES:
        for pattern in patterns.NATIVE:
            if pattern != patterns.CL100K and _unescaped(Split(pattern)).pattern == _unescaped(splits[0]).pattern:
                return pattern
    return tuple(splits)


def prepare(normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer]) -> Preparation:
    rewriters = {index: step for index, step in enumerate(pre_tokenizers) if isinstance(step, (Metaspace, ByteLevel))}
    if len(rewriters) > MAX_REWRITERS:
        unsupported(f"a pre-tokenizer with over {MAX_REWRITERS} Metaspace and ByteLevel steps")
    # The engine keeps real spaces, and lets them stand for the mark, unless some step would see the difference.
    keeps_spaces = all(isinstance(step, Metaspace) and step.replacement == SPACE_MARK for step in rewriters.values())
    early = _early_steps(normalizers, keeps_spaces)
    late: list[NormalizerStep] = []
    splits: list[Split] = []
    byte_level = False

    def rewrite(rewrites: list[NormalizerStep]) -> None:
        if rewrites and splits:
            late.append(Presplit(tuple(splits)))
            splits.clear()
        late.extend(rewrites)

    for index, step in enumerate(pre_tokenizers):
        rewrite(_rewrites(step, keeps_spaces, MarkSpaces() in (*early, *late)))
        splits += [split._replace(by_byte=byte_level) for split in splits_of(step)]
        if isinstance(step, ByteLevel) and index == max(rewriters):
            byte_level = True  # the model works on bytes, so nothing has to be rewritten
        elif isinstance(step, ByteLevel):
            rewrite([MapCharacters("ByteLevel")])
    normalization = Normalization(early, tuple(late))
    return Preparation(normalization, _simplest(splits, normalization.find(MarkSpaces) is not None), byte_level)
