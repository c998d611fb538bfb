"""Reads a pattern as `tokenizers` does, in the dialect of Oniguruma."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import replace

from fastbpe._compile.splitting import unicode
from fastbpe._compile.splitting.charsets import ANY, ASCII, CharSet
from fastbpe._compile.splitting.syntax import (
    HEX_DIGITS,
    LINE_END,
    MAX_NESTING,
    NEWLINE,
    POSIX_NAMES,
    TEXT_END,
    TEXT_START,
    Parser,
)
from fastbpe._compile.splitting.tree import (
    Atomic,
    Choice,
    Group,
    Look,
    Node,
    Repeat,
    Sequence,
    choice,
    may_be_empty,
    sequence,
)

_UNROLLED_SIZE = 10


@functools.cache
def _posix(name: str) -> CharSet:
    named = unicode.property_named
    if name == "alnum":
        return named("Alphabetic") | named("Nd")
    if name == "blank":
        return named("Zs") | CharSet.of("\t")
    if name == "graph":
        return ~(unicode.white_space() | named("Cc") | named("Cn"))
    if name == "print":
        return _posix("graph") | named("Zs")
    if name == "punct":
        return named("P") | named("S")
    if name == "word":
        return unicode.word_characters(joiners=False)
    return HEX_DIGITS if name == "xdigit" else named(name)


@functools.cache
def _word_outside_class() -> CharSet:
    # There, Oniguruma looks up Latin-1 in an older table.
    return _posix("word") | CharSet.of("²³¹¼½¾")


class OnigurumaParser(Parser):
    remedy = "That is not supported in a tokenizer.json."
    set_operators = "&&"

    def __init__(self, pattern: str) -> None:
        self._single: dict[int, tuple[str | None, Node]] = {}  # the anchors and literals, by their `id`
        super().__init__(pattern)

    def _set_flags(self, flags: str) -> None:
        if not set(flags) <= set("imx-") or flags.count("-") > 1:
            self._refuse(f"the unsupported flags {flags!r}")
        # Its flag m lets a dot match a newline.
        on, _, off = flags.replace("m", "s").partition("-")
        self.flags = (self.flags | set(on)) - set(off)

    def _flags_without_group(self, flags: str, depth: int, may_set_flags: bool) -> list[Node]:
        """They open a group that runs to the end of the one around it."""
        self._set_flags(flags)
        return [self._alternatives(depth + 1, may_set_flags)]

    def _repeated(self, atom: Node, size_before: int) -> Node:
        """A repetition can be repeated, and that is what a + after braces, or a ? after one number, means."""
        for _ in range(MAX_NESTING // 16):
            self._skip_comments()
            if self._peek(r"\{,\}"):
                self._refuse("a repetition with no limits")
            exact = self._peek(r"\{[0-9]+\}")
            braces = self._peek(r"\{")
            counts = self._counts(size_before)
            if counts is None:
                return atom
            lazy = not exact and bool(self._take(r"\?"))
            atom = Repeat(atom, *counts, lazy)
            if may_be_empty(atom.body) and not self._is_unrolled(atom, self._instructions(atom.body)):
                atom = replace(atom, counts_empty=False)
            if not lazy and not braces and self._take(r"\+"):
                atom = Atomic(atom)
        self._refuse("too many repetitions in a row")

    @staticmethod
    def _is_unrolled(repeat: Repeat, size: int) -> bool:
        """Oniguruma writes out the rounds of a small repetition. Only a loop checks for a round that is empty."""
        if repeat.most is None:
            return repeat.least <= 1 or size * repeat.least <= _UNROLLED_SIZE
        return repeat.most <= 1 or (not repeat.lazy and (size + 1) * repeat.most <= _UNROLLED_SIZE)

    def _instructions(self, node: Node) -> int:
        """Returns how many instructions Oniguruma compiles the node to."""
        if isinstance(node, Sequence):
            runs = itertools.groupby(node.items, lambda item: self._single.get(id(item), ("",))[0] == "literal")
            return sum(1 if literal else sum(map(self._instructions, items)) for literal, items in runs)
        if id(node) in self._single or not isinstance(node, (Choice, Repeat, Group, Atomic, Look)):
            return 1
        if isinstance(node, Choice):
            return sum(map(self._instructions, node.options)) + 2 * (len(node.options) - 1)
        size = self._instructions(node.body)
        if not isinstance(node, Repeat):
            return size + (
                5 if isinstance(node, Look) and node.negated else 2 + (isinstance(node, Look) and node.behind)
            )
        loop = size + 2 + 2 * may_be_empty(node.body)
        if not self._is_unrolled(node, size):
            return loop
        return size * node.least + (loop if node.most is None else (size + 1 + node.lazy) * (node.most - node.least))

    def _anchor(self, symbol: str) -> Node:
        if symbol == "Z":
            return Look(sequence(Repeat(NEWLINE, 0, 1), TEXT_END))
        return choice(TEXT_START, sequence(Look(NEWLINE, behind=True), Look(ANY))) if symbol == "^" else LINE_END

    def _word(self, in_class: bool) -> CharSet:
        return _posix("word") if in_class else _word_outside_class()

    def _posix(self, name: str) -> CharSet:
        return _posix(name)

    def _property(self, name: str, in_class: bool) -> CharSet:
        name = unicode.loose(name)
        if name == "word":
            return self._word(in_class)
        if name != "punct" and name in POSIX_NAMES.split("|"):
            return _posix(name)
        if not name.isalnum():
            raise KeyError(name)
        return unicode.property_named(name)

    def _leaf(self, characters: CharSet, negated: bool = False) -> CharSet:
        # Oniguruma also folds one character to several, such as the sharp s to "ss".
        if "i" in self.flags and (negated or (characters - ASCII).edges):
            self._refuse("ignoring case outside ASCII")
        return super()._leaf(characters, negated)

    def _named_leaf(self, characters: CharSet, negated: bool, in_class: bool) -> CharSet:
        if in_class:
            return self._leaf(characters, negated)
        return ~characters if negated else characters

    def _atom(self, depth: int) -> Node:
        if match := self._take(r"\\([<>])"):
            return CharSet.of(match[1])
        if self._peek(r"\\[1-9][0-9]|\(\?P"):
            self._refuse("an octal escape, or a group named as in Python")
        if "i" in self.flags and self._peek(r"(?i)s[st]|f[fil]"):
            self._refuse("ignoring case in letters that a ligature folds to")
        kind = self._peek(r"(?P<anchor>[$^]|\\[AZzbB])|(?P<literal>[^\\(\[.]|\\[^A-Za-z0-9]|\\[nrtx])")
        atom = super()._atom(depth)
        if kind:
            self._single[id(atom)] = kind.lastgroup, atom
        return atom

    def _backreference(self, name: str) -> Node:
        if self.group_names.count(name) > 1:
            self._refuse("a backreference to a name that several groups have")
        return super()._backreference(name)

    def _named_class(self, in_class: bool) -> CharSet | None:
        if self._peek(r"\\[pP][^{]"):
            self._refuse("a property without braces")
        return super()._named_class(in_class)

    def _character(self) -> str:
        if self._peek(r"\\x[89a-fA-F]|\\U|\\u\{"):
            self._refuse("an escape that stands for a byte, or that Oniguruma does not have")
        return super()._character()

    def _class(self, depth: int) -> CharSet:
        start = self.at
        characters = super()._class(depth)
        source = re.sub(rf"\\.|\[:\^?({POSIX_NAMES}):\]", "x", self.pattern[start : self.at])
        if "--" in source or "[:" in source:
            self._refuse("-- or an unknown POSIX name in a class")
        if "i" in self.flags and re.search(r"^\^|&&", source):
            self._refuse("ignoring case in a negated class or an intersection")
        return characters
