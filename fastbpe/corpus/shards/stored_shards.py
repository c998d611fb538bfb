"""Reading part of a finished shard, in any format and from any store."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe._documents import stores
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import IDS, INDEX, MASK, OFFSETS_AT_ONCE, Layout


def read_array(path: str, start: int, array: npt.NDArray[Any], *, once: bool = False) -> None:
    if array.size:
        stores.of(path).read_into(path, start, array.data.cast("B"), once=once)


def damaged(path: str) -> ValueError:
    return ValueError(f"{path} is damaged. Check the folder with `fastbpe verify`.")


class StoredShard(NamedTuple):
    folder: str
    layout: Layout
    entry: manifest.Shard

    def path(self, role: str) -> str:
        return stores.join(self.folder, manifest.files_by_role(self.layout, self.entry)[role]["name"])

    def offsets(self, start: int, end: int) -> npt.NDArray[np.int64]:
        """Returns the positions in the shard's ids that bound a range of its documents."""
        documents, tokens = self.entry["documents"], self.entry["tokens"]
        position, scale = self.layout.boundaries(documents)
        offsets = np.zeros(end - start + 1, "<i8")
        # Not every index has the start of the first document, or the end of the last.
        first = max(start, 1)
        stop = min(end + 1, documents)
        read_array(self.path(INDEX), position + 8 * (first - 1), offsets[first - start : stop - start])
        offsets //= scale
        if end == documents:
            offsets[-1] = tokens
        if offsets.min() < 0 or offsets[-1] > tokens or (offsets[1:] < offsets[:-1]).any():
            raise damaged(self.path(INDEX))
        return offsets

    def all_offsets(self) -> Iterator[npt.NDArray[np.int64]]:
        """Yields a run of documents at a time. Each run starts with the last offset of the one before."""
        for start in range(0, self.entry["documents"], OFFSETS_AT_ONCE):
            yield self.offsets(start, min(start + OFFSETS_AT_ONCE, self.entry["documents"]))

    def read_ids(self, start: int, out: npt.NDArray[Any]) -> None:
        """`out` may have another type than the shard."""
        ids = out if out.dtype == self.layout.dtype else np.empty(len(out), self.layout.dtype)
        read_array(self.path(IDS), self.layout.position(IDS, start), ids)
        if ids is not out:
            out[:] = ids

    def read_mask(self, start: int, count: int) -> npt.NDArray[np.bool_]:
        stored = np.ones(count, np.uint8)
        if self.layout.has_masks:
            read_array(self.path(MASK), self.layout.position(MASK, start), stored)
        return stored.astype(bool)


def shards_of(folder: str, content: manifest.Manifest) -> list[StoredShard]:
    layout = manifest.layout_of(content)
    return [StoredShard(folder, layout, entry) for entry in content["shards"]]


def in_parts(offsets: npt.NDArray[np.int64], tokens: int) -> Iterator[tuple[int, int]]:
    """Yields ranges of documents with at most this many tokens, or else with one document."""
    start = 0
    while start < len(offsets) - 1:
        end = max(int(offsets.searchsorted(offsets[start] + tokens, "right")) - 1, start + 1)
        yield start, end
        start = end
