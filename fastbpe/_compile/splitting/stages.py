"""One split of a chain, in the form that both matchers compile.

A stage puts a mark on each byte. It says whether a piece starts there, or a gap (text that is dropped), or neither.
"""

from __future__ import annotations

from dataclasses import dataclass

from fastbpe._compile.splitting import unicode
from fastbpe._compile.splitting.charsets import CharSet
from fastbpe._compile.splitting.oniguruma_syntax import OnigurumaParser
from fastbpe._compile.splitting.rust_syntax import RustParser
from fastbpe._compile.splitting.tree import Node, Repeat, choice, sequence
from fastbpe._spec.byte_level import BYTE_OF_CHARACTER
from fastbpe._spec.steps import SPACE_MARK, Split

MAX_CHAIN_LENGTH = 50_000  # characters in all the patterns of one chain
CONTINUE, PIECE, GAP = range(3)  # as in engine/split/splitter.pxi
# What came before a match or an unmatched run.
UNMATCHED, MATCHED, NOTHING = range(3)
FINDING = "Finding"  # a behavior for normalizers: each match is a gap, and each other character a piece
_BLANK = CharSet.of(" ")


@dataclass(frozen=True)
class Stage:
    source: str  # for messages
    tree: Node
    marks: tuple[tuple[int, int], ...]  # by what came before: the mark that starts an unmatched run, and a match
    counts_empty: bool  # an empty match divides the text around it, as in tokenizers
    by_byte: bool
    marks_spaces: bool

    def view(self, characters: CharSet) -> CharSet:
        """Returns the set in terms of the engine's text, where a byte or a space can stand for another character."""
        if self.by_byte:
            return CharSet.of_points(byte for shown, byte in BYTE_OF_CHARACTER.items() if characters.has(ord(shown)))
        if self.marks_spaces:
            return characters | _BLANK if characters.has(ord(SPACE_MARK)) else characters - _BLANK
        return characters


def _mark(behavior: str, invert: bool, before: int, matched: int) -> int:
    delimiter, after_delimiter = matched != invert, before != invert
    joins = {
        "Contiguous": delimiter == after_delimiter,
        "MergedWithPrevious": delimiter and not after_delimiter,
        "MergedWithNext": after_delimiter and not delimiter,
    }.get(behavior, False)
    if behavior == FINDING:
        return GAP if matched else PIECE
    if before != NOTHING and (joins or before == matched == UNMATCHED):
        return CONTINUE
    return GAP if behavior == "Removed" and delimiter else PIECE


def _marks(behavior: str, invert: bool) -> tuple[tuple[int, int], ...]:
    return tuple(
        (_mark(behavior, invert, before, UNMATCHED), _mark(behavior, invert, before, MATCHED))
        for before in (UNMATCHED, MATCHED, NOTHING)
    )


def _script_runs() -> Node:
    """A character with no script joins the run before it."""
    file = unicode.TOKENIZERS_SETS
    scripts = [unicode.lookup(file, name) for name in unicode.table(file) if name.startswith("script=")]
    neutral = unicode.lookup(file, "NoScript")
    return choice(*(sequence(script, Repeat(script | neutral, 0, None)) for script in scripts))


def _tree(split: Split) -> Node:
    if split.pattern is not None:
        return OnigurumaParser(split.pattern).tree
    if split.named == "UnicodeScripts":
        return _script_runs()
    return unicode.lookup(unicode.TOKENIZERS_SETS, split.named)


def stages_of(pattern: str | tuple[Split, ...], marks_spaces: bool) -> list[Stage]:
    if isinstance(pattern, str):
        # As in tiktoken, text that nothing matches is dropped.
        return [Stage(pattern, RustParser(pattern).tree, _marks("Removed", True), False, False, False)]
    if sum(len(split.pattern or "") for split in pattern) > MAX_CHAIN_LENGTH:
        raise ValueError(f"Cannot use the split patterns: together they have over {MAX_CHAIN_LENGTH:,} characters.")
    return [
        Stage(
            split.pattern or split.named,
            _tree(split),
            _marks(split.behavior, split.invert),
            True,
            split.by_byte,
            marks_spaces,
        )
        for split in pattern or (Split(r"[\s\S]+"),)
    ]
