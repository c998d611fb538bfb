"""GPT-2's way of writing any bytes as printable characters."""

from __future__ import annotations

_SHOWN = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_SHOWN))

# In the order of GPT-2's first 256 ids.
BYTE_OF_CHARACTER = {chr(byte): byte for byte in _SHOWN} | {chr(256 + i): byte for i, byte in enumerate(_HIDDEN)}


def to_bytes(token: str) -> bytes:
    """Raises KeyError for a character that stands for no byte."""
    return bytes(map(BYTE_OF_CHARACTER.__getitem__, token))
