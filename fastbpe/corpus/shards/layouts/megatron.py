"""Megatron's indexed dataset. Its index has a header, each document's length, its position in bytes, and its number."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from fastbpe.corpus.shards.layouts.base import IDS, INDEX, OFFSETS_AT_ONCE, Content, Layout, Written

MOST_DOCUMENT_TOKENS = 2**31 - 1
_HEADER = struct.Struct("<9sQBQQ")
_DTYPE_CODES = {"uint16": 8, "int32": 4}


class Megatron(Layout):
    format = "megatron"
    endings: ClassVar[Mapping[str, str]] = {IDS: ".bin", INDEX: ".idx"}
    dtypes: ClassVar[Mapping[str, int]] = {"uint16": 65_499, "int32": 2**31}
    wants_model_eos = True

    def _index(self, shard: Written) -> Content:
        yield _HEADER.pack(b"MMIDIDX", 1, _DTYPE_CODES[self.dtype_name], shard.documents, shard.documents + 1)
        for offsets in shard.offsets():
            lengths = np.diff(offsets)
            if lengths.max() > MOST_DOCUMENT_TOKENS:
                raise ValueError("A Megatron document holds fewer than 2**31 tokens. Use another format.")
            yield lengths.astype("<i4").data
        for offsets in shard.offsets():
            yield (offsets[:-1] * self.dtype.itemsize).astype("<i8").data
        for start in range(0, shard.documents + 1, OFFSETS_AT_ONCE):
            yield np.arange(start, min(start + OFFSETS_AT_ONCE, shard.documents + 1), dtype="<i8").data

    def other_files(self, shard: Written) -> dict[str, Content]:
        return {INDEX: self._index(shard)}

    def other_sizes(self, documents: int, tokens: int) -> dict[str, int]:
        return {INDEX: _HEADER.size + (4 + 8) * documents + 8 * (documents + 1)}

    def boundaries(self, documents: int) -> tuple[int, int]:
        return _HEADER.size + 4 * documents + 8, self.dtype.itemsize
