"""The step from records to rows, where a record is one text and its row is the text's ids between two markers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastbpe._documents.documents import Texts, as_documents, parse_block
from fastbpe._documents.options import RecordBlock
from fastbpe._documents.packed import Packed
from fastbpe._encoding.outputs import encode_to_batch
from fastbpe.core import Encoding, engine_of
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.writer import Rows
from fastbpe.corpus.tokenizing.row_makers import Blocks, Fates, Made, Setting


class TextRows(NamedTuple):
    encoding: Encoding
    bos: int | None
    eos: int | None
    allowed_special: frozenset[str] = frozenset()

    @property
    def holds_gil(self) -> bool:
        return False

    def options(self) -> dict[str, Any]:
        return {"bos": self.bos, "eos": self.eos, "allowed_special": sorted(self.allowed_special)}

    def encode(self, records: list[Texts], layout: Layout, threads: int) -> Rows:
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

    def _without_failures(self, block: RecordBlock, texts: Texts) -> Texts:
        """A vocabulary may lack a byte, and a user's pattern may fail."""
        kept = []
        records = []
        problems = list(texts.problems)
        for text, record in zip((text for part in texts.parts for text in part), texts.records.tolist(), strict=True):
            try:
                self.encoding.count(text, allowed_special=self.allowed_special)
            except ValueError as error:
                problems.append(block.problem(record, str(error)))
            else:
                kept.append(text)
                records.append(record)
        return Texts([Packed.of(kept)], np.array(records, np.int64), sorted(problems), texts.excluded)

    def make(self, blocks: Blocks, setting: Setting) -> Made:
        parsed = [parse_block(block, kind, setting.reading, as_utf8=True) for kind, block in blocks]
        try:
            rows = self.encode(parsed, setting.layout, setting.threads)
        except ValueError:
            parsed = [self._without_failures(block, texts) for (_, block), texts in zip(blocks, parsed, strict=True)]
            rows = self.encode(parsed, setting.layout, setting.threads)
        fates = [Fates(texts.records, texts.problems, texts.excluded) for texts in parsed]
        return Made(rows, fates, np.zeros(rows.documents, bool))
