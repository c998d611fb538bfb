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


def byte_order_mark(start: bytes) -> tuple[bytes, str]:
    """Returns the mark, which may be empty, and the codec of what follows it."""
    return next(entry for entry in _MARKS.items() if start.startswith(entry[0]))


def decode_text(data: bytes, source: str) -> str:
    """Decodes UTF-8, or what a byte-order mark says. The mark is dropped, and nothing else changes."""
    mark, codec = byte_order_mark(data[:4])
    try:
        return str(memoryview(data)[len(mark) :], codec)
    except UnicodeDecodeError as error:
        line = data[len(mark) : len(mark) + error.start].decode(codec).count("\n") + 1
        raise ValueError(
            f"{source}, line {line}: not valid {codec.upper()} ({error.reason} at byte "
            f"{len(mark) + error.start}). If it is text, save it as UTF-8."
        ) from None


def as_utf8(data: bytes, source: str) -> bytes:
    """Without a mark, the data is left unchecked."""
    return decode_text(data, source).encode() if byte_order_mark(data[:4])[0] else data
