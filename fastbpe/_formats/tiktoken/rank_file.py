"""tiktoken's rank files: on each line, a token in base64 and its rank."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastbpe._spec.models import PackedTokens
from fastbpe._util import lazy

if TYPE_CHECKING:
    import binascii
    import hashlib
else:
    binascii = lazy.Module("binascii")
    hashlib = lazy.Module("hashlib")


def parse(data: bytes, source: str) -> dict[bytes, int]:
    ranks = {}
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if fields := line.split():
            try:
                token, rank = fields
                ranks[binascii.a2b_base64(token)] = int(rank)
            except ValueError:
                raise ValueError(
                    f"Line {number} of {source} is not a base64 token and a rank: {line[:80]!r}. "
                    "The file is damaged, or in another format."
                ) from None
    return ranks


def parse_strictly(data: bytes) -> dict[bytes, int]:
    """Unlike tiktoken, it passes over no stray character and no repeated token. The caller names the file."""
    ranks: dict[bytes, int] = {}
    for number, line in enumerate(data.splitlines(), 1):
        if fields := line.split():
            try:
                encoded, rank = fields
                token = binascii.a2b_base64(encoded)
                # Whisper spells its empty token "=".
                if not rank.isdigit() or binascii.b2a_base64(token).rstrip(b"=\n") != encoded.rstrip(b"="):
                    raise ValueError
                if ranks.setdefault(token, int(rank)) != int(rank):
                    raise ValueError
            except ValueError:
                raise ValueError(
                    f"line {number} is not a new token in base64 and its rank: {line[:80]!r}. "
                    "The file is damaged or truncated; download it again."
                ) from None
    return ranks


def serialize(ranks: Mapping[bytes, int]) -> bytes:
    return b"".join(
        b"%s %d\n" % (binascii.b2a_base64(token, newline=False), ranks[token])
        for token in sorted(ranks, key=ranks.__getitem__)
    )


class RankFile:
    """A rank file as a TokenSource. Once its tables are cached only its digest is needed, so the
    content of a file on disk is not kept."""

    def __init__(self, source: str, data: bytes | None = None) -> None:
        self.source = source
        self._data = data
        digest = hashlib.sha256(data or b"")
        if data is None:
            with open(source, "rb", buffering=0) as file:
                while block := file.read(1 << 16):
                    digest.update(block)
        self.digest = digest.digest()

    def read(self) -> bytes:
        if self._data is not None:
            return self._data
        with open(self.source, "rb") as file:
            data = file.read()
        if hashlib.sha256(data).digest() != self.digest:
            raise ValueError(f"{self.source} changed while it was being loaded. Try again.")
        return data

    def packed(self) -> PackedTokens:
        return PackedTokens.from_ranks(parse(self.read(), self.source))
