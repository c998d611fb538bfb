"""A job as data: its options, and its division into units of work.

The division depends on the inputs and the options alone, so any number of threads, ranks or Ray
workers writes the same shards.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from fastbpe._documents.names import COMPRESSED
from fastbpe._documents.options import InputFile, ReadOptions
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts import SHARD_SIZE
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.tokenizing.row_makers import RowMaker

# A unit's last shard is short, so a unit is made to fill several: about four, in English.
UNIT_BYTES_PER_SHARD_TOKEN = 16
LEAST_UNIT_BYTES = 1 << 16
USUAL_COMPRESSION = 3


def _describe(source: InputFile) -> dict[str, Any]:
    mark = {"modified_ns": source.modified_ns} if source.etag is None else {"etag": source.etag}
    return {"path": source.path, "format": source.kind, "bytes": source.size, **mark}


def _described(entry: dict[str, Any]) -> InputFile:
    return InputFile(entry["path"], entry["format"], entry["bytes"], entry.get("modified_ns", 0), entry.get("etag"))


@dataclasses.dataclass
class Plan:
    """How a job reads records, makes rows of them, and lays the rows out in shards."""

    reading: ReadOptions
    rows: RowMaker
    layout: Layout
    shard_size: int = SHARD_SIZE
    single: bool = False
    min_tokens: int | None = None
    max_tokens: int | None = None

    def describe(self, sources: list[InputFile]) -> Description:
        encoding = self.rows.encoding
        tokenizer = {
            "name": str(encoding.name),
            "fingerprint": manifest.fingerprint(encoding),
            "n_vocab": encoding.n_vocab,
        }
        options = {
            "format": self.layout.format,
            "dtype": self.layout.dtype_name,
            **self.rows.options(),
            "shard_size": self.shard_size,
            "single": self.single,
            **dataclasses.asdict(self.reading),
        }
        if self.reading.record_fields and "field" not in self.reading.given:
            options["field"] = None  # a conversation's shape decides
        filters = {"where": options.pop("where"), "min_tokens": self.min_tokens, "max_tokens": self.max_tokens}
        options |= {name: value for name, value in filters.items() if value}
        defaults = {"allowed_special": [], "shard_size": SHARD_SIZE, "single": False}
        defaults |= dataclasses.asdict(ReadOptions())
        return Description("tokenize", tokenizer, options, list(map(_describe, sources)), defaults)

    def units(self, sources: list[InputFile]) -> list[Unit]:
        whole = Unit(0, sources)
        if whole.is_stream:
            return [whole]
        return [Unit(number, *share) for number, share in enumerate(self._shares(sources))]

    def units_of(self, description: Description) -> list[Unit]:
        return self.units(list(map(_described, description.inputs)))

    def _shares(self, sources: list[InputFile]) -> Iterator[tuple[list[InputFile], tuple[int, int] | None]]:
        target = max(self.shard_size * UNIT_BYTES_PER_SHARD_TOKEN, LEAST_UNIT_BYTES)
        group: list[InputFile] = []
        filled = 0
        for source in sources:
            size = source.size or 0
            compressed = source.path.lower().endswith(COMPRESSED)
            weight = size * (USUAL_COMPRESSION if compressed or source.kind == "parquet" else 1)
            divisible = source.kind == "parquet" or (self.reading.by_line(source.kind) and not compressed)
            parts = weight // target if divisible else 1
            if group and (parts > 1 or filled >= target):
                yield group, None
                group, filled = [], 0
            if parts > 1:
                bounds = (size * part // parts for part in range(parts + 1))
                yield from (([source], span) for span in itertools.pairwise(bounds))
            else:
                group.append(source)
                filled += weight
        if group:
            yield group, None
