"""Finding a table's header and its delimiter. A title may come first, but a row of data is never taken for it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from fastbpe._documents.options import ReadOptions, Unreadable, missing_field

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}


class Row(NamedTuple):
    """One of the first rows of a table, as one delimiter divides it."""

    cells: list[str]
    delimiter: str
    text: str
    end: int  # the number of its last line

    @property
    def names(self) -> list[str]:
        """The cells up to the last that is filled, since spreadsheets pad every row to one width."""
        names = [cell.encode("latin-1").decode(errors="replace").strip("\ufeff \t\xa0") for cell in self.cells]
        while names and not names[-1]:
            names.pop()
        return names

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter, as in a sentence."""
        return self.delimiter != " " and self.text.count(f"{self.delimiter} ") >= len(self.names) - 1 > 0

    def columns(self, field: str) -> list[int]:
        names = self.names
        if field.isdecimal() and not _are_column_numbers(names):  # a number is more likely to be data
            return []
        exact = [column for column, name in enumerate(names) if name == field]
        return exact or [column for column, name in enumerate(names) if name.casefold() == field.strip().casefold()]


def _are_column_numbers(names: list[str]) -> bool:
    """pandas writes such a header for columns that have no names."""
    filled = list(filter(None, names))
    return filled == list(map(str, range(len(filled))))


def quoting_of(reading: ReadOptions) -> int:
    return csv.QUOTE_NONE if reading.quoting == "none" else csv.QUOTE_MINIMAL


def _rows(lines: list[str], first: int, delimiter: str, reading: ReadOptions) -> Iterator[Row]:
    """Yields the rows from the line with the index `first`, up to one that has the field."""
    dialect = {"delimiter": delimiter, "skipinitialspace": delimiter != " ", "quoting": quoting_of(reading)}
    reader = csv.reader((line.replace("\0", " ") for line in lines[first:]), **dialect)  # type: ignore[arg-type]
    start = first
    for cells in reader:
        end = first + reader.line_num
        row = Row(cells, delimiter, "".join(lines[start:end]), end)
        yield row
        if row.columns(reading.field):
            return
        start = end


def _is_title(row: Row, header: Row, is_set_apart: bool) -> bool:
    """Tells whether a row above the header cannot be a row of the table.

    `is_set_apart` says that a blank row follows.
    """
    names = row.names
    if len(names) < len(header.names) or (row.is_spaced and not header.is_spaced):
        return True
    if len(names) == 1:
        return is_set_apart or " " in names[0]
    return is_set_apart and any(re.match(r"\d", name) for name in names)  # as in "Exported,2024-05-01"


def _has_only_a_title_above(rows: list[Row], other_delimiters: set[str]) -> bool:
    *above, header = rows
    last_blank = max((place for place, row in enumerate(above) if not row.names), default=-1)
    shared = [delimiter for delimiter in other_delimiters if delimiter in header.text]
    for place, row in enumerate(above):
        # Then the table has that other delimiter, and the field's name is a word in one of its cells.
        if any(re.search(rf"{re.escape(delimiter)}\S", row.text) for delimiter in shared):
            return False
        if not _is_title(row, header, place < last_blank):
            return False
    return True


def _missing(tables: list[list[Row]], field: str) -> str:
    firsts = sorted((row for rows in tables for row in rows[:5]), key=lambda row: row.end)
    likeliest = max(firsts, key=lambda row: (len(row.names) > 1, not row.is_spaced, bool(row.names)))
    message = missing_field(field, list(filter(None, likeliest.names)))
    if field.isdecimal():
        return f"{message} A table needs a header, and a column is chosen by its name."
    if len(likeliest.names) == 1:
        return f"{message} If they are not split correctly, give `delimiter`."
    return message


def find_header(lines: list[str], kind: str, reading: ReadOptions) -> Row:
    """Returns the first row of these lines that names the field."""
    declared = re.fullmatch(r"(?i)sep=([\t -!#-~])\s*", lines[0])  # as Excel reads it
    delimiters = reading.delimiter or (declared[1] if declared else _DELIMITERS[kind])
    first = 1 if declared and len(lines) > 1 else 0
    tables = [list(_rows(lines, first, delimiter, reading)) for delimiter in delimiters]
    naming = [rows for rows in tables if rows[-1].columns(reading.field)]
    if not naming:
        raise Unreadable(_missing(tables, reading.field))
    rows = min(naming, key=lambda rows: (rows[-1].end, -len(rows[-1].cells)))
    header = rows[-1]
    if not _has_only_a_title_above(rows, set(delimiters) - {header.delimiter}):
        hint = f"If line {header.end} is the header, delete the lines above it."
        raise Unreadable(f"{_missing(tables, reading.field)} {hint}")
    columns = header.columns(reading.field)
    if len(columns) > 1:
        raise Unreadable(f"{len(columns)} columns are named {reading.field!r}. Rename all but one.")
    return header
