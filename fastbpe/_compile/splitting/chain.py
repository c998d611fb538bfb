"""Splitting by any chain of tokenizer.json's splits, through the `regex` package."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from fastbpe._compile.splitting import charsets
from fastbpe._compile.splitting.oniguruma_syntax import OnigurumaParser
from fastbpe._compile.splitting.regex_splitter import RegexSplitter
from fastbpe._spec import SPACE_MARK, Split

Span = tuple[int, int]


def _digit_pattern() -> str:
    return "[" + "".join(rf"\x{{{start:x}}}-\x{{{end - 1:x}}}" for start, end in charsets.numerals().ranges()) + "]"


class _Step:
    def __init__(self, split: Split) -> None:
        self._split = split
        self._find = RegexSplitter(OnigurumaParser(_digit_pattern() if split.pattern is None else split.pattern))

    def _stretches(self, text: str) -> Iterator[tuple[int, bool]]:
        """The end of each match and of each stretch between matches, and whether it is a match."""
        at, any_match = 0, False
        for start, *ends in self._find(text):
            if start > at:
                yield start, False
            # An empty match counts, unless it touches the match before it.
            if not ends and (start > at or not any_match):
                yield start, True
            yield from ((end, True) for end in ends)
            at, any_match = max([start, *ends]), True
        if at < len(text):
            yield len(text), False

    def pieces(self, text: str) -> list[Span]:
        behavior = self._split.behavior
        pieces: list[Span] = []
        start, last = 0, False
        for end, matched in self._stretches(text):
            delimiter = matched != self._split.invert
            if pieces and (
                (behavior == "Contiguous" and delimiter == last)
                or (behavior == "MergedWithPrevious" and delimiter and not last)
                or (behavior == "MergedWithNext" and last and not delimiter)
            ):
                pieces[-1] = pieces[-1][0], end
            elif not (behavior == "Removed" and delimiter):
                pieces.append((start, end))
            start, last = end, delimiter
        return [(start, end) for start, end in pieces if start < end]


class ChainSplitter:
    def __init__(self, splits: tuple[Split, ...], marks_spaces: bool) -> None:
        self._steps = [_Step(split) for split in splits]
        self._marks_spaces = marks_spaces

    def __call__(self, text: str) -> Iterator[list[int]]:
        """Yields runs of adjacent pieces, as RegexSplitter does."""
        if self._marks_spaces:
            text = text.replace(" ", SPACE_MARK)
        pieces = [(0, len(text))] if text else []
        for step in self._steps:
            pieces = [(at + start, at + end) for at, stop in pieces for start, end in step.pieces(text[at:stop])]
        gaps = [index for index in range(1, len(pieces)) if pieces[index - 1][1] != pieces[index][0]]
        for first, last in itertools.pairwise([0, *gaps, len(pieces)] if pieces else []):
            yield [pieces[first][0], *(end for _, end in pieces[first:last])]
