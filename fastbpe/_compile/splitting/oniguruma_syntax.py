"""Reads a pattern as `tokenizers` does, in the dialect of Oniguruma.

Where the two dialects differ, a construct either gets Oniguruma's meaning or is refused.
"""

from __future__ import annotations

import regex

from fastbpe._compile.splitting import charsets
from fastbpe._compile.splitting.charsets import CharSet
from fastbpe._compile.splitting.rust_syntax import Parser, Part

_NOT_NEWLINE = ~CharSet.of("\n")
_NOT_ASCII = ~CharSet.between(0, 0x7F)


class OnigurumaParser(Parser):
    remedy = "That is not supported in a tokenizer.json."

    def _alternatives(self, depth: int, may_set_flags: bool) -> list[Part]:
        if depth == 0:
            self._take(r"(?:\(\?i\))?")
            self.flags = {"i"} if self.at else set()
        return super()._alternatives(depth, may_set_flags=False)

    def _set_flags(self, flags: str) -> None:
        if flags not in ("", "i", "-i"):
            self._refuse(f"the unsupported flags {flags!r}")
        super()._set_flags(flags)

    def _leaf(self, characters: CharSet, negated: bool = False) -> CharSet:
        # Oniguruma also folds one character to several, such as the sharp s to "ss".
        if "i" in self.flags and (negated or (characters & _NOT_ASCII).edges):
            self._refuse("ignoring case outside ASCII")
        return super()._leaf(characters, negated)

    def _repetition(self) -> str:
        if self._take(r"(?=\{,\}|\{[0-9]+\}\?)"):
            self._refuse("a repetition that Oniguruma reads in its own way")
        if match := self._take(r"\{(?:1|([01]),([1-9][0-9]*)?)\}\+"):
            return "*" if match[1] == "0" else "+"
        if self._take(r"(?=\{[0-9,]+\}\+)"):
            self._refuse("a repetition of a repetition")
        return super()._repetition()

    def _atom(self, depth: int) -> list[Part]:
        if self._take(r"\^"):
            return [r"(?:\A|(?<!", _NOT_NEWLINE, r")(?!\Z))"]
        if self._take(r"\$"):
            return ["(?!", _NOT_NEWLINE, ")"]
        if self._take(r"(?=\\[bB<>1-9k]|\(\?P)"):
            self._refuse("a word boundary, a backreference or a group named as in Python")
        if "i" in self.flags and self._take(r"(?i)(?=s[st]|f[fil])"):
            self._refuse("ignoring case in letters that a ligature folds to")
        return super()._atom(depth)

    def _named_class(self) -> CharSet | None:
        if self._take(r"(?=\\[wW])") or self._take(r"(?=\\[pP][^{])"):
            self._refuse(r"\w, or a property without braces")
        name = regex.compile(r"\\[pP]\{\^?([^}]*)\}").match(self.pattern, self.at)
        if name and not charsets.is_category_or_script(name[1]):
            self._refuse(f"the unsupported property {name[0]}")
        return super()._named_class()

    def _character(self) -> str:
        if self._take(r"(?=\\x[89a-fA-F]|\\U|\\u\{)"):
            self._refuse("an escape that Oniguruma reads in its own way")
        return super()._character()

    def _class(self, depth: int) -> CharSet:
        if "i" in self.flags and self._take(r"(?=\^)"):
            self._refuse("ignoring case in a negated class")
        start, characters = self.at, super()._class(depth)
        if regex.search(r"--|~~|\[:", regex.sub(r"\\.", "x", self.pattern[start : self.at])):
            self._refuse("a POSIX class, -- or ~~ in a class")
        return characters
