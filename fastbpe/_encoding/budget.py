"""Fitting text into a number of tokens, at a cost that follows the budget and not the text."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._util.arguments import check_choice

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

# A window of text ends where the text can be divided with no effect on its tokens. If there is no
# such place within these many characters, it ends anyway, and the tokens in its margin are not used.
NEAR = 2048
FAR = 1 << 15  # digits and repeats are grouped from the start of their run, so it pays to look far back


class Budget:
    """Finds cuts in one text."""

    def __init__(self, engine: _core.Engine, text: str, max_tokens: int, allowed_special: Allowed) -> None:
        if not isinstance(text, str):
            raise TypeError(f"The text must be str, not {type(text).__name__}.")
        if operator.index(max_tokens) < 0:
            raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}.")
        self._engine = engine
        self._text = text
        self._allowed = allowed_special
        self._max_tokens = operator.index(max_tokens)
        self._characters_per_token = 5.0  # a guess, which each window corrects
        self._margin = 2 * engine.longest_token + 64

    def _fits(self, start: int, end: int, tokens: int) -> bool:
        return _core.count_tokens(self._engine, self._text[start:end], self._allowed, tokens) <= tokens

    def _spans(self, start: int, end: int, continues: bool = False) -> memoryview:
        """Returns each token's start and end, counted from `start`.

        If the text `continues`, it gains no prefix space.
        """
        _, block = _core.encode_with_spans(self._engine, self._text[start:end], self._allowed, continues)
        spans = memoryview(block).cast("q")
        self._characters_per_token = (end - start + 5) / (len(spans) // 2 + 1)
        return spans

    def _division(self, start: int, end: int) -> int | None:
        found = self._engine.next_division(self._text, start, end, self._allowed)
        return found if found < end else None

    def _wider(self, size: int, tokens: int) -> int:
        return max(size + size // 4, int(min(tokens, len(self._text)) * 1.1 * self._characters_per_token)) + 16

    def _first_tokens(self, start: int, tokens: int) -> memoryview:
        """Returns the spans of the text from `start`: all of them, or a window with more than `tokens`."""
        length = len(self._text)
        size = 0
        while True:
            size = self._wider(size, tokens)
            wanted = min(start + size, length)
            exact = self._division(wanted, wanted + NEAR) or (length if wanted + NEAR >= length else None)
            end = exact or min(wanted + self._margin, length)
            spans = self._spans(start, end)
            # Tokens that are far from the window's end by their number will do too: many can share a span.
            clear = len(spans) > 2 * tokens and (exact or spans[2 * tokens + 1] <= size)
            if end == length or clear or len(spans) > 2 * (tokens + 4 * self._margin):
                return spans

    def _last_tokens(self, first: int, end: int, tokens: int) -> tuple[int, memoryview]:
        """Where a window that ends at `end` starts, and its spans: all from `first`, or more than `tokens`."""
        size = 0
        while True:
            size = self._wider(size, tokens)
            wanted = end - size
            exact = None
            for reach in (64, NEAR, FAR):
                if exact is None:
                    exact = first if wanted - reach <= first else self._division(wanted - reach, wanted)
            start = max(first, wanted - self._margin) if exact is None else exact
            spans = self._spans(start, end, continues=start > first)
            enough = len(spans) > 2 * tokens and (exact is not None or start + spans[-2 * tokens - 2] >= wanted)
            if start == first or enough or len(spans) > 2 * (tokens + 4 * self._margin):
                return start, spans

    def _is_in_word(self, position: int) -> bool:
        neighbors = self._text[max(position - 1, 0) : position + 1]
        return len(neighbors) == 2 and not any(map(str.isspace, neighbors))

    def prefix_end(self, start: int, at_word: bool = False) -> int:
        """Returns the last boundary between tokens, and between characters, up to which the text fits."""
        tokens = self._max_tokens
        spans = self._first_tokens(start, tokens)
        if len(spans) <= 2 * tokens:
            return len(self._text)
        # A shorter text can split differently, so each cut is checked.
        for kept in range(tokens, 0, -1):
            end = start + spans[2 * kept - 1]
            if at_word and self._is_in_word(end):
                continue
            if spans[2 * kept - 1] <= spans[2 * kept] and self._fits(start, end, tokens):
                return end
        return start

    def suffix_start(self, first: int, end: int, tokens: int, at_word: bool = False) -> int:
        """Returns the first such boundary from which `text[first:end]` fits."""
        offset, spans = self._last_tokens(first, end, tokens)
        if len(spans) <= 2 * tokens:
            return first
        for kept in range(tokens, 0, -1):
            start = offset + spans[-2 * kept]
            if at_word and self._is_in_word(start):
                continue
            if spans[-2 * kept - 1] <= spans[-2 * kept] and self._fits(start, end, tokens):
                return start
        return end

    def truncate(self, keep: str) -> str:
        if keep == "start":
            return self._text[: self.prefix_end(0)]
        if keep == "end":
            return self._text[self.suffix_start(0, len(self._text), self._max_tokens) :]
        raise ValueError(f'keep must be "start" or "end", not {keep!r}.')

    def _chunk_end(self, start: int, at_word: bool) -> int:
        end = self.prefix_end(start, at_word)
        if at_word and end == start:  # the first word alone is too long
            end = self.prefix_end(start)
        if end > start:
            return end
        # Every boundary in reach is inside a character, yet some whole characters may fit.
        spans = self._first_tokens(start, self._max_tokens)
        reach = spans[2 * self._max_tokens - 1]
        while reach > 16 and not self._fits(start, start + reach, self._max_tokens):
            reach -= reach // 8
        for end in range(start + reach, start, -1):
            splits_pair = "\ud800" <= self._text[end - 1] < "\udc00" <= self._text[end : end + 1] < "\ue000"
            if not splits_pair and self._fits(start, end, self._max_tokens):
                return end
        raise ValueError(
            f"max_tokens is {self._max_tokens}, which is too small for the character {self._text[start]!r} at "
            f"position {start}. A character can take 4 tokens, and more if the model normalizes it."
        )

    def chunk_spans(self, overlap: int, boundary: str) -> Iterator[tuple[int, int]]:
        check_choice("boundary", boundary, ("token", "word"))
        if self._max_tokens == 0:
            raise ValueError("max_tokens is 0, which is too small for any character. A character can take up to 4.")
        if not 0 <= operator.index(overlap) < self._max_tokens:
            raise ValueError(
                f"overlap must be from 0 to max_tokens - 1, which is {self._max_tokens - 1}, not {overlap}."
            )
        return self._chunk_spans(operator.index(overlap), boundary == "word")

    def _chunk_spans(self, overlap: int, at_word: bool) -> Iterator[tuple[int, int]]:
        start = done = 0
        while done < len(self._text):
            end = self.prefix_end(start, at_word) if start < done else done
            if at_word and start < done and end <= done and self._is_in_word(done):
                end = self.prefix_end(start)  # in a word that is longer than a chunk, tokens have to do
            if end <= done:  # with no overlap, or one that leaves no room for the next character or word
                start = done
                end = self._chunk_end(done, at_word)
            yield start, end
            start = self.suffix_start(start, end, overlap, at_word and not self._is_in_word(end)) if overlap else end
            done = end
