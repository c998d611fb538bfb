"""Dividing a file into records, without ever holding much more than the longest that is allowed."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from fastbpe import _core
from fastbpe._documents import columns, delimited, json_arrays, mistakes, stores
from fastbpe._documents.options import (
    BLOCK_BYTES,
    DELIMITED,
    InputFile,
    ReadOptions,
    RecordBlock,
    Unreadable,
    null_record,
)
from fastbpe._documents.packed import Packed
from fastbpe._documents.peeking import peek
from fastbpe._documents.stores import ranges
from fastbpe._documents.stores.base import Entry
from fastbpe._documents.streams import Stream
from fastbpe._encoding.inputs import replace_surrogates
from fastbpe._util.arrays import as_array
from fastbpe.chat.plain_data import plain

_START_BYTES = 4096
Records = Sequence[bytes | Unreadable]
Divide = Callable[[bytes, int, int], int]  # a place between the two where a text may be divided, or else the second


def _lines(chunks: Iterator[bytes], limit: int, too_long: Unreadable) -> Iterator[tuple[Records, None]]:
    """Yields the lines in blocks, each with its line break."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        tail = chunk
        ends = as_array(_core.line_ends(chunk), "i8")
        if len(ends):
            first = [] if size > limit else [b"".join([*pending, chunk[: ends[0]]])]
            pending = []
            size = 0
            tail = chunk[ends[-1] :]
            yield first, None
            yield Packed(chunk, ends), None
        if size <= limit:
            pending.append(tail)
            size += len(tail)
            if size > limit:
                pending = []
                yield [too_long], None
        else:
            yield [], None  # so that the reader can be stopped, and shows progress
    if 0 < size <= limit:
        yield [b"".join(pending)], None


def _whole(chunks: Iterator[bytes], limit: int, too_long: Unreadable) -> Iterator[tuple[Records, None]]:
    content = io.BytesIO()
    for chunk in chunks:
        if content.tell() + len(chunk) > limit:
            raise too_long
        content.write(chunk)
    if content.tell():
        yield [content.getvalue()], None


