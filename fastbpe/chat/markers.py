"""Finding the markers in a template's output: added tokens, and anything else in brackets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from fastbpe._encoding.controls import BRACKETED


class Markers:
    def __init__(self, tokens: Iterable[str]) -> None:
        longest_first = sorted(tokens, key=len, reverse=True)
        self._markers = re.compile("|".join([*map(re.escape, longest_first), BRACKETED.pattern]))
        self._atoms = re.compile(rf"{self._markers.pattern}|\w+|.", re.DOTALL)

    def all_in(self, text: str) -> list[re.Match[str]]:
        return list(self._markers.finditer(text))

    def texts_in(self, text: str) -> list[str]:
        return self._markers.findall(text)

    def after(self, text: str, start: int) -> re.Match[str] | None:
        """Returns the marker that comes next, if only white space is before it."""
        nearby = text[start : start + 16]
        return self._markers.match(text, start + len(nearby) - len(nearby.lstrip()))

    def at_end(self, text: str, start: int, end: int) -> re.Match[str] | None:
        """Returns the marker at the end of `text[start:end]`, if only white space is after it."""
        markers = list(self._markers.finditer(text, max(start, end - 128), end))
        return markers[-1] if markers and not text[markers[-1].end() : end].strip() else None

    def first_atom(self, text: str) -> str:
        """Returns the marker, the word or the character that a text starts with."""
        return next(self._atoms.finditer(text))[0]

    def common_length(self, prompt: str, text: str, start: int = 0) -> int:
        """Returns how much of the prompt the text has at `start`. That never ends inside a marker or a word."""
        if text.startswith(prompt, start):
            return len(prompt)
        common = len(os.path.commonprefix([prompt, text[start : start + len(prompt)]]))  # noqa: RUF071
        return max((atom.end() for atom in self._atoms.finditer(prompt) if atom.end() <= common), default=0)
