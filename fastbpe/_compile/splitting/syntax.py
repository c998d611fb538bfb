"""What the two dialects of regex have in common. `rust_syntax` and `oniguruma_syntax` fill in the rest."""

from __future__ import annotations

import abc
import functools
import operator
import re
from typing import NoReturn

from fastbpe._compile.splitting import unicode
from fastbpe._compile.splitting.charsets import ANY, END, CharSet, union
from fastbpe._compile.splitting.tree import (
    Atomic,
    Backreference,
    Group,
    Look,
    Node,
    SearchStart,
    choice,
    sequence,
)

MAX_NESTING = 64
MAX_LENGTH = 10_000
MAX_SIZE = 20_000  # atoms, with the required rounds of each repetition written out
MAX_COUNT = 2**32 - 2
NEWLINE = CharSet.of("\n")
TEXT_START = Look(ANY, behind=True, negated=True)
TEXT_END = Look(ANY, negated=True)
LINE_END = Look(~NEWLINE, negated=True)
HEX_DIGITS = CharSet.of("0123456789abcdefABCDEF")
POSIX_NAMES = "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit"
_LINE_BREAK = Atomic(choice(sequence(CharSet.of("\r"), NEWLINE), CharSet.of("\n\v\f\r\x85\u2028\u2029")))
_ESCAPES: dict[str, Node] = {"A": TEXT_START, "z": TEXT_END, "G": SearchStart(), "N": ~NEWLINE, "R": _LINE_BREAK}
_CONTROLS = {"a": "\a", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SET_OPERATORS = {"&&": operator.and_, "--": operator.sub, "~~": operator.xor}
_compiled = functools.cache(re.compile)


class Parser(abc.ABC):
    """Raises ValueError for a pattern that it cannot read exactly. The result is `tree`."""

    remedy: str
    set_operators: str  # as a regex

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = self.size = self.highest_reference = 0
        self.flags: set[str] = set()
        self.group_names: list[str | None] = []
        self.open_groups: set[int] = set()
        if len(pattern) > MAX_LENGTH:
            self._refuse(f"a length over {MAX_LENGTH:,} characters")
        self.tree = self._alternatives(0, may_set_flags=True)
        if self.at < len(pattern):
            self._refuse("a ) that closes nothing")
        if self.highest_reference > len(self.group_names):
            self._refuse("a backreference that names no group")

    @abc.abstractmethod
    def _set_flags(self, flags: str) -> None: ...

    @abc.abstractmethod
    def _flags_without_group(self, flags: str, depth: int, may_set_flags: bool) -> list[Node]:
        """Applies a `(?i)`, and returns whatever it parsed after that."""

    @abc.abstractmethod
    def _repeated(self, atom: Node, size_before: int) -> Node:
        """Returns the atom with any repetition that follows it."""

    @abc.abstractmethod
    def _anchor(self, symbol: str) -> Node:
        """Returns the node for `^`, `$` or the `Z` of an escape."""

    @abc.abstractmethod
    def _word(self, in_class: bool) -> CharSet: ...

    @abc.abstractmethod
    def _posix(self, name: str) -> CharSet: ...

    @abc.abstractmethod
    def _property(self, name: str, in_class: bool) -> CharSet:
        """Raises KeyError for an unknown name."""

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"Cannot use the split pattern: {what} near position {self.at}, "
            f"{self.pattern[max(self.at - 10, 0) : self.at + 10]!r}. {self.remedy}"
        )

    def _peek(self, syntax: str) -> re.Match[str] | None:
        return _compiled(syntax).match(self.pattern, self.at)

    def _take(self, syntax: str) -> re.Match[str] | None:
        match = self._peek(syntax)
        if match:
            self.at = match.end()
        return match

    def _skip_comments(self) -> None:
        self._take(r"(?:\(\?#[^)\\]*\)|[ \t\r\n]|#[^\n]*)*" if "x" in self.flags else r"(?:\(\?#[^)\\]*\))*")

    def _leaf(self, characters: CharSet, negated: bool = False) -> CharSet:
        if "i" in self.flags:
            characters = unicode.in_any_case(characters)
        return ~characters if negated else characters

    def _alternatives(self, depth: int, may_set_flags: bool) -> Node:
        if depth > MAX_NESTING:
            self._refuse(f"nesting deeper than {MAX_NESTING}")
        options: list[list[Node]] = [[]]
        while True:
            self._skip_comments()
            if self._peek(r"\)|\Z"):
                return choice(*(sequence(*items) for items in options))
            if self._take(r"\|"):
                options.append([])
            elif match := self._take(r"\(\?([a-zA-Z-]+)\)"):
                options[-1] += self._flags_without_group(match[1], depth, may_set_flags)
            else:
                before = self.size
                self.size += 1
                options[-1].append(self._repeated(self._atom(depth), before))

    def _counts(self, size_before: int) -> tuple[int, int | None] | None:
        """Returns the least and the most rounds of a repetition, if one comes next."""
        self._skip_comments()
        match = self._take(r"([*+?])|\{([0-9]+)\}|\{([0-9]*),([0-9]*)\}")
        if not match:
            return None
        if match[1]:
            return {"*": (0, None), "+": (1, None), "?": (0, 1)}[match[1]]
        texts = (match[2], match[2]) if match[2] else (match[3] or "0", match[4])
        least, most = (int(text.lstrip("0")[:12] or 0) for text in texts)
        self.size = size_before + (self.size - size_before) * max(least, 1)
        if self.size > MAX_SIZE or most > MAX_COUNT:
            self._refuse(f"counted repetitions that come to over {MAX_SIZE:,} characters")
        if texts[1] and most < least:
            self._refuse("a repetition whose limits run backwards")
        return least, most if texts[1] else None

    def _atom(self, depth: int) -> Node:
        if self._take(r"\("):
            return self._group(depth)
        if self._take(r"\["):
            return self._class(depth + 1)
        if self._take(r"\."):
            return ANY if "s" in self.flags else ~NEWLINE
        if match := self._take(r"([$^])|\\(Z)"):
            return self._anchor(match[1] or match[2])
        if match := self._take(r"\\([AzGNR])"):
            return _ESCAPES[match[1]]
        if match := self._take(r"\\([bB<>])(?!\{[a-z])"):
            return self._word_boundary(match[1])
        if match := self._take(r"\\([1-9][0-9]{0,5})|\\k<(\w{1,99})>"):
            return self._backreference(match[1] or match[2])
        if self._take(r"[*+?]|\{[0-9, ]+\}"):
            self._refuse("a repetition with spaces in it, or of nothing, or of a repetition")
        return self._named_class(in_class=False) or self._leaf(CharSet.of(self._character()))

    def _group(self, depth: int) -> Node:
        outer_flags = self.flags
        number = 0
        kind = ""
        if scoped := self._take(r"\?([a-zA-Z-]*):"):
            self._set_flags(scoped[1])
        elif match := self._take(r"\?([=!>]|<[=!])"):
            kind = match[1]
        elif match := self._take(r"\?P?<(\w+)>|(?![?*])"):
            self.group_names.append(match[1])
            number = len(self.group_names)
        else:
            self._refuse("an unsupported kind of group")
        self.open_groups.add(number)
        body = self._alternatives(depth + 1, may_set_flags=bool(scoped))
        self.open_groups.discard(number)
        if not self._take(r"\)"):
            self._refuse("a ( that is never closed")
        self.flags = outer_flags
        if kind:
            return Atomic(body) if kind == ">" else Look(body, behind=kind[0] == "<", negated=kind[-1] == "!")
        return Group(body, number) if number else body

    def _word_boundary(self, letter: str) -> Node:
        word = self._word(in_class=False)
        start = sequence(Look(word, behind=True, negated=True), Look(word))
        end = sequence(Look(word, behind=True), Look(word, negated=True))
        either = choice(start, end)
        return {"<": start, ">": end, "b": either, "B": Look(either, negated=True)}[letter]

    def _backreference(self, name: str) -> Node:
        if "i" in self.flags or not (name.isdecimal() or name in self.group_names):
            self._refuse("a backreference that ignores case or names no group")
        number = int(name) if name.isdecimal() else self.group_names.index(name) + 1
        if not number or number in self.open_groups:
            self._refuse("a backreference inside its own group")
        self.highest_reference = max(self.highest_reference, number)
        return Backreference(number)

    def _named_class(self, in_class: bool) -> CharSet | None:
        if match := self._take(r"\\([dDsSwWhH])"):
            letter = match[1].lower()
            negated = match[1].isupper()
            if letter in "ds":
                characters = unicode.property_named("Nd" if letter == "d" else "White_Space")
            else:
                characters = self._word(in_class) if letter == "w" else HEX_DIGITS
        elif match := self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|([A-Za-z]))"):
            negated = (match[1] == "P") != bool(match[2])
            try:
                characters = self._property(match[3] or match[4] or "", in_class)
            except KeyError:
                self._refuse(f"the unsupported property {match[0]!r:.60}")
        else:
            return None
        return self._named_leaf(characters, negated, in_class)

    def _named_leaf(self, characters: CharSet, negated: bool, in_class: bool) -> CharSet:
        return self._leaf(characters, negated)

    def _character(self) -> str:
        if match := self._take(r"(?a)\\(?:[xuU]\{(\w{1,8})\}|x(\w{2})|u(\w{4})|U(\w{8}))"):
            digits = match[match.lastindex or 0]
            if digits.strip("0123456789abcdefABCDEF") or int(digits, 16) >= END:
                self._refuse("an escape that is not the hexadecimal number of a code point")
            return chr(int(digits, 16))
        if match := self._take(r"\\([aefnrtv])"):
            return _CONTROLS[match[1]]
        if match := self._take(r"\\([^0-9A-Za-z])|([^\\])"):
            return match[1] or match[2]
        self._refuse("an unsupported escape" if self.at < len(self.pattern) else "a [ that is never closed")

    def _class(self, depth: int) -> CharSet:
        if depth > MAX_NESTING:
            self._refuse(f"nesting deeper than {MAX_NESTING}")
        negated = self._take(r"\^")
        characters = self._class_opening() | self._union(depth)
        while match := self._take(self.set_operators):
            characters = _SET_OPERATORS[match[0]](characters, self._union(depth))
        self._take(r"\]")
        return ~characters if negated else characters

    def _class_opening(self) -> CharSet:
        """Returns the characters that stand for themselves only at the start of a class."""
        leading = self._take(r"\]|-*")
        return CharSet.of(leading[0] if leading else "")

    def _union(self, depth: int) -> CharSet:
        sets, ranges = [], []
        while not self._peek(rf"\]|{self.set_operators}"):
            if match := self._take(rf"\[:(\^?)({POSIX_NAMES}):\]"):
                sets.append(self._leaf(self._posix(match[2]), bool(match[1])))
            elif self._take(r"\["):
                sets.append(self._class(depth + 1))
            elif named := self._named_class(in_class=True):
                sets.append(named)
            else:
                first = self._character()
                last = self._character() if self._take(r"-(?![\]-])") else first
                if last < first:
                    self._refuse("a range that runs backwards")
                ranges.append(CharSet.between(ord(first), ord(last)))
        return union([*sets, self._leaf(union(ranges))])
