"""Reads a pattern as tiktoken does, in the dialect of Rust's fancy-regex."""

from __future__ import annotations

from dataclasses import replace

from fastbpe._compile.splitting import unicode
from fastbpe._compile.splitting.charsets import CharSet
from fastbpe._compile.splitting.syntax import LINE_END, NEWLINE, TEXT_END, TEXT_START, Parser
from fastbpe._compile.splitting.tree import (
    Atomic,
    Choice,
    Group,
    Look,
    Node,
    Repeat,
    Sequence,
    may_be_empty,
    referred_groups,
    sequence,
)

# Each pair of characters is a range.
_POSIX = {
    "alnum": "09AZaz", "alpha": "AZaz", "ascii": "\0\x7f", "blank": "\t\t  ", "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\r  ",
    "upper": "AZ", "word": "09AZ__az", "xdigit": "09AFaf",
}  # fmt: skip


_LINE_START = Look(~NEWLINE, behind=True, negated=True)


def _is_plain(node: Node, referred: set[int]) -> bool:
    """Tells whether fancy-regex could hand the node to the regex crate, which does not backtrack."""
    if isinstance(node, (Sequence, Choice)):
        return all(_is_plain(part, referred) for part in (node.items if isinstance(node, Sequence) else node.options))
    if isinstance(node, (Repeat, Group)):
        return not (isinstance(node, Group) and node.number in referred) and _is_plain(node.body, referred)
    return isinstance(node, CharSet) or any(node is anchor for anchor in (TEXT_START, TEXT_END, _LINE_START, LINE_END))


def _with_loop_rules(node: Node, referred: set[int], backtracks: bool = False, handed_over: bool = False) -> Node:
    """The two engines treat a round that matches no text differently, so this finds which one runs each loop.

    `backtracks` if something after the node may backtrack into it.
    """
    handed_over = handed_over or (not backtracks and _is_plain(node, referred))

    def visit(part: Node, backtracks: bool) -> Node:
        return _with_loop_rules(part, referred, backtracks, handed_over)

    if isinstance(node, Sequence):
        last = max((index for index, item in enumerate(node.items) if not _is_plain(item, referred)), default=-1)
        return Sequence(tuple(visit(item, backtracks or index <= last) for index, item in enumerate(node.items)))
    if isinstance(node, Choice):
        return Choice(tuple(visit(option, backtracks) for option in node.options))
    if isinstance(node, Repeat):
        ends = not handed_over or node.most is not None or not may_be_empty(node.body)
        return replace(node, body=visit(node.body, backtracks or (node.least, node.most) != (0, 1)), empty_ends=ends)
    if isinstance(node, (Atomic, Look, Group)):
        return replace(node, body=visit(node.body, backtracks and isinstance(node, Group)))
    return node


class RustParser(Parser):
    remedy = "Rewrite that part."
    set_operators = "&&|--|~~"

    def __init__(self, pattern: str) -> None:
        super().__init__(pattern)
        self.tree = _with_loop_rules(self.tree, referred_groups(self.tree))

    def _set_flags(self, flags: str) -> None:
        on, _, off = flags.partition("-")
        if not set(on) <= set("imsxUu") or not set(off) <= set("imsxU"):
            self._refuse(f"the unsupported flags {flags!r}")
        self.flags = (self.flags | set(on)) - set(off)

    def _flags_without_group(self, flags: str, depth: int, may_set_flags: bool) -> list[Node]:
        if not may_set_flags:
            self._refuse("flags set inside a group other than (?:...)")
        self._set_flags(flags)
        return []

    def _repeated(self, atom: Node, size_before: int) -> Node:
        counts = self._counts(size_before)
        if counts is None:
            return atom
        self._skip_comments()
        lazy = bool(self._take(r"\?")) != ("U" in self.flags)
        repeat = Repeat(atom, *counts, lazy)
        if not self._take(r"\+"):
            return repeat
        if lazy:
            self._refuse("a repetition that is both lazy and possessive")
        return Atomic(repeat)

    def _anchor(self, symbol: str) -> Node:
        if symbol == "Z":
            return Look(sequence(Repeat(NEWLINE, 0, None), TEXT_END))
        if "m" in self.flags:
            return _LINE_START if symbol == "^" else LINE_END
        return TEXT_START if symbol == "^" else TEXT_END

    def _word(self, in_class: bool) -> CharSet:
        return unicode.word_characters()

    def _posix(self, name: str) -> CharSet:
        return CharSet(tuple(ord(character) + index % 2 for index, character in enumerate(_POSIX[name])))

    def _property(self, name: str, in_class: bool) -> CharSet:
        return unicode.property_named(name)
