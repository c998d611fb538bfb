"""What a file's name says of its format."""

from __future__ import annotations

import os

COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2")
_KINDS = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".jsonlines": "jsonl", ".json": "jsonl",
    ".parquet": "parquet", ".pq": "parquet", ".arrow": "arrow", ".feather": "arrow", ".txt": "text", ".text": "text",
}  # fmt: skip
_TABLES = {".csv": "csv", ".tsv": "tsv"}


def _extension(path: str) -> str:
    stem, extension = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSED else extension


def kind_by_name(path: str) -> str | None:
    return _KINDS.get(_extension(path))


def table_by_name(path: str) -> str | None:
    """Such a file is plain text, unless an option asks for a table."""
    return _TABLES.get(_extension(path))
