"""Writing one shard, so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from fastbpe._util import storage
from fastbpe.corpus import layouts, manifest
from fastbpe.corpus.layouts import Layout

_OFFSETS_AT_ONCE = 1 << 18


def _publish(temporary: str, folder: str, name: str) -> manifest.File:
    """Takes the checksum while the disk is busy. The caller syncs the folder."""
    with ThreadPoolExecutor(1) as disk:
        synced = disk.submit(storage.sync, temporary)
        description = manifest.describe_file(temporary, name)
        synced.result()
    storage.publish(temporary, os.path.join(folder, name), durable=False)
    return description


def read_offsets(path: str, documents: int) -> Iterator[npt.NDArray[np.int64]]:
    """From an .offsets.npy, a run of documents at a time. Each run starts with the last offset of the one before."""
    for start in range(0, documents, _OFFSETS_AT_ONCE):
        count = min(_OFFSETS_AT_ONCE, documents - start) + 1
        yield np.fromfile(path, "<i8", count, offset=layouts.NPY_HEADER_BYTES + 8 * start)


class ShardWriter:
    """Holds nothing in memory. Only one writer at a time may use a `stem` in `scratch`."""

    def __init__(self, layout: Layout, scratch: str, stem: str) -> None:
        self.documents = self.tokens = 0
        self._layout, self._stem = layout, stem
        self._paths = [os.path.join(scratch, f"{stem}.{part}.tmp") for part in ("ids", "offsets", "index")]
        self._files: list[BinaryIO] = []

    def add_documents(self, offsets: npt.NDArray[np.int64]) -> None:
        """Adds the documents that `offsets` bounds. Their ids follow in `add_ids`."""
        if not self._files:
            for path, header in zip(
                self._paths, (len(self._layout.ids_header(0)), layouts.NPY_HEADER_BYTES + 8), strict=False
            ):
                self._files.append(open(path, "wb"))  # noqa: SIM115
                self._files[-1].write(bytes(header))
        self._files[1].write((offsets[1:] + (self.tokens - offsets[0])).astype("<i8", copy=False).data)
        self.documents += len(offsets) - 1
        self.tokens += int(offsets[-1] - offsets[0])
        if self._layout.format == "llmc" and self.tokens > layouts.LLMC_MAX_TOKENS:
            raise ValueError("An llmc file holds fewer than 2**31 tokens. Leave out --single, or use another format.")

    def add_ids(self, ids: npt.NDArray[Any]) -> None:
        self._files[0].write(ids.astype(self._layout.dtype, copy=False).data)

    def _write_megatron_index(self) -> None:
        with open(self._paths[2], "wb") as index:
            index.write(self._layout.index_header(self.documents))
            for offsets in read_offsets(self._paths[1], self.documents):
                lengths = np.diff(offsets)
                if lengths.max() > layouts.MEGATRON_MOST_DOCUMENT_TOKENS:
                    raise ValueError("A Megatron document holds fewer than 2**31 tokens. Use another format.")
                index.write(lengths.astype("<i4").data)
            for offsets in read_offsets(self._paths[1], self.documents):
                index.write((offsets[:-1] * self._layout.dtype.itemsize).astype("<i8").data)
            for start in range(0, self.documents + 1, _OFFSETS_AT_ONCE):
                index.write(np.arange(start, min(start + _OFFSETS_AT_ONCE, self.documents + 1), dtype="<i8").data)
        storage.publish(self._paths[2], self._paths[1], durable=False)

    def finish(self, folder: str) -> manifest.Shard:
        headers = self._layout.ids_header(self.tokens), layouts.npy_header(np.dtype("<i8"), self.documents + 1)
        for file, header in zip(self._files, headers, strict=True):
            file.seek(0)
            file.write(header)
            file.close()
        if self._layout.format == "megatron":
            self._write_megatron_index()
        names = self._layout.file_names(self._stem)
        files = [_publish(path, folder, name) for path, name in zip(self._paths, names, strict=False)]
        storage.sync(folder)
        return manifest.Shard(documents=self.documents, tokens=self.tokens, files=files)

    def discard(self) -> None:
        """Frees the disk of whatever was not finished."""
        for file in self._files:
            with contextlib.suppress(OSError):
                file.close()
        for path in self._paths:
            with contextlib.suppress(OSError):
                os.unlink(path)
