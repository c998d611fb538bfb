"""From a split pattern to what the engine splits by: native rules if it knows the pattern."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fastbpe import lazy
from fastbpe.splitting.patterns import NATIVE, SplitRules


def splitter_for(pattern: str) -> SplitRules | Callable[[str], Iterator[list[int]]]:
    if not isinstance(pattern, str):
        raise TypeError(f"pat_str must be str, not {type(pattern).__name__}.")
    if pattern in NATIVE:
        return NATIVE[pattern]
    with lazy.importing:
        from fastbpe.splitting.regex_splitter import RegexSplitter
    return RegexSplitter(pattern)
