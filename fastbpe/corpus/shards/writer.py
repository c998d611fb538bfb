"""Writing one shard, so that it appears whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents import stores
from fastbpe.batch import TokenBatch
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import (
    IDS,
    INDEX,
    MASK,
    NPY_HEADER_BYTES,
    OFFSETS_AT_ONCE,
    Layout,
    Written,
    npy_header,
)

_WRITEBACK_BYTES = 8 << 20


class Rows(NamedTuple):
    """Documents as a shard takes them. Document i has the values from `offsets[i]` to `offsets[i + 1]` of a column."""

    offsets: npt.NDArray[np.int64]
    columns: dict[str, npt.NDArray[Any]]  # by role, as in the layout

    @classmethod
    def of(cls, batch: TokenBatch) -> Rows:
        return cls(batch.offsets, {IDS: batch.ids} if batch.mask is None else {IDS: batch.ids, MASK: batch.mask})

    @property
    def documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        return self.offsets.item(-1) - self.offsets.item(0)

    def between(self, start: int, end: int) -> Rows:
        return Rows(self.offsets[start : end + 1], self.columns)

    def column(self, role: str) -> npt.NDArray[Any]:
        return self.columns[role][self.offsets[0] : self.offsets[-1]]

    def only(self, kept: npt.NDArray[np.bool_]) -> Rows:
        """Returns the documents for which `kept` is true."""
        lengths = np.diff(self.offsets)
        tokens = np.repeat(kept, lengths)
        return Rows(np.append(0, np.cumsum(lengths[kept])), {role: self.column(role)[tokens] for role in self.columns})


def read_offsets(file: BinaryIO, documents: int) -> Iterator[npt.NDArray[np.int64]]:
    """Reads an .offsets.npy in runs. Each run starts with the last offset of the one before."""
    for start in range(0, documents, OFFSETS_AT_ONCE):
        file.seek(NPY_HEADER_BYTES + 8 * start)
        yield np.frombuffer(file.read(8 * (min(OFFSETS_AT_ONCE, documents - start) + 1)), "<i8")


class StagedFile:
    """A file that is written on the local disk, and then published in one step."""

    def __init__(self, scratch: str, name: str) -> None:
        self._store = stores.of(scratch)
        self._is_local = not stores.is_remote(scratch)
        self.file = self._store.stage(scratch, name)
        self.size = self._written_back = 0

    def append(self, data: bytes | memoryview) -> None:
        self.size += self.file.write(data)
        if self._is_local and self.size - self._written_back > _WRITEBACK_BYTES:
            # The disk then works while we do, and syncing has little left to wait for.
            _core.start_writeback(self.file.fileno(), self._written_back, self.size - self._written_back)
            self._written_back = self.size

    def seal(self, name: str) -> manifest.File:
        """Takes the checksum while the disk is busy."""
        self.file.flush()
        with ThreadPoolExecutor(1) as disk:
            flushed = disk.submit(self._store.flush, self.file)
            description = manifest.describe_file(self.file, name)
            flushed.result()
        return description

    def publish(self, folder: str, name: str) -> None:
        self.file.flush()
        self._store.flush(self.file)
        self._store.publish([(self.file, name)], folder)

    def discard(self) -> None:
        self._store.discard(self.file)

    def __enter__(self) -> StagedFile:
        return self

    def __exit__(self, *error: object) -> None:
        self.discard()


class ShardWriter:
    """Writes a shard's files in `scratch`, and holds nothing in memory."""

    def __init__(self, layout: Layout, scratch: str, stem: str) -> None:
        self.documents = 0
        self.tokens = 0
        self._layout = layout
        self._scratch = scratch
        self._stem = stem
        self._staged: list[StagedFile] = []
        self._by_role: dict[str, StagedFile] = {}

    def _stage(self, role: str, header: bytes) -> None:
        staged = StagedFile(self._scratch, f"{self._stem}.{role}")
        self._staged.append(staged)
        self._by_role[role] = staged
        staged.append(header)

    def add_documents(self, offsets: npt.NDArray[np.int64]) -> None:
        """Adds the documents that `offsets` bounds. Their values follow in `add_values`."""
        if not self._staged:
            for column in self._layout.columns:
                self._stage(column, self._layout.header(column, 0))
            self._stage(INDEX, bytes(NPY_HEADER_BYTES + 8))
        ends = offsets[1:] + (self.tokens - offsets[0])
        self._by_role[INDEX].append(ends.astype("<i8", copy=False).data)
        self.documents += len(offsets) - 1
        self.tokens += offsets.item(-1) - offsets.item(0)
        if self.tokens > self._layout.most_tokens:
            raise ValueError(
                f"A file of {self._layout.format} holds at most {self._layout.most_tokens:,} tokens. Leave out "
                "`single`, or use another format."
            )

    def add_values(self, column: str, values: npt.NDArray[Any]) -> None:
        self._by_role[column].append(values.astype(self._layout.columns[column], copy=False).data)

    def add(self, rows: Rows) -> None:
        self.add_documents(rows.offsets)
        for column in self._layout.columns:
            self.add_values(column, rows.column(column))

    def _named_files(self) -> list[tuple[StagedFile, str]]:
        return [(self._by_role[role], self._stem + ending) for role, ending in self._layout.files.items()]

    def seal(self) -> manifest.Shard:
        """Completes the files for `publish`, and returns the shard's entry in the manifest."""
        headers = {column: self._layout.header(column, self.tokens) for column in self._layout.columns}
        headers[INDEX] = npy_header(np.dtype("<i8"), self.documents + 1)
        for role, header in headers.items():
            self._by_role[role].file.seek(0)
            self._by_role[role].file.write(header)
        offsets = self._by_role[INDEX].file
        written = Written(self.documents, self.tokens, lambda: read_offsets(offsets, self.documents))
        for role, content in self._layout.other_files(written).items():
            self._stage(role, b"")
            for part in content:
                self._by_role[role].append(part)
        files = [staged.seal(name) for staged, name in self._named_files()]
        return manifest.Shard(documents=self.documents, tokens=self.tokens, files=files)

    def publish(self, folder: str) -> None:
        stores.of(folder).publish([(staged.file, name) for staged, name in self._named_files()], folder)

    def discard(self) -> None:
        """Frees the disk of whatever was not published."""
        for staged in self._staged:
            staged.discard()
