"""From a split pattern to what the engine splits by: native rules if it knows the pattern."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fastbpe._spec import Split
from fastbpe._spec.patterns import BEFORE_BLANKS, NATIVE, NATIVE_CHAINS, SplitRules
from fastbpe._util import lazy


def splitter_for(
    pattern: str | tuple[Split, ...], by_character: bool, marks_spaces: bool
) -> SplitRules | Callable[[str], Iterator[list[int]]]:
    """With `marks_spaces`, the patterns are meant for text in which each space is U+2581."""
    if isinstance(pattern, str):
        if pattern in NATIVE:
            return NATIVE[pattern]
        with lazy.importing:
            from fastbpe._compile.splitting.regex_splitter import RegexSplitter
            from fastbpe._compile.splitting.rust_syntax import Parser
        return RegexSplitter(Parser(pattern))
    if by_character and (not pattern or (marks_spaces and pattern == BEFORE_BLANKS)):
        return SplitRules("words", before_blanks=bool(pattern))
    if pattern in NATIVE_CHAINS and not marks_spaces:
        return NATIVE_CHAINS[pattern]
    with lazy.importing:
        from fastbpe._compile.splitting.chain import ChainSplitter
    return ChainSplitter(pattern, marks_spaces)
