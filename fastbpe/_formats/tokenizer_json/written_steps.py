"""From the steps and the pattern of a Spec to the normalizers and pre-tokenizers of tokenizer.json.

This reverses `preparation.py`. A ValueError gives the reason if the format cannot hold them.
"""

from __future__ import annotations

from collections.abc import Iterable

from fastbpe._compile.splitting import dialects
from fastbpe._formats.tokenizer_json.normalizers import Normalizer, grouped
from fastbpe._formats.tokenizer_json.pre_tokenizers import BertPreTokenizer, ByteLevel, Metaspace, PreTokenizer
from fastbpe._formats.tokenizer_json.preparation import MARKING, splits_of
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


def normalizers_of(normalization: Normalization) -> list[Normalizer]:
    if not normalization.prefixes_tokens:
        raise ValueError("the format cannot hold SentencePiece's rules for tied scores, user symbols and decoding")
    form = normalization.find(UnicodeForm)
    if form and form.python_unicode:
        raise ValueError("it normalizes by Python's version of Unicode, and tokenizers by version 9")
    spelled: dict[NormalizerStep, NormalizerStep] = {MarkSpaces(): MARKING}
    if MarkSpaces() in normalization.steps:
        spelled[PrefixSpace(doubles=True)] = PrefixSpace(doubles=True, space=SPACE_MARK)
    return grouped([spelled.get(step, step) for step in normalization.steps])


def _as_splits(pattern: Pattern) -> tuple[Split, ...]:
    if not isinstance(pattern, str):
        return pattern
    if pattern in patterns.NATIVE:
        if patterns.NATIVE[pattern].family == "gpt2":
            return (Split(patterns.GPT2_ORIGINAL),)
        return (Split(patterns.CL100K_PORTABLE if pattern == patterns.CL100K else pattern),)
    if not dialects.mean_the_same(pattern):
        raise ValueError("its split pattern would mean something else there, as ^, $, \\w and a + after braces do")
    # As in tiktoken, text that nothing matches is dropped.
    return (Split(pattern, "Removed", invert=True),)


class _PreTokenizers:
    """Takes the late steps and the splits in order. One Metaspace or ByteLevel stands for several of them."""

    def __init__(self, has_marks: bool) -> None:
        self.steps: list[PreTokenizer] = []
        self._has_marks = has_marks
        self._prefix_at: int | None = None  # where a prefix space waits for the ByteLevel that adds it

    def _last(self) -> PreTokenizer | None:
        return self.steps[-1] if self.steps else None

    def add_splits(self, splits: Iterable[Split]) -> None:
        for split in splits:
            last = self._last()
            if self._prefix_at is not None:
                self.steps.append(split)
            elif isinstance(last, Metaspace) and not last.split and [split] == splits_of(last._replace(split=True)):
                self.steps[-1] = last._replace(split=True)
            elif (last, split) == patterns.BERT:
                self.steps[-1] = BertPreTokenizer()
            else:
                self.steps.append(split)

    def add_byte_level(self) -> None:
        use_regex = self._last() == Split(patterns.GPT2_ORIGINAL) and self._prefix_at != len(self.steps)
        if use_regex:
            self.steps.pop()
        if self._prefix_at not in (None, len(self.steps)):
            raise ValueError("in that format, a prefix space would go before every piece of its pattern")
        self.steps.append(ByteLevel(self._prefix_at is not None, use_regex))
        self._prefix_at = None

    def _add_prefix(self, prefix: PrefixSpace) -> None:
        mark = SPACE_MARK if self._has_marks else prefix.space
        scheme = "first" if prefix.first_only else "always"
        if self._last() == Metaspace(mark, "never", split=False):
            self.steps[-1] = Metaspace(mark, scheme, split=False)
        elif self._has_marks:
            self.steps.append(Metaspace(mark, scheme, split=False))
        elif prefix == PrefixSpace() and self._prefix_at is None:
            self._prefix_at = len(self.steps)
        else:
            raise ValueError(f"that format has no step for {prefix!r:.100}")

    def add(self, step: NormalizerStep) -> None:
        if isinstance(step, Presplit):
            self.add_splits(step.splits)
        elif isinstance(step, PrefixSpace) and not step.doubles:
            self._add_prefix(step)
        elif step == MapCharacters("ByteLevel"):
            self.add_byte_level()
        elif isinstance(step, MarkSpaces):
            self._has_marks = True
            self.steps.append(Metaspace(step.mark, "never", split=False))
        elif isinstance(step, Replace) and step.old == " " and len(step.new) == 1:
            self.steps.append(Metaspace(step.new, "never", split=False))
        else:
            raise ValueError(f"that format has no pre-tokenizer for {step!r:.100}")

    def finish(self) -> list[PreTokenizer]:
        if self._prefix_at is not None:
            raise ValueError("in that format, only a byte-level model can have a plain prefix space")
        return self.steps


def pre_tokenizers_of(normalization: Normalization, pattern: Pattern, byte_level: bool) -> list[PreTokenizer]:
    written = _PreTokenizers(has_marks=MarkSpaces() in normalization.steps)
    for step in normalization.late_steps:
        written.add(step)
    splits = _as_splits(pattern)
    written.add_splits(split for split in splits if not split.by_byte)
    if byte_level:
        written.add_byte_level()
    written.add_splits(split._replace(by_byte=False) for split in splits if split.by_byte)
    return written.finish()
