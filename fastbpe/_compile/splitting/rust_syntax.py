"""Reads a pattern as tiktoken does, in the dialect of Rust's fancy-regex.

The result is a list of `regex` syntax and explicit sets of characters, so nothing is left whose
meaning differs between the two: `$`, `&&`, `\\s`, case folding, the Unicode version.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NoReturn

import regex

from fastbpe._compile.splitting import charsets
from fastbpe._compile.splitting.charsets import ANY, CharSet

Part = str | CharSet

MAX_NESTING = 64
MAX_LENGTH = 10_000
MAX_SIZE = 20_000  # atoms, with counted repetitions written out, as the `regex` package writes them
_NEWLINE = CharSet.of("\n")
_CONTROLS = {"a": "\a", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SET_OPERATORS = {"&&": operator.and_, "--": operator.sub, "~~": operator.xor}
# Each pair of characters is a range.
_POSIX = {
    "alnum": "09AZaz", "alpha": "AZaz", "ascii": "\0\x7f", "blank": "\t\t  ", "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\r  ",
    "upper": "AZ", "word": "09AZ__az", "xdigit": "09AFaf",
}  # fmt: skip


def _posix(name: str) -> CharSet:
    return CharSet(ord(character) + index % 2 for index, character in enumerate(_POSIX[name]))


class Parser:
    remedy = "Rewrite that part."

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0
        self.flags: set[str] = set()
        self.group_names: list[str | None] = []
        self.has_backreference = False
        self.size = 0
        if len(pattern) > MAX_LENGTH:
            self._refuse(f"a length over {MAX_LENGTH:,} characters")
        self.parts = self._alternatives(0, may_set_flags=True)
        if self.at < len(pattern):
            self._refuse("a ) that closes nothing")

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"Cannot use the split pattern: {what} near position {self.at}, "
            f"{self.pattern[max(self.at - 10, 0) : self.at + 10]!r}. {self.remedy}"
        )

    def _take(self, syntax: str) -> regex.Match[str] | None:
        match = regex.compile(syntax).match(self.pattern, self.at)
        if match:
            self.at = match.end()
        return match

    def _skip_comments(self) -> None:
        self._take(r"(?:\(\?#[^)\\]*\)|[ \t\r\n]|#[^\n]*)*" if "x" in self.flags else r"(?:\(\?#[^)\\]*\))*")

    def _leaf(self, characters: CharSet, negated: bool = False) -> CharSet:
        if "i" in self.flags:
            characters = charsets.in_any_case(characters)
        return ~characters if negated else characters

    def _alternatives(self, depth: int, may_set_flags: bool) -> list[Part]:
        if depth > MAX_NESTING:
            self._refuse(f"nesting deeper than {MAX_NESTING}")
        parts: list[Part] = []
        while True:
            self._skip_comments()
            if self._take(r"(?=\))|\Z"):
                return parts
            if self._take(r"\|"):
                parts.append("|")
            elif match := self._take(r"\(\?([a-zA-Z-]+)\)"):
                if not may_set_flags:
                    self._refuse("flags set inside a group other than (?:...)")
                self._set_flags(match[1])
            else:
                before = self.size
                parts += self._atom(depth)
                parts.append(repetition := self._repetition())
                self._add_size(before, repetition)

    def _add_size(self, before: int, repetition: str) -> None:
        copies = math.prod(max(int(count[:12]), 1) for count in regex.findall(r"\{0*([0-9]+)", repetition))
        self.size = before + (self.size - before + 1) * copies
        if self.size > MAX_SIZE:
            self._refuse(f"counted repetitions that come to over {MAX_SIZE:,} characters")

    def _set_flags(self, flags: str) -> None:
        on, _, off = flags.partition("-")
        if not set(on) <= set("imsxUu") or not set(off) <= set("imsxU"):
            self._refuse(f"the unsupported flags {flags!r}")
        self.flags = (self.flags | set(on)) - set(off)

    def _repetition(self) -> str:
        self._skip_comments()
        match = self._take(r"[*+?]|\{(?:[0-9]+(?:,[0-9]*)?|,[0-9]*)\}")
        if not match:
            return ""
        self._skip_comments()
        lazy = bool(self._take(r"\?")) != ("U" in self.flags)
        possessive = bool(self._take(r"\+"))
        if lazy and possessive:
            self._refuse("a repetition that is both lazy and possessive")
        return match[0] + "?" * lazy + "+" * possessive

    def _atom(self, depth: int) -> list[Part]:
        if self._take(r"\("):
            return self._group(depth)
        if self._take(r"\["):
            return [self._class(depth + 1)]
        if self._take(r"\."):
            return [ANY if "s" in self.flags else ~_NEWLINE]
        if self._take(r"\^"):
            return ["(?<!", ~_NEWLINE, ")"] if "m" in self.flags else [r"\A"]
        if self._take(r"\$"):
            return ["(?!", ~_NEWLINE, ")"] if "m" in self.flags else [r"\Z"]
        if match := self._take(r"\\([AzbB<>])(?!\{[a-z])"):
            return self._assertion(match[1])
        if match := self._take(r"\\([1-9][0-9]*)|\\k<(\w+)>"):
            return [self._backreference(match[1] or match[2])]
        if self._take(r"[*+?]|\{[0-9, ]+\}"):
            self._refuse("a repetition with spaces in it, or of nothing, or of a repetition")
        return [self._named_class() or self._leaf(CharSet.of(self._character()))]

    def _group(self, depth: int) -> list[Part]:
        outer_flags = self.flags
        if scoped := self._take(r"\?([a-zA-Z-]*):"):
            self._set_flags(scoped[1])
            opening = "(?:"
        elif match := self._take(r"\?(?:[=!>]|<[=!])"):
            opening = "(" + match[0]
        elif match := self._take(r"\?P?<(\w+)>|(?![?*])"):
            self.group_names.append(match[1])
            opening = "("
        else:
            self._refuse("an unsupported kind of group")
        parts = self._alternatives(depth + 1, may_set_flags=bool(scoped))
        if not self._take(r"\)"):
            self._refuse("a ( that is never closed")
        self.flags = outer_flags
        return [opening, *parts, ")"]

    def _assertion(self, letter: str) -> list[Part]:
        if letter in "Az":
            return [r"\A" if letter == "A" else r"\Z"]
        word = charsets.word_characters()
        start: list[Part] = ["(?<!", word, ")(?=", word, ")"]
        end: list[Part] = ["(?<=", word, ")(?!", word, ")"]
        choices = {"<": start, ">": end}.get(letter, [*start, "|", *end])
        return ["(?!" if letter == "B" else "(?:", *choices, ")"]

    def _backreference(self, name: str) -> str:
        if "i" in self.flags or not (name.isdecimal() or name in self.group_names):
            self._refuse("a backreference that ignores case or names no group")
        self.has_backreference = True
        number = int(name) if name.isdecimal() else self.group_names.index(name) + 1
        return rf"\g<{number + 1}>"  # group 1 is the whole piece

    def _named_class(self) -> CharSet | None:
        if match := self._take(r"\\([dDsSwWhH])"):
            makers: dict[str, Callable[[], CharSet]] = {
                "d": lambda: charsets.unicode_property("Nd"),
                "s": charsets.white_space,
                "w": charsets.word_characters,
                "h": lambda: _posix("xdigit"),
            }
            return self._leaf(makers[match[1].lower()](), match[1].isupper())
        if match := self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|([A-Za-z]))"):
            try:
                characters = charsets.unicode_property(match[3] or match[4] or "")
            except KeyError:
                self._refuse(f"the unsupported property {match[0]}")
            return self._leaf(characters, (match[1] == "P") != bool(match[2]))
        return None

    def _character(self) -> str:
        digit = "[0-9a-fA-F]"
        if match := self._take(rf"\\(?|[xuU]\{{({digit}{{1,8}})\}}|x({digit}{{2}})|u({digit}{{4}})|U({digit}{{8}}))"):
            if int(match[1], 16) >= charsets.END:
                self._refuse("a code point beyond Unicode")
            return chr(int(match[1], 16))
        if match := self._take(r"\\([aefnrtv])"):
            return _CONTROLS[match[1]]
        if match := self._take(r"\\([^0-9A-Za-z])|([^\\])"):
            return match[1] or match[2]
        self._refuse("an unsupported escape" if self.at < len(self.pattern) else "a [ that is never closed")

    def _class(self, depth: int) -> CharSet:
        if depth > MAX_NESTING:
            self._refuse(f"nesting deeper than {MAX_NESTING}")
        negated = self._take(r"\^")
        leading = self._take(r"\]|-*")
        characters = CharSet.of(leading[0] if leading else "") | self._union(depth)
        while match := self._take(r"&&|--|~~"):
            characters = _SET_OPERATORS[match[0]](characters, self._union(depth))
        self._take(r"\]")
        return ~characters if negated else characters

    def _union(self, depth: int) -> CharSet:
        characters = CharSet()
        while not self._take(r"(?=\]|&&|--|~~)"):
            if match := self._take(rf"\[:(\^?)({'|'.join(_POSIX)}):\]"):
                characters |= self._leaf(_posix(match[2]), bool(match[1]))
            elif self._take(r"\["):
                characters |= self._class(depth + 1)
            elif named := self._named_class():
                characters |= named
            else:
                first = self._character()
                last = self._character() if self._take(r"-(?![\]-])") else first
                if last < first:
                    self._refuse("a range that runs backwards")
                characters |= self._leaf(CharSet.between(ord(first), ord(last)))
        return characters
