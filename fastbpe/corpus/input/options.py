"""The options for reading documents, and the data that the readers hand on."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from fastbpe._util.arguments import check_choice, positive

INPUT_FORMATS = ("jsonl", "text", "parquet", "arrow", "csv", "tsv")
COLUMNAR = ("parquet", "arrow")
DELIMITED = ("csv", "tsv")
SPLITS = ("file", "line")
MAX_RECORD_BYTES = 64_000_000
BLOCK_BYTES = 1 << 22  # large enough that the Python work for each block is about 2% of the total


class _Default(str):
    """Equal to the plain string, but a caller who passes that string can be told from one who passes nothing."""


DEFAULT_FIELD: str = _Default("text")


@dataclasses.dataclass
class ReadOptions:
    input_format: str | None = None  # None goes by each file's name
    field: str = DEFAULT_FIELD
    split: str = "file"
    separator: str | None = None
    max_record_bytes: int = MAX_RECORD_BYTES
    delimiter: str | None = None
    skip_empty: bool = False

    def __post_init__(self) -> None:
        # A field that was asked for says that the inputs have fields. It changes no output, so it is not stored.
        self.field_given = self.field is not DEFAULT_FIELD
        self.field = self.field if self.field_given else "text"
        check_choice("input_format", self.input_format, (*INPUT_FORMATS, None))
        check_choice("split", self.split, SPLITS)
        self.max_record_bytes = positive("max_record_bytes", self.max_record_bytes)
        if not isinstance(self.field, str) or not isinstance(self.separator, (str, type(None))):
            raise TypeError("field and separator must be str.")
        self.skip_empty = bool(self.skip_empty)
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', self.delimiter):
            raise ValueError(
                f"The delimiter must be one ASCII character, such as ';' or '\\t', not {self.delimiter!r}."
            )
        if self.separator == "":
            raise ValueError("The separator is empty. Give the text that separates documents.")
        if self.separator and self.split == "line":
            raise ValueError("Text is split by line or by a separator. Give only one of the two.")

    def by_line(self, kind: str) -> bool:
        return kind == "jsonl" or (kind == "text" and self.split == "line")

    def too_long(self, kind: str) -> str:
        whole = kind == "text" and self.split == "file" and not self.separator
        return f"the record is over the limit of {self.max_record_bytes:,} bytes. Raise --max-record-bytes" + (
            ", or divide the file into documents with --split line or --separator." if whole else "."
        )


class InputFile(NamedTuple):
    path: str
    kind: str  # one of INPUT_FORMATS, or "texts"
    size: int | None  # None for a stream, which can be read only once
    modified_ns: int = 0
    etag: str | None = None  # in a store, this marks the version instead
    revision: str = ""
    texts: Iterator[Any] | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path


class Unreadable(Exception):
    """The cause that a record, or the rest of a file, cannot be read."""


def raise_if_out_of_memory(error: object) -> None:
    """zstd, zlib and Arrow report a failed allocation with the same exception as a damaged file."""
    if re.search("not enough memory|insufficient memory|out of memory|bad_alloc", str(error), re.IGNORECASE):
        raise MemoryError(f"Ran out of memory while decompressing ({error}).")


def missing_field(field: str, present: Collection[str]) -> str:
    names = ", ".join(repr(name[:60]) for name in itertools.islice(present, 30))
    if len(present) > 30:
        names += ", ..."
    return f"there is no field {field!r}. " + (
        f"The fields are {names}; choose one with --field." if names else "The record is empty."
    )


class RecordBlock(NamedTuple):
    """Records that follow each other in a file."""

    records: Sequence[bytes | Unreadable]
    first: int  # how many records come before, from where reading began; in Parquet, from the start of the file
    lines: Sequence[int] | None  # each record's line, unless each is one line or row
    consumed: int  # bytes of the file, as stored, since the block before

    @property
    def end(self) -> int:
        return self.first + len(self.records)

    def line(self, record: int) -> int:
        return record + 1 if self.lines is None else self.lines[record - self.first]

    def starting_at(self, record: int) -> RecordBlock:
        dropped = min(max(record - self.first, 0), len(self.records))
        lines = self.lines and self.lines[dropped:]
        return self._replace(records=self.records[dropped:], first=self.first + dropped, lines=lines)


class Problem(NamedTuple):
    record: int
    line: int
    cause: str

    def describe(self, source: InputFile) -> str:
        unit = "row" if source.kind in COLUMNAR else "text" if source.kind == "texts" else "line"
        return f"{source.name}, {unit} {self.line}: {self.cause}"
