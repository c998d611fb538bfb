"""Reading text as people save it."""

from __future__ import annotations

import codecs

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}


def decode_text(data: bytes, source: str) -> str:
    """UTF-8, or what a byte-order mark says. The mark is dropped, and nothing else changes."""
    mark = next(mark for mark in _MARKS if data.startswith(mark))
    try:
        return str(memoryview(data)[len(mark) :], _MARKS[mark])
    except UnicodeDecodeError as error:
        line = data[len(mark) : len(mark) + error.start].decode(_MARKS[mark]).count("\n") + 1
        raise ValueError(
            f"{source}, line {line}: not valid {_MARKS[mark].upper()} ({error.reason} at byte "
            f"{len(mark) + error.start}). If it is text, save it as UTF-8."
        ) from None
