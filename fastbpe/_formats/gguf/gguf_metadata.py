"""Reading the metadata of a GGUF file. The tensors come after it, and are never touched."""

from __future__ import annotations

import os
import struct
from typing import Any, BinaryIO

from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import damaged, unsupported

MAGIC = b"GGUF"
MAX_KEYS = 100_000
MAX_DEPTH = 8
STRING, ARRAY = 8, 9
_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_CHUNK = 1 << 20
_LENGTH = struct.Struct("<Q").unpack_from


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        self.data = bytearray()
        self.at = 0
        self._values = 0
        file.seek(0)

    def need(self, size: int) -> None:
        if self.at + size > self._size:
            damaged("it ends inside its metadata")
        if self.at + size > limits.MAX_FILE_BYTES:
            raise limits.OverLimit("its metadata has over 512 MiB, which is the limit.")
        if self.at + size > len(self.data):
            self.data += self._file.read(self.at + size - len(self.data) + _CHUNK)

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        size = count * struct.calcsize(code)
        self.need(size)
        self.at += size
        return struct.unpack_from(f"<{count}{code}", self.data, self.at - size)

    def strings(self, count: int) -> list[bytes]:
        found, data = [], self.data
        for _ in range(count):
            if self.at + 8 > len(data):
                self.need(8)
            (size,) = _LENGTH(data, self.at)
            if self.at + 8 + size > len(data):
                self.need(8 + size)
            self.at += 8 + size
            found.append(bytes(data[self.at - size : self.at]))
        return found

    def values(self, kind: int, count: int, depth: int = 0) -> list[Any]:
        self._values += count
        if self._values > limits.MAX_JSON_VALUES or depth > MAX_DEPTH:
            raise limits.OverLimit(
                f"its metadata has over {limits.MAX_JSON_VALUES:,} values or {MAX_DEPTH} levels, which is the limit."
            )
        if kind == STRING:
            return self.strings(count)
        if kind == ARRAY:
            self._values += 20 * count  # each takes that much longer to read
            return [self.values(self.numbers("I")[0], self.numbers("Q")[0], depth + 1) for _ in range(count)]
        return (
            list(self.numbers(_NUMBERS[kind], count)) if kind in _NUMBERS else damaged(f"it has a value of type {kind}")
        )


def read(file: BinaryIO) -> tuple[dict[str, Any], bytes]:
    """Returns the values by their keys, with strings as bytes, and also the bytes that they were read from."""
    reader = _Reader(file)
    _, version = reader.numbers("I", 2)
    if version not in (2, 3):
        unsupported("a big-endian GGUF file" if version in (2 << 24, 3 << 24) else f"version {version} of GGUF")
    _, count = reader.numbers("Q", 2)
    if count > MAX_KEYS:
        raise limits.OverLimit(f"its metadata has over {MAX_KEYS:,} keys, which is the limit.")
    metadata: dict[str, Any] = {}
    for _ in range(count):
        key = reader.strings(1)[0].decode(errors="replace")
        if key in metadata:
            damaged(f"it has the key {key!r:.60} twice")
        (metadata[key],) = reader.values(reader.numbers("I")[0], 1)
    return metadata, bytes(reader.data[: reader.at])
