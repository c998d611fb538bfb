"""The layout of datatrove, which nanotron trains on. Its index has the end of each document."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import ClassVar

from fastbpe.corpus.shards.layouts.base import IDS, INDEX, Content, Layout, Written

METADATA = "metadata"
_PREFIXES = ("", "k", "M", "G", "T")


class Datatrove(Layout):
    format = "datatrove"
    endings: ClassVar[Mapping[str, str]] = {IDS: ".ds", INDEX: ".ds.index", METADATA: ".ds.metadata"}
    wants_model_eos = True
    stores_tokenizer_name = True

    def metadata(self, tokens: int) -> bytes:
        """Returns datatrove's three lines. The last is for people, and has T for tokens."""
        name = re.sub(r"[|\s]", "_", self.tokenizer)
        thousands = min((len(str(tokens)) - 1) // 3, len(_PREFIXES) - 1)
        amount = f"{tokens / 1000**thousands:.3g} {_PREFIXES[thousands]}T"
        return f"{name}|{self.dtype.itemsize}\n{tokens}\n{amount}".encode(errors="replace")

    def other_files(self, shard: Written) -> dict[str, Content]:
        return {INDEX: (offsets[1:].data for offsets in shard.offsets()), METADATA: [self.metadata(shard.tokens)]}

    def other_sizes(self, documents: int, tokens: int) -> dict[str, int]:
        return {INDEX: 8 * documents, METADATA: len(self.metadata(tokens))}

    def boundaries(self, documents: int) -> tuple[int, int]:
        return 0, 1
