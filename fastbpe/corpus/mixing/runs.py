"""Runs: the temporary files of a mix, each of which holds documents sorted by their random keys.

A run covers one of several equal ranges of keys, and divides that range into equal cells. The file has a directory
with the positions of each cell's rows and ids, then a row for each document, then the ids.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents import stores
from fastbpe.batch import TokenBatch
from fastbpe.corpus.mixing.chance import KEYS, Numbers
from fastbpe.corpus.shards.stored_shards import in_parts, read_array
from fastbpe.corpus.shards.writer import StagedFile

KEY, LENGTH, ORIGIN = 0, 1, slice(2, 4)  # the int64 columns of a row
ROW_BYTES = 32
_BYTES_AT_ONCE = 1 << 20  # so that they are still in the CPU's cache when they are written


class Documents(NamedTuple):
    """Sorted by key. Only the rows are in order: `starts` says where each document is in `ids`."""

    rows: Numbers
    starts: Numbers
    ids: npt.NDArray[Any]

    @classmethod
    def sorted(cls, rows: Numbers, starts: Numbers, ids: npt.NDArray[Any]) -> Documents:
        order = np.argsort(rows[:, KEY], kind="stable")
        return cls(rows.take(order, axis=0), starts[order], ids)

    def between(self, start: int, end: int) -> Documents:
        return Documents(self.rows[start:end], self.starts[start:end], self.ids)

    def offsets(self) -> Numbers:
        return np.append(0, np.cumsum(self.rows[:, LENGTH]))

    def batches(self) -> Iterator[tuple[TokenBatch, Numbers]]:
        """Yields the documents in order, in batches with their rows. A batch is overwritten by the next."""
        offsets = self.offsets()
        width = self.ids.itemsize
        starts = self.starts * width
        sizes = self.rows[:, LENGTH] * width
        buffer = np.empty(_BYTES_AT_ONCE // width, self.ids.dtype)
        for start, end in in_parts(offsets, len(buffer)):
            count = offsets[end] - offsets[start]
            if count > len(buffer):
                ids = self.ids[self.starts[start] :][:count]
            else:
                ids = buffer[:count]
                _core.gather(self.ids, starts[start:end], sizes[start:end], ids)
            yield TokenBatch(ids, offsets[start : end + 1] - offsets[start]), self.rows[start:end]


class KeyRange(NamedTuple):
    number: int
    ranges: int

    @property
    def bounds(self) -> tuple[int, int]:
        return self.number * KEYS // self.ranges, (self.number + 1) * KEYS // self.ranges


def overlapping(bounds: tuple[int, int], ranges: int) -> range:
    """Returns the numbers of the equal ranges that have keys between the bounds."""
    return range(((bounds[0] + 1) * ranges - 1) // KEYS, (bounds[1] * ranges - 1) // KEYS + 1)


def write_run(file: StagedFile, documents: Documents, keys: KeyRange, cells: int) -> Iterator[int]:
    """Yields the number of bytes of ids as it goes."""
    bounds = [(keys.number * cells + cell) * KEYS // (keys.ranges * cells) for cell in range(cells + 1)]
    firsts = documents.rows[:, KEY].searchsorted(bounds)
    rows = 16 * (cells + 1) + ROW_BYTES * firsts
    directory = np.column_stack([rows, rows[-1] + documents.offsets()[firsts] * documents.ids.itemsize])
    file.append(directory.tobytes())
    file.append(documents.rows.reshape(-1).data)
    for batch, _ in documents.batches():
        file.append(batch.ids.data)
        yield batch.ids.nbytes


def _directory(path: str, first: int, stop: int) -> Numbers:
    """Returns the positions of the rows and the ids, at the start and at the end of some cells."""
    entries = np.empty((stop - first + 1, 2), np.int64)
    read_array(path, 16 * first, entries)
    return entries[[0, -1]]


def count_run(path: str, cells: int, width: int) -> tuple[int, int]:
    """Returns the numbers of a run's documents and of its tokens."""
    rows, ids = _directory(path, cells, cells)[0].tolist()
    return (rows - 16 * (cells + 1)) // ROW_BYTES, (ids - rows) // width


def read_runs(paths: list[str], held: KeyRange, cells: int, wanted: tuple[int, int], dtype: np.dtype[Any]) -> Documents:
    """Returns the documents between two keys, from runs that all cover the range `held`."""
    overlap = overlapping(wanted, held.ranges * cells)
    base = held.number * cells
    first = max(overlap.start - base, 0)
    stop = min(overlap.stop - base, cells)
    parts = np.array(stores.each(paths[0], lambda path: _directory(path, first, stop), paths))
    sizes = (parts[:, 1] - parts[:, 0]) // (ROW_BYTES, dtype.itemsize)
    bounds = np.vstack([(0, 0), sizes.cumsum(axis=0)])
    rows = np.empty((bounds[-1, 0], ROW_BYTES // 8), np.int64)
    ids = np.empty(bounds[-1, 1], dtype)
    reads = [
        (path, int(part[0, column]), array[start[column] : end[column]])
        for path, part, (start, end) in zip(paths, parts, itertools.pairwise(bounds), strict=True)
        for column, array in enumerate((rows, ids))
    ]
    stores.each(paths[0], lambda read: read_array(*read, once=True), reads)
    documents = Documents.sorted(rows, np.cumsum(rows[:, LENGTH]) - rows[:, LENGTH], ids)
    return documents.between(*documents.rows[:, KEY].searchsorted(wanted))
