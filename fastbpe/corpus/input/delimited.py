"""One column of a CSV or TSV file, through Python's `csv` module.

The text is read as Latin-1, which keeps every byte, so that invalid UTF-8 spoils only its own record.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fastbpe.corpus.input.options import BLOCK_BYTES, ReadOptions, Unreadable, missing_field

_HEADER_LINES = 50  # a title may come first
_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}
_QUOTING = 'A cell that contains the delimiter, a quote or a line break must be in quotes, with "" for each quote.'


class _Header(NamedTuple):
    cells: list[str]
    column: int
    delimiter: str
    lines: int  # up to and including the header
    is_spaced: bool  # a space follows each delimiter, and is not part of the cell


def _lines(chunks: Iterator[bytes], limit: int, too_long: Unreadable) -> Iterator[str]:
    """Each with its line break, which may be a bare carriage return."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if b"\n" in chunk or b"\r" in chunk:
            *lines, last = b"".join(pending).splitlines(keepends=True)
            yield from (line.decode("latin-1") for line in lines)
            pending, size = [last], len(last)
            if last.endswith(b"\n"):
                yield pending.pop().decode("latin-1")
                size = 0
        if size > limit + len(chunk):
            raise too_long
    yield from (line.decode("latin-1") for line in b"".join(pending).splitlines(keepends=True))


def _name(cell: str) -> str:
    return cell.encode("latin-1").decode(errors="replace").strip("\ufeff \t\xa0")


def _columns(cells: list[str], field: str) -> list[int]:
    names = list(map(_name, cells))
    exact = [column for column, name in enumerate(names) if name == field]
    return exact or [column for column, name in enumerate(names) if name.casefold() == field.strip().casefold()]


def _is_spaced(line: str, delimiter: str) -> bool:
    return delimiter != " " and line.count(f"{delimiter} ") == line.count(delimiter) > 0


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=_is_spaced(line, delimiter)), [])
    except csv.Error:
        return []


def _ends_in_quotes(line: str, starts_in_quotes: bool, delimiters: str) -> bool:
    opens_cell = starts_in_quotes or re.search(f'(^|[{re.escape(delimiters)}] ?)"', line)
    return bool(opens_cell) and line.count('"') % 2 != starts_in_quotes


def _find_header(lines: Iterator[str], kind: str, reading: ReadOptions) -> _Header | None:
    """The first line that names the field. None if the file is blank."""
    delimiters = reading.delimiter or _DELIMITERS[kind]
    widest: list[str] = []
    full_rows: Counter[tuple[int, str]] = Counter()  # by shape; a spreadsheet ends a title with empty cells
    tried, in_quotes = 0, False
    for number, line in enumerate(lines, 1):
        if number == 1 and (declared := re.fullmatch(r"(?i)sep=([\t -~])\s*", line)):  # as Excel reads it
            delimiters = reading.delimiter or declared[1]
            continue
        if not in_quotes and not line.strip(" \r\n" + delimiters):  # a title ends here
            full_rows.clear()
        for delimiter in "" if in_quotes else delimiters:
            cells = _cells(line, delimiter)
            if len(columns := _columns(cells, reading.field)) > 1:
                raise Unreadable(f"{len(columns)} columns are named {reading.field!r}. Rename all but one.")
            # In a table of one column, a line of title looks like a full row.
            if columns and full_rows[len(cells), delimiter] <= (len(cells) == 1):
                return _Header(cells, columns[0], delimiter, number, _is_spaced(line, delimiter))
            if columns:  # after a full row, which may be the header, a cell that equals the field may be data
                hint = f" If line {number} is the header, delete the lines above it."
                raise Unreadable(missing_field(reading.field, widest) + hint)
            names = [_name(cell) for cell in cells if cell.strip()]
            full_rows[len(cells), delimiter] += bool(names and cells[-1].strip())
            if tried < 5 and len(names) > len(widest) and len(widest) < 2:
                widest = names
        in_quotes = _ends_in_quotes(line, in_quotes, delimiters)
        if (tried := tried + bool(line.strip())) == _HEADER_LINES:
            break
    if not tried:
        return None
    hint = " If they are not split correctly, give --delimiter." if len(widest) == 1 else ""
    raise Unreadable(missing_field(reading.field, widest) + hint)


def _record(cells: list[str], header: _Header, width: int) -> bytes | Unreadable:
    """Spreadsheets add and drop empty cells at the end of a row. `width` counts the header's without them."""
    if len(cells) < width or any(cell.strip() for cell in cells[len(header.cells) :]):
        counts = f"the row has {len(cells)} cells between {header.delimiter!r}, and the header has {len(header.cells)}"
        return Unreadable(f"{counts}. {_QUOTING}")
    return cells[header.column].encode("latin-1")


def read_rows(
    chunks: Iterator[bytes], kind: str, reading: ReadOptions
) -> Iterator[tuple[list[bytes | Unreadable], list[int]]]:
    """Yields some records at a time, with the line that each starts on."""
    limit, too_long = reading.max_record_bytes, Unreadable(f"{reading.too_long(kind)} A closing quote may be missing.")
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # `limit` applies instead
    records: list[bytes | Unreadable] = []
    starts: list[int] = []
    line, row_size, size = 1, 0, 0

    def counted(lines: Iterator[str]) -> Iterator[str]:
        nonlocal row_size
        for text in lines:
            if (row_size := row_size + len(text)) > limit + BLOCK_BYTES:
                raise too_long
            yield text

    try:
        lines = _lines(chunks, limit + BLOCK_BYTES, too_long)
        if not (header := _find_header(lines, kind, reading)):
            return
        width = max(column for column, cell in enumerate(header.cells) if cell.strip() or column == header.column) + 1
        reader = csv.reader(counted(lines), delimiter=header.delimiter, skipinitialspace=header.is_spaced, strict=True)
        while True:
            line, row_size = header.lines + reader.line_num + 1, 0
            try:
                cells = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                extent = f" from here to line {last}" if (last := header.lines + reader.line_num) > line else ""
                records.append(Unreadable(f"the quotes are not balanced{extent} ({error}). {_QUOTING}"))
            else:
                # An empty row is no document, and neither is the header of a second file that was appended.
                if not "".join(cells).strip(" \t") or (width > 1 and cells == header.cells):
                    continue
                records.append(_record(cells, header, width))
            starts.append(line)
            if (size := size + row_size) > BLOCK_BYTES // 2:
                yield records, starts
                records, starts, size = [], [], 0
    except Unreadable as cause:
        records.append(cause)
        starts.append(line)
    yield records, starts