def _divided(
    chunks: Iterator[bytes], limit: int, too_long: Unreadable, divide: Divide
) -> Iterator[tuple[Records, list[int]]]:
    pending: list[bytes] = []
    size, line = 0, 1
    try:
        for chunk in chunks:
            stop = len(chunk) - 4  # the last character may be cut
            if stop > 0 and (at := divide(chunk, stop // 2, stop)) < stop:
                record = b"".join([*pending, chunk[:at]])
                yield [record], [line]
                pending = []
                size = 0
                line = line + record.count(b"\n")
                chunk = chunk[at:]
            pending.append(chunk)
            size += len(chunk)
            if size > limit:
                raise too_long
        yield [b"".join(pending)], [line]
    except Unreadable as cause:
        yield [cause], [line]


class _Separator:
    """Its line breaks match CRLF too. If it starts or ends with one, the blank lines on that side belong to it."""

    def __init__(self, text: str) -> None:
        data = os.fsencode(text).replace(b"\r\n", b"\n")
        self._leads = data.startswith(b"\n")
        self._trails = data.endswith(b"\n")
        self.longest = 2 * len(data)
        self.search = re.compile(re.escape(data[:1]) + self._either_break(data[1:])).search
        # A separator that is a line of its own needs no break before it at the start, nor after it at the end.
        core = self._either_break(data.strip(b"\n"))
        self._opening = re.compile(core + rb"(\r?\n|\Z)").match if core and self._leads and self._trails else None
        self._closing = re.compile(b"\n" * self._leads + core + rb"\Z").search if core and self._trails else None

    @staticmethod
    def _either_break(data: bytes) -> bytes:
        return rb"\r?\n".join(map(re.escape, data.split(b"\n")))

    def trim(self, record: bytes, *, last: bool = False) -> tuple[bytes, int]:
        """Returns the text, and the number of lines that were dropped before it."""
        text = record.lstrip(b"\r\n") if self._trails else record
        while self._opening and (match := self._opening(text)):
            text = text[match.end() :].lstrip(b"\r\n")
        dropped = record.count(b"\n", 0, len(record) - len(text))
        if last and self._closing and (match := self._closing(text, max(len(text) - self.longest, 0))):
            text = text[: match.start()]
        return text.rstrip(b"\r\n") if self._leads else text, dropped


def _separated(
    chunks: Iterator[bytes], limit: int, too_long: Unreadable, separator: _Separator
) -> Iterator[tuple[Records, list[int]]]:
    pending = bytearray()
    line = 1
    refused = False
    try:
        for chunk in chunks:
            start = 0
            searched = max(len(pending) - separator.longest, 0)
            pending += chunk
            records: list[bytes | Unreadable] = []
            lines = []
            while match := separator.search(pending, max(start, searched)):
                if not refused:
                    text, dropped = separator.trim(bytes(pending[start : match.start()]))
                    records.append(too_long if match.start() - start > limit else text)
                    lines.append(line + dropped)
                line += pending.count(b"\n", start, match.end())
                start = match.end()
                refused = False
            if not refused and len(pending) - start > limit + separator.longest:
                records.append(too_long)
                lines.append(line)
                refused = True
            if refused and (kept := len(pending) - separator.longest) > start:
                line += pending.count(b"\n", start, kept)
                start = kept
            del pending[:start]
            yield records, lines
    except Unreadable as cause:
        yield [cause], [line]
        return
    if not refused:
        text, dropped = separator.trim(bytes(pending), last=True)
        yield [too_long if len(pending) > limit else text], [line + dropped]


def _checked(stream: Stream, reading: ReadOptions) -> Iterator[bytes]:
    """Returns the chunks of a file of plain text, once its start shows that it is plain text."""

    def is_enough(start: bytearray) -> bool:
        if len(start) < _START_BYTES:
            return False
        if reading.input_format or len(start) > reading.max_record_bytes or not mistakes.JSON_START.match(start):
            return True
        # To tell JSONL, the whole first line is needed, and a little of the second.
        return start.find(b"\n", 0, len(start) - _START_BYTES) >= 0

    start, chunks = peek(stream.chunks(), is_enough)
    if mistake := mistakes.in_plain_text(start, stream.name, reading, stream.is_compressed):
        raise Unreadable(f"none of this file can be read: {mistake}")
    return chunks


def _text_blocks(
    stream: Stream, kind: str, reading: ReadOptions, from_start: bool, divide: Divide | None
) -> Iterator[RecordBlock]:
    limit = reading.max_record_bytes
    too_long = Unreadable(reading.too_long(kind))
    count = 0
    unit = "line"
    groups: Iterator[tuple[Records, list[int] | None]]
    try:
        chunks = _checked(stream, reading) if from_start and kind == "text" else stream.chunks()
        if from_start and kind == "jsonl":
            chunks, unit = json_arrays.json_lines(chunks, stream.name)
        if kind in DELIMITED:
            groups = delimited.read_rows(chunks, kind, reading)
        elif reading.by_line(kind):
            groups = _lines(chunks, limit, too_long)
        elif reading.separator:
            groups = _separated(chunks, limit, too_long, _Separator(reading.separator))
        elif divide:
            groups = _divided(chunks, limit, too_long, divide)
        else:
            groups = _whole(chunks, limit, too_long)
        for records, lines in groups:
            yield RecordBlock(records, count, lines, stream.take_consumed(), unit)
            count += len(records)
    except Unreadable as cause:
        yield RecordBlock([cause], count, None, stream.take_consumed(), unit)


def _given_blocks(texts: Iterator[Any], skip_empty: bool) -> Iterator[RecordBlock]:
    records: list[bytes | Unreadable] = []
    count = size = 0
    for text in texts:
        if isinstance(text, str):
            try:
                text = text.encode()
            except UnicodeEncodeError:
                text = replace_surrogates(text).encode()
        elif not isinstance(text, bytes) and text is not None:
            raise TypeError(f"Text {count + len(records) + 1} must be str or bytes, not {type(text).__name__}.")
        records.append(null_record("it is None", skip_empty) if text is None else text)
        size += len(text or b"")
        if size + 64 * len(records) > BLOCK_BYTES // 2:
            yield RecordBlock(records, count, None, size, "text")
            records, count, size = [], count + len(records), 0
    yield RecordBlock(records, count, None, size, "text")


def _as_json(record: Any) -> str:
    return json.dumps(plain(record))


def _open(source: InputFile) -> contextlib.AbstractContextManager[BinaryIO]:
    if source.etag is not None:
        entry = Entry(source.path, source.size or 0, source.etag, source.revision)
        fetch = stores.remote(source.path).ranges(entry)
        return ranges.open_ranges(fetch, entry.size, reads_ahead=source.kind != "parquet")
    if source.path != "-":
        return open(source.path, "rb")
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file instead.")
    return contextlib.nullcontext(sys.stdin.buffer)


def _file_blocks(
    file: BinaryIO, source: InputFile, reading: ReadOptions, span: tuple[int, int] | None, divide: Divide | None
) -> Iterator[RecordBlock]:
    if source.kind == "parquet":
        return columns.parquet_blocks(file, reading, span)
    if source.kind == "arrow":
        return columns.arrow_blocks(file, reading)
    if span and span[0] and source.kind == "text":
        try:
            _checked(Stream(file, source.path, reading), reading)
        except Unreadable:
            return iter(())  # the first span reports it
        file.seek(0)
    stream = Stream(file, source.path, reading)
    if span:
        stream.narrow(*span, is_json=source.kind == "jsonl")
    return _text_blocks(stream, source.kind, reading, not span or not span[0], divide)


def read_blocks(
    source: InputFile, reading: ReadOptions, span: tuple[int, int] | None = None, divide: Divide | None = None
) -> Iterator[RecordBlock]:
    """Yields the records in blocks.

    With `span`, it reads only the lines or row groups that begin in that range of bytes.

    With `divide`, a file that is one document comes in parts.
    """
    if source.texts is not None:
        texts = map(_as_json, source.texts) if reading.record_fields else source.texts
        yield from _given_blocks(texts, reading.skip_empty)
        return
    with _open(source) as file:
        for block in _file_blocks(file, source, reading, span, divide):
            ranges.raise_failure(file)
            yield block
        ranges.raise_failure(file)


def lines_before(source: InputFile, position: int) -> int:
    """Returns how many lines begin before a position, which is not 0."""
    with _open(source) as file:
        sizes = (min(BLOCK_BYTES, position - 1 - at) for at in range(0, position - 1, BLOCK_BYTES))
        return 1 + sum(file.read(size).count(b"\n") for size in sizes)
