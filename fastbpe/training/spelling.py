"""How a model writes its tokens.

A token's *form* is what the model stores for it: its bytes in plain BPE, and otherwise its string form as UTF-8.
engine/train/pieces.pxi explains *units*.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from fastbpe._spec import Spec, byte_level
from fastbpe._spec.models import Bpe
from fastbpe._spec.steps import SPACE_MARK, MarkSpaces

_LAST, _INNER = 1, 2  # as in pieces.pxi
FLAG_BITS = 2


class Spelling(NamedTuple):
    is_plain: bool
    by_byte: bool
    has_fallback: bool  # a character that has no token becomes its bytes
    marks_spaces: bool
    prefix: bytes = b""
    suffix: bytes = b""

    @classmethod
    def of(cls, spec: Spec) -> Spelling:
        model = spec.model
        marks_spaces = spec.normalization.find(MarkSpaces) is not None
        if isinstance(model, Bpe):
            merge_list = model.tokens.packed().merge_list
            by_character = merge_list is not None and merge_list.by_character
            return cls(True, not by_character, by_character, marks_spaces)
        prefix, suffix = (getattr(model, name, "").encode() for name in ("prefix", "suffix"))
        return cls(False, model.by_byte, getattr(model, "byte_fallback", False), marks_spaces, prefix, suffix)

    @property
    def unit_rules(self) -> tuple[bool, bool, bool]:
        return self.by_byte, bool(self.prefix), bool(self.suffix)

    def form_of(self, text: bytes) -> bytes:
        """`text` is as the engine's pieces have it."""
        if self.is_plain:
            return text
        if self.by_byte:
            return byte_level.to_text(text).encode()
        return text.replace(b" ", SPACE_MARK.encode()) if self.marks_spaces else text

    def text_of_unit(self, unit: int) -> bytes:
        return bytes([unit >> FLAG_BITS]) if self.by_byte else chr(unit >> FLAG_BITS).encode()

    def form_of_unit(self, unit: int) -> bytes:
        prefix = self.prefix if unit & _INNER else b""
        suffix = self.suffix if unit & _LAST else b""
        return prefix + self.form_of(self.text_of_unit(unit)) + suffix

    def joined(self, left: bytes, right: bytes) -> bytes:
        return left + right[len(self.prefix) :]

    def size_of(self, form: bytes) -> int:
        """Returns the bytes of text that a token stands for."""
        if self.is_plain:
            return len(form)
        text = form.removeprefix(self.prefix).removesuffix(self.suffix).decode()
        if self.by_byte:
            return len(text)
        return len((text.replace(SPACE_MARK, " ") if self.marks_spaces else text).encode())

    def required_units(self) -> list[int]:
        """Returns those that are tokens whatever the text."""
        if not self.by_byte:
            return [ord(" ") << FLAG_BITS] if self.marks_spaces else []
        flags = {inner | last for inner in (0, _INNER * bool(self.prefix)) for last in (0, _LAST * bool(self.suffix))}
        return [byte << FLAG_BITS | flag for flag in sorted(flags) for byte in range(256)]

    def forms_of_added(self, texts: Iterable[str]) -> set[bytes]:
        """Returns the forms that no learned token may have, since a file could not tell it from another token."""
        forms = set()
        for text in (*texts, *(byte_level.FALLBACK_BYTES if self.has_fallback else ())):
            forms.add(text.encode())
            if self.is_plain and self.marks_spaces:
                forms.add(text.replace(SPACE_MARK, " ").encode())
            if self.is_plain and self.by_byte:
                with contextlib.suppress(KeyError):
                    forms.add(byte_level.to_bytes(text))
        return forms
