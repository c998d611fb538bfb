"""GPT-2's way of writing any bytes as printable characters."""

from __future__ import annotations

import codecs

_SHOWN = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_SHOWN))

# In the order of GPT-2's first 256 ids.
BYTE_OF_CHARACTER = {chr(byte): byte for byte in _SHOWN} | {chr(256 + i): byte for i, byte in enumerate(_HIDDEN)}
FALLBACK_BYTES = {f"<0x{byte:02X}>": byte for byte in range(256)}  # SentencePiece's way, for single bytes
CHARACTERS = "".join(sorted(BYTE_OF_CHARACTER, key=BYTE_OF_CHARACTER.__getitem__))
_ENCODING = {ord(character): byte for character, byte in BYTE_OF_CHARACTER.items()}


def to_bytes(token: str) -> bytes:
    """Raises KeyError for a character that stands for no byte."""
    try:
        return codecs.charmap_encode(token, "strict", _ENCODING)[0]
    except UnicodeEncodeError as error:
        raise KeyError(token[error.start]) from None


def to_bytes_or_utf8(token: str) -> bytes:
    """Reads a token as the ByteLevel decoder does."""
    try:
        return to_bytes(token)
    except KeyError:
        return token.encode()


def to_text(token: bytes) -> str:
    return token.decode("latin-1").translate(CHARACTERS)
