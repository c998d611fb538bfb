"""One column of a CSV or TSV file, through Python's `csv` module.

The UTF-8 is read as Latin-1, which keeps every byte, so that invalid text spoils only its own record.
"""

from __future__ import annotations

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

from fastbpe._documents.options import BLOCK_BYTES, ReadOptions, Unreadable, missing_field, obstacle_to
from fastbpe._documents.table_header import Row, find_header, quoting_of

MOST_CELLS = 100_000  # in one row; `csv` makes an object of each, and Excel allows 16,384
_HEAD_LINES = 50  # the header must be among these, not counting blank ones
_HEAD_BYTES = 1 << 19
_QUOTING = 'A cell that contains the delimiter, a quote or a line break must be in quotes, with "" for each quote.'
_NO_QUOTING = 'If quotes are plain text in this file, give `quoting="none"`.'
_CHOOSE_QUOTING = f'{_NO_QUOTING} If they enclose cells, give `quoting="excel"`.'


class _Chunks(io.BufferedIOBase):
    """Chunks of bytes as a file, for `TextIOWrapper`."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        return next(self._chunks, b"")


def _head(lines: Iterator[str]) -> tuple[list[str], list[str]]:
    """Reads the lines that may hold the header. It also returns the next line, if it had to read that."""
    head: list[str] = []
    size = filled = 0
    for line in lines:
        size += len(line)
        if not line.isspace():
            filled += 1
        if size > _HEAD_BYTES or filled > _HEAD_LINES:
            return head, [line]
        head.append(line)
    return head, []


def _is_blank(cells: list[str]) -> bool:
    return not any(cell.strip(" \t") for cell in cells)


def _tested_column(header: Row, field: str) -> int:
    columns = header.columns(field)
    if len(columns) > 1:
        raise Unreadable(f"{len(columns)} columns are named {field!r}. Rename all but one.")
    if not columns:
        raise Unreadable(missing_field(field, list(filter(None, header.names)), "where"))
    return columns[0]


class _Table:
    """The rows below a header."""

    def __init__(self, lines: Iterator[str], header: Row, kind: str, reading: ReadOptions) -> None:
        self._header = header
        self._reading = reading
        self._kind = kind
        self._column = header.columns(reading.field)[0]
        self._tested = [_tested_column(header, condition.field) for condition in reading.conditions]
        self._width = len(header.names)  # spreadsheets add and drop empty cells after these
        # Many files with tabs or bars between their cells have no quoting, and a text there may start with a quote.
        self._may_be_unquoted = not reading.quoting and header.delimiter not in ",;" and '"' not in header.text
        delimiter = re.escape(header.delimiter)
        self._parts = re.compile(f' *"[^"]*"?|[^{delimiter}]+|({delimiter})')
        dialect: dict[str, Any] = {"skipinitialspace": header.is_spaced, "quoting": quoting_of(reading)}
        self._new_reader = functools.partial(
            csv.reader, self._watched(lines), delimiter=header.delimiter, strict=True, **dialect
        )
        self._reader = self._new_reader()
        self._lines_before = header.end  # those that this reader has not counted
        # These describe the row that is being read.
        self.size = 0
        self._delimiters = 0
        self._last_line = ""
        self._has_full_lines = True

    @property
    def lines_read(self) -> int:
        return self._lines_before + self._reader.line_num

    def _count_delimiters(self, line: str, starts_in_quotes: bool) -> int:
        """Counts those outside quotes, but not far past the limit."""
        if self._reading.quoting == "none" or self._header.delimiter not in line:
            return line.count(self._header.delimiter)
        start = (line.find('"') + 1 or len(line)) if starts_in_quotes else 0
        delimiters = (part for part in self._parts.finditer(line, start) if part.lastindex)
        return sum(1 for _ in itertools.islice(delimiters, MOST_CELLS))

    def _watched(self, lines: Iterator[str]) -> Iterator[str]:
        """Passes lines on to `csv`, unless their row would take too much memory there."""
        for line in lines:
            starts_in_quotes = self.size > 0
            self.size += len(line)
            if self.size > self._reading.max_record_bytes + BLOCK_BYTES:
                too_long = self._reading.too_long(self._kind)
                raise Unreadable(f"{too_long} A closing quote may be missing, so the file ends here.")
            if self.size > MOST_CELLS:
                self._delimiters += self._count_delimiters(line, starts_in_quotes)
            if self._may_be_unquoted and not line.isspace():
                self._last_line = line
                self._has_full_lines &= line.count(self._header.delimiter) >= self._width - 1
            if self._delimiters < MOST_CELLS:
                yield line
            else:
                yield '"\n' if starts_in_quotes else "\n"  # this ends the row

    def _has_needless_quotes(self, text: str) -> bool:
        """Excel quotes a cell only if it has one of a few characters."""
        if not text or re.search(f'[",{re.escape(self._header.delimiter)}]|^ | $', text):
            return False
        return f'"{text}"' in self._last_line.rstrip("\r\n").split(self._header.delimiter)[self._column :][:1]

    def _record(self, cells: list[str], first_line: int) -> bytes | Unreadable:
        header = self._header
        if self._may_be_unquoted and self._has_full_lines and self.lines_read > first_line:
            return Unreadable(f"the lines up to {self.lines_read} may be one row or several. {_CHOOSE_QUOTING}")
        if len(cells) < self._width or not _is_blank(cells[len(header.cells) :]):
            counts = f"{len(cells)} cells between {header.delimiter!r}, and the header has {len(header.cells)}"
            return Unreadable(f"the row has {counts}. {_QUOTING}")
        text = cells[self._column]
        if '"' in self._last_line and self.lines_read == first_line and self._has_needless_quotes(text):
            return Unreadable(f"the quotes around the text may be a part of it. {_CHOOSE_QUOTING}")
        if self._tested:
            values = [cells[column].encode("latin-1").decode(errors="replace").strip() for column in self._tested]
            if obstacle := obstacle_to(self._reading.conditions, [value or None for value in values]):
                return obstacle
        return text.encode("latin-1")

    def next_record(self) -> bytes | Unreadable | None:
        """Reads a row, and returns None if it is no document. It raises StopIteration after the last."""
        first_line = self.lines_read + 1
        self.size = self._delimiters = 0
        self._has_full_lines = True
        try:
            cells = next(self._reader)
        except csv.Error as error:
            extent = f" from here to line {self.lines_read}" if self.lines_read > first_line else ""
            return Unreadable(f"the quotes are not balanced{extent} ({error}). {_QUOTING} {_NO_QUOTING}")
        if self.size > BLOCK_BYTES:  # a reader keeps four bytes for each character of its longest cell
            self._lines_before = self.lines_read
            self._reader = self._new_reader()
        if self._delimiters >= MOST_CELLS:
            return Unreadable(f"the row is over the limit of {MOST_CELLS:,} cells. {_QUOTING}")
        is_second_header = self._width > 1 and cells == self._header.cells  # of a file that was appended
        return None if is_second_header or _is_blank(cells) else self._record(cells, first_line)


def _open_table(chunks: Iterator[bytes], kind: str, reading: ReadOptions) -> _Table | None:
    """Returns None if the file is blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # `max_record_bytes` applies instead
    text = io.TextIOWrapper(_Chunks(chunks), "latin-1", newline="")  # type: ignore[type-var]
    longest = min(reading.max_record_bytes, 2**62) + BLOCK_BYTES + 1
    lines = iter(functools.partial(text.readline, longest), "")
    head, following = _head(lines)
    if all(map(str.isspace, head)):
        if following:
            raise Unreadable(f"the header is over the limit of {_HEAD_BYTES:,} bytes. Check that this is a table.")
        return None
    header = find_header(head, kind, reading)
    return _Table(itertools.chain(head[header.end :], following, lines), header, kind, reading)


def read_rows(
    chunks: Iterator[bytes], kind: str, reading: ReadOptions
) -> Iterator[tuple[list[bytes | Unreadable], list[int]]]:
    """Yields some records at a time, with the line that each starts on."""
    records: list[bytes | Unreadable] = []
    starts: list[int] = []
    line = 1
    size = 0
    try:
        table = _open_table(chunks, kind, reading)
        while table:
            line = table.lines_read + 1
            record = table.next_record()
            if record is not None:
                records.append(record)
                starts.append(line)
            size += table.size
            if size > BLOCK_BYTES // 2:
                yield records, starts
                records = []
                starts = []
                size = 0
    except StopIteration:
        pass
    except Unreadable as cause:
        records.append(cause)
        starts.append(line)
    yield records, starts
