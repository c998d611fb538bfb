"""Dividing a file into records, without ever holding much more than the longest that is allowed."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from fastbpe.corpus.input import mistakes, parquet
from fastbpe.corpus.input.options import BLOCK_BYTES, InputFile, ReadOptions, RecordBlock, Unreadable
from fastbpe.corpus.input.streams import Stream

_START_BYTES = 4096
Records = Sequence[bytes | Unreadable]
Divide = Callable[[bytes, int, int], int]  # a place between the two where a text may be divided, or else the second


def _lines(chunks: Iterator[bytes], limit: int, too_long: Unreadable) -> Iterator[tuple[Records, None]]:
    """Each with its line break."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        lines = io.BytesIO(chunk).readlines()
        tail = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[:1] = [] if size > limit else [b"".join([*pending, lines[0]])]
            pending, size = [], 0
            yield lines, None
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
                pending, size, line, chunk = [], 0, line + record.count(b"\n"), chunk[at:]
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
        self._leads, self._trails = data.startswith(b"\n"), data.endswith(b"\n")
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
    pending, line, refused = bytearray(), 1, False
    try:
        for chunk in chunks:
            start, searched = 0, max(len(pending) - separator.longest, 0)
            pending += chunk
            records: list[bytes | Unreadable] = []
            lines = []
            while match := separator.search(pending, max(start, searched)):
                if not refused:
                    text, dropped = separator.trim(bytes(pending[start : match.start()]))
                    records.append(too_long if match.start() - start > limit else text)
                    lines.append(line + dropped)
                line += pending.count(b"\n", start, match.end())
                start, refused = match.end(), False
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


def _failing(cause: Unreadable) -> Iterator[bytes]:
    yield from ()
    raise cause


def _checked(stream: Stream, reading: ReadOptions) -> Iterator[bytes]:
    """The chunks of a file of plain text, once its start shows that it is plain text."""
    chunks = stream.chunks()
    start = bytearray(next(chunks, b""))
    ends = [0, len(start)] if start else [0]
    try:
        # To tell JSONL, the whole first line is needed, and a little of the second.
        line_end, searched = -1, 0
        while len(start) < _START_BYTES or (mistakes.JSON_START.match(start) and not reading.input_format):
            line_end, searched = start.find(b"\n", searched) if line_end < 0 else line_end, len(start)
            if 0 <= line_end < len(start) - _START_BYTES or len(start) > max(reading.max_record_bytes, _START_BYTES):
                break
            if not (chunk := next(chunks, b"")):
                break
            start += chunk
            ends.append(len(start))
    except Unreadable as cause:
        chunks = _failing(cause)  # the text before the fault comes first
    if mistake := mistakes.in_plain_text(data := bytes(start), stream.name, reading, stream.is_compressed):
        raise Unreadable(f"none of this file can be read: {mistake}")
    return itertools.chain((data[at:end] for at, end in itertools.pairwise(ends)), chunks)


def _text_blocks(
    stream: Stream, kind: str, reading: ReadOptions, from_start: bool, divide: Divide | None
) -> Iterator[RecordBlock]:
    limit, too_long = reading.max_record_bytes, Unreadable(reading.too_long(kind))
    count = 0
    groups: Iterator[tuple[Records, list[int] | None]]
    try:
        chunks = _checked(stream, reading) if from_start and kind == "text" else stream.chunks()
        if reading.by_line(kind):
            groups = _lines(chunks, limit, too_long)
        elif reading.separator:
            groups = _separated(chunks, limit, too_long, _Separator(reading.separator))
        elif divide:
            groups = _divided(chunks, limit, too_long, divide)
        else:
            groups = _whole(chunks, limit, too_long)
        for records, lines in groups:
            yield RecordBlock(records, count, lines, stream.take_consumed())
            count += len(records)
    except Unreadable as cause:
        yield RecordBlock([cause], count, None, stream.take_consumed())


def _open(source: InputFile) -> contextlib.AbstractContextManager[BinaryIO]:
    if source.path != "-":
        return open(source.path, "rb")
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file instead.")
    return contextlib.nullcontext(sys.stdin.buffer)


def read_blocks(
    source: InputFile, reading: ReadOptions, span: tuple[int, int] | None = None, divide: Divide | None = None
) -> Iterator[RecordBlock]:
    """With `span`, only the lines or row groups that begin in that range of bytes.

    With `divide`, a file that is one document comes in parts.
    """
    with _open(source) as file:
        if source.kind == "parquet":
            yield from parquet.read_blocks(file, reading.field, span)
            return
        if span and span[0] and source.kind == "text":
            try:
                _checked(Stream(file, source.path, reading), reading)
            except Unreadable:
                return  # the first span reports it
            file.seek(0)
        stream = Stream(file, source.path, reading)
        if span:
            stream.narrow(*span)
        yield from _text_blocks(stream, source.kind, reading, not span or not span[0], divide)


def lines_before(source: InputFile, position: int) -> int:
    """How many lines begin before a position, which is not 0."""
    with open(source.path, "rb") as file:
        sizes = (min(BLOCK_BYTES, position - 1 - at) for at in range(0, position - 1, BLOCK_BYTES))
        return 1 + sum(file.read(size).count(b"\n") for size in sizes)
