"""A token's bytes as text in which everything can be seen, and nothing acts on what is around it."""

from __future__ import annotations

import functools
import re
import unicodedata

_NAMED = {" ": "␣", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}
_BASE = "◌"  # carries a mark that starts a token
# Our own two signs, and letters and marks that draw nothing.
_ESCAPED = re.compile(
    f"[␣{_BASE}\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def _character(character: str) -> str:
    point = ord(character)
    if character in _NAMED:
        return _NAMED[character]
    if character.isprintable() and not _ESCAPED.match(character):
        return character
    if point < 0x80 or 0xDC80 <= point <= 0xDCFF:
        return f"\\x{point & 0xFF:02x}"
    return f"\\u{point:04x}" if point < 0x10000 else f"\\U{point:08x}"


@functools.lru_cache(4096)
def label(token: bytes) -> str:
    """A byte that is part of a character shows as \\xNN."""
    text = "".join(map(_character, token.decode(errors="surrogateescape")))
    return _BASE + text if text and unicodedata.category(text[0]).startswith("M") else text


def columns(text: str) -> int:
    """Returns a label's width in a terminal."""
    shown = (character for character in text if unicodedata.category(character) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in shown)
