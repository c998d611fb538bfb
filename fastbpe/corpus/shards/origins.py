"""manifest.origins: the file and the line that each document came from.

The file is a header, then blocks of BLOCK_DOCUMENTS documents, then the int64 positions that bound the blocks.
A block is a header and three columns of little-endian integers, with a row for each run of consecutive lines:
the run's first document, its file and its first line. If every document has a row, the first column is left out.
Files are numbered as in `manifest.origin_files`.
"""

from __future__ import annotations

import io
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from fastbpe._documents import stores
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.stored_shards import damaged, read_array

VERSION = 1
BLOCK_DOCUMENTS = 1 << 16
_MAGIC = b"FBPEORIG"
_HEADER = struct.Struct("<8sI")
_BLOCK_HEADER = struct.Struct("<IIBB")  # documents, rows, and the bytes in each file number and each line
_LARGEST_BLOCK = _BLOCK_HEADER.size + 18 * BLOCK_DOCUMENTS
Origins: TypeAlias = "npt.NDArray[np.int64]"  # a row for each document: its file and its line


def unrecorded(documents: int) -> Origins:
    return np.zeros((documents, 2), np.int64)


def encode(origins: Origins) -> Iterator[bytes]:
    """Yields the origins as the blocks of the file."""
    for start in range(0, len(origins), BLOCK_DOCUMENTS):
        files, lines = origins[start : start + BLOCK_DOCUMENTS].T
        # Documents with no origin all have line 0, and make one run.
        is_next = (files[1:] == files[:-1]) & (lines[1:] == lines[:-1] + (lines[:-1] > 0))
        firsts = np.flatnonzero(np.append(True, ~is_next))
        columns = [files, lines] if 2 * len(firsts) > len(files) else [files[firsts], lines[firsts]]
        widths = [np.min_scalar_type(column.max()).itemsize for column in columns]
        header = _BLOCK_HEADER.pack(len(files), len(columns[0]), *widths)
        runs = firsts.astype("<u2").tobytes() if len(columns[0]) < len(files) else b""
        yield header + runs + b"".join(c.astype(f"<u{w}").tobytes() for c, w in zip(columns, widths, strict=True))


def decode(file: BinaryIO, name: str) -> Iterator[Origins]:
    """Yields the origins of each block, up to the end of the file."""
    while header := file.read(_BLOCK_HEADER.size):
        documents, rows, *widths = _BLOCK_HEADER.unpack(header.ljust(_BLOCK_HEADER.size, b"\0"))
        if not 0 < rows <= documents <= BLOCK_DOCUMENTS or not {*widths} <= {1, 2, 4, 8}:
            raise damaged(name)
        columns = []
        if rows < documents:
            widths.insert(0, 2)  # of the column of each run's first document
        for width in widths:
            data = file.read(rows * width)
            if len(data) < rows * width:
                raise damaged(name)
            columns.append(np.frombuffer(data, f"<u{width}").astype(np.int64))
        origins = np.column_stack(columns[-2:])
        if rows < documents:
            counts = np.diff(columns[0], append=documents)
            if columns[0][0] or counts.min() < 1:
                raise damaged(name)
            origins = np.repeat(origins, counts, axis=0)
            origins[:, 1] += (np.arange(documents) - np.repeat(columns[0], counts)) * (origins[:, 1] > 0)
        yield origins


def _whole_blocks(parts: Iterable[Origins]) -> Iterator[bytes]:
    pending: list[Origins] = []
    count = 0
    for part in parts:
        pending.append(part)
        count = count + len(part)
        if count >= BLOCK_DOCUMENTS:
            joined = np.concatenate(pending)
            count = count % BLOCK_DOCUMENTS
            yield from encode(joined[: len(joined) - count])
            pending = [joined[len(joined) - count :]]
    if count:
        yield from encode(np.concatenate(pending))


def write(parts: Iterable[Origins], append: Callable[[bytes], None]) -> None:
    append(_HEADER.pack(_MAGIC, VERSION))
    positions = [_HEADER.size]
    for block in _whole_blocks(parts):
        append(block)
        positions.append(positions[-1] + len(block))
    append(np.array(positions, "<i8").tobytes())


class OriginsFile(NamedTuple):
    path: str
    size: int
    documents: int
    files: int

    @classmethod
    def of(cls, folder: str, content: manifest.Manifest) -> OriginsFile | None:
        file = content.get("origins")
        if not file:
            return None
        files = len(manifest.origin_files(content))
        return cls(stores.join(folder, file["name"]), file["bytes"], content["documents"], files)

    def _bytes(self, start: int, size: int) -> bytes:
        data = np.empty(size, np.uint8)
        read_array(self.path, start, data)
        return data.tobytes()

    def read(self, start: int, end: int) -> Origins:
        """Returns the origins of a range of documents that is not empty."""
        magic, version = _HEADER.unpack(self._bytes(0, _HEADER.size))
        if magic == _MAGIC and version != VERSION:
            raise ValueError(
                f"{self.path} is in format {version}, and this release reads format {VERSION}. Upgrade fastbpe."
            )
        first = start // BLOCK_DOCUMENTS
        stop = -(-end // BLOCK_DOCUMENTS)
        table = self.size - 8 * (-(-self.documents // BLOCK_DOCUMENTS) + 1)
        if magic != _MAGIC or table < 0:
            raise damaged(self.path)
        low, *_, high = np.frombuffer(self._bytes(table + 8 * first, 8 * (stop - first + 1)), "<i8").tolist()
        if not 0 <= low < high <= min(table, low + (stop - first) * _LARGEST_BLOCK):
            raise damaged(self.path)
        blocks = list(itertools.islice(decode(io.BytesIO(self._bytes(low, high - low)), self.path), stop - first))
        origins = np.concatenate(blocks)
        expected = min(stop * BLOCK_DOCUMENTS, self.documents) - first * BLOCK_DOCUMENTS
        if len(origins) != expected or origins.min() < 0 or origins[:, 0].max() >= self.files:
            raise damaged(self.path)
        return origins[start - first * BLOCK_DOCUMENTS :][: end - start]


class OriginReader:
    """Keeps the last block, so that reading in order is fast."""

    def __init__(self, folder: str, content: manifest.Manifest) -> None:
        self._file = OriginsFile.of(folder, content)
        self._paths = manifest.origin_files(content)
        self._last = (-1, unrecorded(0))

    def find(self, document: int) -> tuple[str, int] | None:
        if not self._file:
            return None
        first, block = self._last
        start = document - document % BLOCK_DOCUMENTS
        if first != start:
            block = self._file.read(start, min(start + BLOCK_DOCUMENTS, self._file.documents))
            self._last = start, block
        file, line = block[document - start].tolist()
        path = self._paths[file]
        return None if path is None else (path, line)
