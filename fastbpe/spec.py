"""A tokenizer as plain data. Every source of one gives a Spec, and the engine takes nothing else."""

from __future__ import annotations

import hashlib
import operator
from array import array
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from fastbpe import lazy


class TokenSource(Protocol):
    """Tokens that need not be parsed if their compiled tables are at hand."""

    @property
    def digest(self) -> bytes:
        """A SHA-256 that differs between any two vocabularies."""

    def packed(self) -> PackedTokens: ...


class PackedTokens:
    """Tokens in order of rank: their joined text, and their lengths and ranks as little-endian uint32."""

    def __init__(self, text: bytes, lengths: bytes, ids: bytes) -> None:
        self.text, self.lengths, self.ids = text, lengths, ids

    @classmethod
    def from_ranks(cls, ranks: Mapping[bytes, int]) -> PackedTokens:
        if not isinstance(ranks, Mapping):
            raise TypeError(f"mergeable_ranks must be a dict of bytes to int, not {type(ranks).__name__}.")
        if set(map(type, ranks)) != {bytes} or set(map(type, ranks.values())) != {int}:
            ranks = dict(map(_checked_entry, ranks.items()))
        tokens = sorted(ranks, key=ranks.__getitem__)
        ids = sorted(ranks.values())
        if ids and not 0 <= ids[0] <= ids[-1] < 2**32:
            raise OverflowError(f"Ranks go from 0 to 2**32 - 2, and these run from {ids[0]} to {ids[-1]}.")
        return cls(b"".join(tokens), array("I", map(len, tokens)).tobytes(), array("I", ids).tobytes())

    @lazy.cached
    def digest(self) -> bytes:
        digest = hashlib.sha256(b"\0packed tokens")
        for part in (self.text, self.lengths, self.ids):
            digest.update(len(part).to_bytes(8, "little"))
            digest.update(part)
        return digest.digest()

    def packed(self) -> PackedTokens:
        return self


def _checked_entry(entry: tuple[bytes, int]) -> tuple[bytes, int]:
    token, rank = entry
    if not isinstance(token, (bytes, bytearray)) or not hasattr(rank, "__index__"):
        raise TypeError(f"mergeable_ranks must map bytes to int, but maps {token!r} to {rank!r}.")
    return bytes(token), operator.index(rank)


class Spec(NamedTuple):
    name: str
    pattern: str
    tokens: TokenSource
    special_tokens: dict[str, int]
