"""The step from records to rows, where a record is one text and its row is the text's ids between two markers."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastbpe._documents.documents import Texts, as_documents
from fastbpe._encoding.outputs import encode_to_batch
from fastbpe.core import Encoding, engine_of
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.writer import Rows


class TextRows(NamedTuple):
    encoding: Encoding
    bos: int | None
    eos: int | None
    allowed_special: frozenset[str] = frozenset()

    def options(self) -> dict[str, Any]:
        """Returns what the manifest says of this step."""
        return {"bos": self.bos, "eos": self.eos, "allowed_special": sorted(self.allowed_special)}

    def make(self, records: list[Texts], layout: Layout, threads: int) -> Rows:
        """Returns a row for each record. It raises ValueError if any one cannot be encoded."""
        batch = encode_to_batch(
            engine_of(self.encoding),
            self.encoding.max_token_value,
            as_documents(records),
            layout.dtype_name,
            self.bos,
            self.eos,
            self.allowed_special,
            threads,
            out=None,
        )
        return Rows.of(batch)

    def failure(self, record: bytes) -> str | None:
        """Returns why a record cannot be encoded: a vocabulary may lack a byte, and a user's pattern may fail."""
        try:
            self.encoding.count(record, allowed_special=self.allowed_special)
        except ValueError as error:
            return str(error)
        return None
