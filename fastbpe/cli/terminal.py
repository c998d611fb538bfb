"""Showing users' text without letting it command the terminal."""

from __future__ import annotations

import re

# Control characters, those that reorder a line, the stand-ins for undecodable bytes, and two that XML forbids.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str, *, keep_layout: bool = False) -> str:
    kept = "\n\t" if keep_layout else ""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in kept else ascii(match[0])[1:-1], text)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
