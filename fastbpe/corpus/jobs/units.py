"""A unit: the part of a job that one process does, and that has shards of its own."""

from __future__ import annotations

from typing import NamedTuple

from fastbpe._documents.options import InputFile


class Unit(NamedTuple):
    number: int
    sources: list[InputFile]
    span: tuple[int, int] | None = None  # the bytes of a single source that is too large for one unit, or of a mix

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0] if self.span else sum(source.size or 0 for source in self.sources)

    @property
    def is_stream(self) -> bool:
        """Whether it has an input that can be read only once, and has no size or time to be recognized by."""
        return any(source.size is None for source in self.sources)

    @property
    def starts_mid_text(self) -> bool:
        """Whether its lines are numbered from its own start, and not from the file's."""
        return bool(self.sources and self.span and self.span[0]) and self.sources[0].kind != "parquet"

    @property
    def prefix(self) -> str:
        """The start of the name of every file that it writes."""
        return f"shard-{self.number:05}-"

    def stem(self, shard: int) -> str:
        return f"{self.prefix}{shard:05}"
