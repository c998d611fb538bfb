"""A file's content as chunks of UTF-8, however it was compressed or saved."""

from __future__ import annotations

import codecs
import itertools
import sys
from collections.abc import Iterator
from typing import BinaryIO

from fastbpe._documents import compression, json_arrays, mistakes
from fastbpe._documents.names import COMPRESSED
from fastbpe._documents.options import BLOCK_BYTES, ReadOptions, Unreadable
from fastbpe._util.text_files import byte_order_mark


class Stream:
    """Reads from the start of a file, which may be a pipe."""

    def __init__(self, file: BinaryIO, name: str, reading: ReadOptions) -> None:
        self._file = file
        self.name = name
        self._reading = reading
        self._head = self._unread = file.read(mistakes.HEAD_BYTES)
        self._left = sys.maxsize
        self._consumed = 0
        self._inside = False
        self._decompress = compression.decompressor_for(self._head)
        self.is_compressed = self._decompress is not None

    def take_consumed(self) -> int:
        consumed = self._consumed
        self._consumed = 0
        return consumed

    def _codec(self, start: bytes) -> tuple[bytes, str]:
        """Returns the byte-order mark, which may be empty, and the codec of what follows it."""
        mark, codec = byte_order_mark(start)
        return mark, codec if mark else self._reading.text_encoding or codec

    def narrow(self, start: int, end: int, *, is_json: bool) -> None:
        """Keeps to the lines that begin in a range. Where they cannot be found, the first range has them all."""
        mark, codec = self._codec(self._head)
        if self._decompress or codec != "utf-8" or (is_json and json_arrays.may_be_an_array(self._head[len(mark) :])):
            if start:
                self._decompress = None
                self._left = 0
            return
        first = self._next_line(start, end) if start else 0
        self._left = self._next_line(end, sys.maxsize) - first if first < end else 0
        self._unread = b""
        self._inside = bool(start)
        self._file.seek(first)

    def _next_line(self, position: int, stop: int) -> int:
        self._file.seek(position - 1)
        while self._file.tell() < stop and (part := self._file.readline(BLOCK_BYTES)) and not part.endswith(b"\n"):
            pass
        return self._file.tell()

    def read(self, size: int) -> bytes:
        """Returns the bytes as they are stored."""
        size = min(size, self._left)
        data = self._unread[:size]
        self._unread = self._unread[size:]
        data += self._file.read(size - len(data))
        self._left -= len(data)
        self._consumed += len(data)
        return data

    def _decompressed(self) -> Iterator[bytes]:
        size = min(BLOCK_BYTES, max(self._reading.max_record_bytes, 1 << 20))  # a low limit must also bound the memory
        if self._decompress:
            return self._decompress(self, size)
        if not self._inside and (mistake := mistakes.in_stored_bytes(self._head, self.name, self._reading)):
            raise Unreadable(mistake)
        if compression.is_cut_in_magic(self._head) and self.name.lower().endswith(COMPRESSED):
            raise Unreadable(compression.CUT_SHORT)
        return iter(lambda: self.read(size), b"")

    def chunks(self) -> Iterator[bytes]:
        """No chunk is empty. They are not checked to be UTF-8."""
        chunks = self._decompressed()
        if self._inside:
            yield from chunks
            return
        start = b""
        while len(start) < 4 and (chunk := next(chunks, b"")):
            start += chunk
        mark, codec = self._codec(start)
        chunks = itertools.chain([start[len(mark) :]], chunks)
        yield from filter(None, chunks if codec == "utf-8" else _as_utf8(chunks, codec))


def _as_utf8(chunks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    """What cannot be decoded becomes a lone surrogate, which spoils its own record and not the rest of the file."""
    errors = "surrogatepass" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"
    try:
        for text in codecs.iterdecode(chunks, codec, errors):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise Unreadable(f"not valid {codec.upper()} here or after ({reason}). Save it as UTF-8.") from None
