"""tiktoken's rank files: on each line, a token in base64 and its rank."""

from __future__ import annotations

import binascii
import hashlib
from collections.abc import Mapping

from fastbpe.spec import PackedTokens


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


def serialize(ranks: Mapping[bytes, int]) -> bytes:
    return b"".join(
        b"%s %d\n" % (binascii.b2a_base64(token, newline=False), ranks[token])
        for token in sorted(ranks, key=ranks.__getitem__)
    )


class RankFile:
    """A rank file's content, as a TokenSource."""

    def __init__(self, data: bytes, source: str) -> None:
        self.data, self.source = data, source
        self.digest = hashlib.sha256(data).digest()

    def packed(self) -> PackedTokens:
        return PackedTokens.from_ranks(parse(self.data, self.source))
