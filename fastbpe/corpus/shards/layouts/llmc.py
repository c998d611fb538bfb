"""The layout of llm.c: a header of 256 int32, and then the ids."""

from __future__ import annotations

import struct

from fastbpe.corpus.shards.layouts.plain import Bin


class Llmc(Bin):
    format = "llmc"
    most_tokens = 2**31 - 1
    separator_goes_first = True
    holds_masks = False

    def header(self, column: str, tokens: int) -> bytes:
        magic, version = (20240520, 1) if self.dtype_name == "uint16" else (20240801, 7)
        return struct.pack("<3i", magic, version, tokens).ljust(256 * 4, b"\0")
