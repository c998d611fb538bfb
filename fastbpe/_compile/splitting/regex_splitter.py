"""Splitting by any pattern, through the `regex` package."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

import regex

from fastbpe._compile.splitting.charsets import END, CharSet, as_class
from fastbpe._compile.splitting.rust_syntax import Parser

# A pattern that backtracks without end is stopped after this much CPU time, plus a time for each character.
TIME_LIMIT = 10.0
TIME_LIMIT_PER_CHARACTER = 2e-5
RUN_PIECES = 256
MAX_EDGES = 500_000  # of the ranges in all classes; compiling takes about a second for so many


def _alphabet(sets: list[CharSet]) -> tuple[str, list[CharSet]]:
    """Gives one letter to all characters that no set tells apart.

    Returns a table for `str.translate`, and the sets in those letters. Spelled out in full, a set
    such as the letters has hundreds of ranges, which the `regex` package would try one by one.
    """
    changes: dict[int, int] = dict.fromkeys((0, END), 0)
    for index, characters in enumerate(sets):
        for edge in characters.edges:
            changes[edge] = changes.get(edge, 0) | 1 << index
    letters: dict[int, str] = {}
    table, membership = [], 0
    for start, end in itertools.pairwise(sorted(changes)):
        membership ^= changes[start]
        table.append(letters.setdefault(membership, chr(len(letters))) * (end - start))
    return "".join(table), [
        CharSet.of(letter for members, letter in letters.items() if members >> index & 1) for index in range(len(sets))
    ]


class RegexSplitter:
    def __init__(self, parsed: Parser) -> None:
        sets = {part.edges: part for part in parsed.parts if isinstance(part, CharSet)}
        self._table = None
        # A backreference compares the characters themselves.
        if not parsed.has_backreference:
            self._table, small_sets = _alphabet(list(sets.values()))
            sets = dict(zip(sets, small_sets, strict=True))
        if parsed.size * max((len(part.edges) for part in sets.values()), default=0) > MAX_EDGES:
            raise ValueError("Cannot use the split pattern: it has too many large classes. Simplify it.")
        source = "".join(part if isinstance(part, str) else as_class(sets[part.edges]) for part in parsed.parts)
        # One call takes a run of pieces, since each call reads the clock. But a backreference
        # would see the groups of the piece before.
        most = 1 if parsed.has_backreference else RUN_PIECES
        try:
            self._regex = regex.compile(f"((?>{source})){{1,{most}}}", regex.V0)
        except (regex.error, OverflowError) as error:
            raise ValueError(f"Cannot use the split pattern {parsed.pattern!r}: {error.args[0]}.") from None

    def _search(self, text: str, at: int, deadline: float) -> regex.Match[str] | None:
        timeout = max(deadline - time.thread_time(), 1e-3)
        while True:
            try:
                return self._regex.search(text, at, timeout=timeout)
            except TimeoutError:
                # The `regex` package counts the CPU time of all threads, and the others may have used it up.
                if time.thread_time() > deadline:
                    raise
                timeout *= 2

    def __call__(self, text: str) -> Iterator[list[int]]:
        """Yields runs of adjacent pieces, each as its start and then every end.

        As in tiktoken, text that nothing matches is left out.
        """
        if self._table is not None:
            text = text.translate(self._table)
        limit = TIME_LIMIT + TIME_LIMIT_PER_CHARACTER * len(text)
        deadline = time.thread_time() + limit
        at = 0
        try:
            while at < len(text):
                match = self._search(text, at, deadline)
                if match is None:
                    return
                bounds = [match.start(), *match.ends(1)]
                at = bounds[-1]
                # After an empty match Rust moves on a character, where Python would try another branch.
                while len(bounds) > 1 and bounds[-1] == bounds[-2]:
                    at = bounds.pop() + 1
                yield bounds
                if time.thread_time() > deadline:
                    raise TimeoutError
        except TimeoutError:
            raise ValueError(
                f"The split pattern ran for {limit:.0f} seconds on {len(text):,} characters and was stopped. "
                "Remove nested repetitions such as (a+)+ from it, or make them possessive."
            ) from None
