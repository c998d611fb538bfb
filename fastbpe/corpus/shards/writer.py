"""Writing one shard, so that it appears whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents import stores
from fastbpe.corpus.shards import layouts, manifest
from fastbpe.corpus.shards.layouts import Layout

_OFFSETS_AT_ONCE = 1 << 18
_WRITEBACK_BYTES = 8 << 20


def read_offsets(file: BinaryIO, documents: int) -> Iterator[npt.NDArray[np.int64]]:
    """From an .offsets.npy, a run of documents at a time. Each run starts with the last offset of the one before."""
    for start in range(0, documents, _OFFSETS_AT_ONCE):
        file.seek(layouts.NPY_HEADER_BYTES + 8 * start)
        yield np.frombuffer(file.read(8 * (min(_OFFSETS_AT_ONCE, documents - start) + 1)), "<i8")


class StagedFile:
    """A file that is written on the local disk, and then published in one step."""

    def __init__(self, scratch: str, name: str) -> None:
        self._store, self._is_local = stores.of(scratch), not stores.is_remote(scratch)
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
        self.documents = self.tokens = 0
        self._layout, self._scratch, self._stem = layout, scratch, stem
        self._staged: dict[str, StagedFile] = {}

    def _stage(self, part: str, header: bytes) -> StagedFile:
        staged = self._staged[part] = StagedFile(self._scratch, f"{self._stem}.{part}")
        staged.append(header)
        return staged

    def add_documents(self, offsets: npt.NDArray[np.int64]) -> None:
        """Adds the documents that `offsets` bounds. Their ids follow in `add_ids`."""
        if not self._staged:
            self._stage("ids", self._layout.ids_header(0))
            self._stage("offsets", bytes(layouts.NPY_HEADER_BYTES + 8))
        self._staged["offsets"].append((offsets[1:] + (self.tokens - offsets[0])).astype("<i8", copy=False).data)
        self.documents += len(offsets) - 1
        self.tokens += offsets.item(-1) - offsets.item(0)
        if self._layout.format == "llmc" and self.tokens > layouts.LLMC_MAX_TOKENS:
            raise ValueError("An llmc file holds fewer than 2**31 tokens. Leave out `single`, or use another format.")

    def add_ids(self, ids: npt.NDArray[Any]) -> None:
        self._staged["ids"].append(ids.astype(self._layout.dtype, copy=False).data)

    def _megatron_index(self) -> StagedFile:
        index, file = self._stage("index", self._layout.index_header(self.documents)), self._staged["offsets"].file
        for offsets in read_offsets(file, self.documents):
            lengths = np.diff(offsets)
            if lengths.max() > layouts.MEGATRON_MOST_DOCUMENT_TOKENS:
                raise ValueError("A Megatron document holds fewer than 2**31 tokens. Use another format.")
            index.append(lengths.astype("<i4").data)
        for offsets in read_offsets(file, self.documents):
            index.append((offsets[:-1] * self._layout.dtype.itemsize).astype("<i8").data)
        for start in range(0, self.documents + 1, _OFFSETS_AT_ONCE):
            index.append(np.arange(start, min(start + _OFFSETS_AT_ONCE, self.documents + 1), dtype="<i8").data)
        return index

    def _datatrove_files(self) -> list[StagedFile]:
        index = self._stage("index", b"")
        for offsets in read_offsets(self._staged["offsets"].file, self.documents):
            index.append(offsets[1:].data)
        return [index, self._stage("metadata", self._layout.metadata(self.tokens))]

    def seal(self) -> manifest.Shard:
        """Completes the files, for `publish`."""
        parts = [self._staged["ids"], self._staged["offsets"]]
        headers = self._layout.ids_header(self.tokens), layouts.npy_header(np.dtype("<i8"), self.documents + 1)
        for staged, header in zip(parts, headers, strict=True):
            staged.file.seek(0)
            staged.file.write(header)
        if self._layout.format == "megatron":
            parts[1] = self._megatron_index()
        elif self._layout.format == "datatrove":
            parts[1:] = self._datatrove_files()
        self._sealed = list(zip(parts, self._layout.file_names(self._stem), strict=True))
        files = [staged.seal(name) for staged, name in self._sealed]
        return manifest.Shard(documents=self.documents, tokens=self.tokens, files=files)

    def publish(self, folder: str) -> None:
        stores.of(folder).publish([(staged.file, name) for staged, name in self._sealed], folder)

    def discard(self) -> None:
        """Frees the disk of whatever was not published."""
        for staged in self._staged.values():
            staged.discard()
