"""The limit on how much longer a normalizer can make a text.

Lengths are counted in characters after NFKD if any step is a normal form. Those steps then add nothing however often
they run, and the other steps are charged for what a later normal form could make of their output.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence

from fastbpe._formats.common.fields import unsupported
from fastbpe._spec.steps import (
    MapCharacters,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    Replace,
    ReplacePattern,
    SentencePieceRules,
    UnicodeForm,
)

MAX_GROWTH = 1024


def _longest_replacement(rules: bytes, decomposes: bool) -> int:
    """Compiled rules are the size of a trie, the trie, and then the replacements with a NUL after each."""
    pool = rules[4 + int.from_bytes(rules[:4], "little") :].decode(errors="replace")
    if decomposes:
        pool = unicodedata.normalize("NFKD", pool)
    return max(map(len, pool.split("\0")))


def _growth(step: NormalizerStep, decomposes: bool) -> int:
    def length(text: str) -> int:
        return len(unicodedata.normalize("NFKD", text) if decomposes else text)

    if isinstance(step, (Replace, ReplacePattern)):
        return length(step.new)
    if isinstance(step, PrefixSpace):
        return length(step.space) + 1
    if isinstance(step, (Precompiled, SentencePieceRules)):
        return _longest_replacement(step.rules, decomposes)
    if isinstance(step, MapCharacters) and step.name == "ByteLevel":
        return 6 if decomposes else 3  # some of its characters, such as one quarter, decompose
    return 3 if isinstance(step, MapCharacters) and step.name == "BertChinese" else 1


def check(steps: Sequence[NormalizerStep]) -> None:
    decomposes = any(isinstance(step, UnicodeForm) for step in steps)
    if math.prod(max(_growth(step, decomposes), 1) for step in steps) > MAX_GROWTH:
        unsupported(f"a normalizer that can make a text over {MAX_GROWTH:,} times as long")
