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

from fastbpe.corpus import parquet
from fastbpe.corpus.reading import BLOCK_BYTES, Block, Reading, Source, Unreadable
from fastbpe.corpus.streams import Stream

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


def _mistake(start: bytes, reading: Reading) -> str | None:
    """What a file is, if it would be read as plain text without a fault, and wrongly."""
    if start[:512].count(0) > max(len(start[:512]) // 8, 1):
        return "it is binary, a tar file, or UTF-16 without a byte-order mark. Save it as UTF-8."
    if reading.split == "line" and b"\n" not in start and b"\r" in start.rstrip():
        return "its lines end in a bare carriage return. Save it with LF or CRLF."
    if not reading.input_format and re.match(rb'\s*\{ ?".*\}\r?\n\s*(\{ ?"|\Z)', start):
        return "it looks like JSONL, but is not named so. Give --input-format jsonl, or text."
    return None


def _checked(chunks: Iterator[bytes], reading: Reading) -> Iterator[bytes]:
    start = next(chunks, b"")
    if mistake := _mistake(start, reading):
        raise Unreadable(f"none of this file can be read: {mistake}")
    return itertools.chain([start] * bool(start), chunks)


def _text_blocks(
    stream: Stream, kind: str, reading: Reading, from_start: bool, divide: Divide | None
) -> Iterator[Block]:
    limit, too_long = reading.max_record_bytes, Unreadable(reading.too_long(kind))
    chunks = stream.chunks()
    count = 0
    groups: Iterator[tuple[Records, list[int] | None]]
    try:
        if from_start and kind == "text":
            chunks = _checked(chunks, reading)
        if reading.by_line(kind):
            groups = _lines(chunks, limit, too_long)
        elif reading.separator:
            groups = _separated(chunks, limit, too_long, _Separator(reading.separator))
        elif divide:
            groups = _divided(chunks, limit, too_long, divide)
        else:
            groups = _whole(chunks, limit, too_long)
        for records, lines in groups:
            yield Block(records, count, lines, stream.take_consumed())
            count += len(records)
    except Unreadable as cause:
        yield Block([cause], count, None, stream.take_consumed())


def _open(source: Source) -> contextlib.AbstractContextManager[BinaryIO]:
    if source.path != "-":
        return open(source.path, "rb")
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file instead.")
    return contextlib.nullcontext(sys.stdin.buffer)


def read_blocks(
    source: Source, reading: Reading, span: tuple[int, int] | None = None, divide: Divide | None = None
) -> Iterator[Block]:
    """With `span`, only the lines or row groups that begin in that range of bytes.

    With `divide`, a file that is one document comes in parts.
    """
    with _open(source) as file:
        if source.kind == "parquet":
            yield from parquet.read_blocks(file, reading.field, span)
            return
        if span and span[0] and source.kind == "text":
            try:
                _checked(Stream(file, source.path).chunks(), reading)
            except Unreadable:
                return  # the first span reports it
            file.seek(0)
        stream = Stream(file, source.path)
        if span:
            stream.narrow(*span)
        yield from _text_blocks(stream, source.kind, reading, not span or not span[0], divide)


def lines_before(source: Source, position: int) -> int:
    """How many lines begin before a position, which is not 0."""
    with open(source.path, "rb") as file:
        sizes = (min(BLOCK_BYTES, position - 1 - at) for at in range(0, position - 1, BLOCK_BYTES))
        return 1 + sum(file.read(size).count(b"\n") for size in sizes)
