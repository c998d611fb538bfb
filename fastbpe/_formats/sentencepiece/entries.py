"""The content of a SentencePiece model, which both `.model` and GGUF files hold.

sentencepiece calls an entry of its vocabulary a piece, and so do the messages about its files.
"""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Collection
from typing import NamedTuple

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
UNKNOWN_TEXT = " \u2047 "


class Entries(NamedTuple):
    data: bytes  # what they were read from, which keys the compiled tables
    texts: list[str]
    scores: bytes  # a float32 for each
    kinds: bytes
    is_unigram: bool
    byte_fallback: bool
    rules: bytes  # a precompiled_charsmap
    adds_space: bool
    collapses: bool
    space_last: bool = False
    escapes: bool = True
    unknown_text: str = UNKNOWN_TEXT
    bos: str = "<s>"
    eos: str = "</s>"

    def _are(self, kinds: Collection[int]) -> bytes:
        return self.kinds.translate(bytes(kind in kinds for kind in range(256)))

    def of_kind(self, *kinds: int) -> list[int]:
        return [match.start() for match in re.finditer(b"\1", self._are(kinds))]

    def texts_of(self, *kinds: int) -> list[str]:
        return list(itertools.compress(self.texts, self._are(kinds)))

    def characters(self, *kinds: int) -> list[str]:
        return [text for text in itertools.compress(self.texts, self._are(kinds)) if len(text) == 1]

    def priorities(self) -> list[int]:
        """Returns a number for each that is low for a high score. In the bits of a float, -0.0 is below 0.0."""
        return [bits if bits >> 31 else 0x7FFFFFFF - bits for bits in array("I", self.scores)]

    @property
    def is_plain_bpe(self) -> bool:
        return not self.is_unigram and self.byte_fallback and self.escapes
