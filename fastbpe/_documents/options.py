"""The options for reading documents, and the data that the readers hand on."""

from __future__ import annotations

import codecs
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from fastbpe._documents.conditions import Condition, NotComparable, all_hold, parse_conditions
from fastbpe._util.arguments import check_choice, positive

INPUT_FORMATS = ("jsonl", "json", "text", "parquet", "arrow", "csv", "tsv")
COLUMNAR = ("parquet", "arrow")
DELIMITED = ("csv", "tsv")
MAX_RECORD_BYTES = 64_000_000
BLOCK_BYTES = 1 << 22  # large enough that the Python work for each block is about 2% of the total


def _codec_name(name: str) -> str:
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs that are not for text, such as zlib
    except (LookupError, UnicodeError):
        raise ValueError(f"`text_encoding` must be a codec of Python's, such as cp1252, not {name!r}.") from None
    return codecs.lookup(name).name


@dataclasses.dataclass
class ReadOptions:
    """How to read documents from files. `read_documents` describes each option."""

    input_format: str | None = None  # None goes by each file's name
    field: str = "text"
    split: str = "file"
    separator: str | None = None
    max_record_bytes: int = MAX_RECORD_BYTES
    delimiter: str | None = None
    quoting: str | None = None
    text_encoding: str | None = None
    skip_empty: bool = False
    on_error: str = "stop"
    where: Sequence[str] = ()

    @classmethod
    def of(cls, **options: Any) -> ReadOptions:
        """Takes a caller's options, where None means the default, and notes which were given."""
        given = {name: value for name, value in options.items() if value is not None}
        reading = cls(**given)
        reading.given = frozenset(given)
        return reading

    def __post_init__(self) -> None:
        self.given: frozenset[str] = frozenset()  # it changes no output, so it is not stored
        # If there are any, a record is read whole, as JSON. A table gives its columns that have these names.
        self.record_fields: tuple[str, ...] = ()
        self.conditions = parse_conditions([self.where] if isinstance(self.where, str) else list(self.where))
        self.where = list(map(str, self.conditions))
        check_choice("input_format", self.input_format, (*INPUT_FORMATS, None))
        check_choice("split", self.split, ("file", "line"))
        check_choice("quoting", self.quoting, ("none", "excel", None))
        check_choice("on_error", self.on_error, ("stop", "skip"))
        self.max_record_bytes = positive("max_record_bytes", self.max_record_bytes)
        self.skip_empty = bool(self.skip_empty)
        if self.input_format == "json":  # the content tells an array from lines
            self.input_format = "jsonl"
        if self.text_encoding is not None:
            self.text_encoding = _codec_name(self.text_encoding)
        if not isinstance(self.field, str) or not isinstance(self.separator, (str, type(None))):
            raise TypeError("field and separator must be str.")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', self.delimiter):
            raise ValueError(
                f"The delimiter must be one ASCII character, such as ';' or '\\t', not {self.delimiter!r}."
            )
        if self.separator == "":
            raise ValueError("The separator is empty. Give the text that separates documents.")
        if self.separator and self.split == "line":
            raise ValueError("Text is split by line or by a separator. Give only one of the two.")

    @property
    def takes_whole_files(self) -> bool:
        """Whether a file of plain text is one document."""
        return self.split == "file" and not self.separator

    def by_line(self, kind: str) -> bool:
        return kind == "jsonl" or (kind == "text" and self.split == "line")

    def too_long(self, kind: str) -> str:
        remedy = "Raise `max_record_bytes`"
        if kind == "text" and self.takes_whole_files:
            remedy += ', or divide the file into documents with `split="line"` or `separator`'
        return f"the record is over the limit of {self.max_record_bytes:,} bytes. {remedy}."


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


class Excluded(Unreadable):
    """It stands for a record that `where` leaves out, which is no fault."""


def obstacle_to(conditions: Sequence[Condition], values: Sequence[Any]) -> Unreadable | None:
    """Returns what takes the place of a record with these values, unless it meets the conditions."""
    try:
        return None if all_hold(conditions, values) else _EXCLUDED
    except NotComparable as error:
        return Unreadable(str(error))


_EXCLUDED = Excluded()


def raise_if_out_of_memory(error: object) -> None:
    """zstd, zlib and Arrow report a failed allocation with the same exception as a damaged file."""
    if re.search("not enough memory|insufficient memory|out of memory|bad_alloc", str(error), re.IGNORECASE):
        raise MemoryError(f"Ran out of memory while decompressing ({error}).")


def missing_field(field: str, present: Collection[str], option: str = "field") -> str:
    names = ", ".join(repr(name[:60]) for name in itertools.islice(present, 30))
    if len(present) > 30:
        names += ", ..."
    return f"there is no field {field!r}. " + (
        f"The fields are {names}; choose one with `{option}`." if names else "The record is empty."
    )


def null_record(cause: str, skip_empty: bool) -> bytes | Unreadable:
    return b"" if skip_empty else Unreadable(f"{cause}. To leave out such records, use `skip_empty`.")


class RecordBlock(NamedTuple):
    """Records that follow each other in a file."""

    records: Sequence[bytes | Unreadable]
    first: int  # how many records come before, from where reading began; in Parquet, from the start of the file
    lines: Sequence[int] | None  # each record's line, unless each is one line or row
    consumed: int  # bytes of the file, as stored, since the block before
    unit: str = "line"  # what a message calls the place of a record

    @property
    def end(self) -> int:
        return self.first + len(self.records)

    def line(self, record: int) -> int:
        return record + 1 if self.lines is None else self.lines[record - self.first]

    def problem(self, record: int, cause: str) -> Problem:
        return Problem(record, self.line(record), cause, self.unit)

    def starting_at(self, record: int) -> RecordBlock:
        dropped = min(max(record - self.first, 0), len(self.records))
        lines = self.lines and self.lines[dropped:]
        return self._replace(records=self.records[dropped:], first=self.first + dropped, lines=lines)


class Problem(NamedTuple):
    record: int
    line: int
    cause: str
    unit: str

    def describe(self, source: InputFile) -> str:
        return f"{source.name}, {self.unit} {self.line}: {self.cause}"
