"""A finished corpus on a local disk, read by the position of a token or the number of a document."""

from __future__ import annotations

import bisect
import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._util import storage
from fastbpe.batch import TokenBatch
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import IDS, INDEX, MASK
from fastbpe.corpus.shards.stored_shards import StoredShard, damaged, shards_of

# Linux allows a process 65,530 mappings. A shard takes one for its index, and up to two for each column.
_OPEN_SHARDS = 8192


def _mapped(path: str, dtype: npt.DTypeLike, offset: int, count: int) -> npt.NDArray[Any]:
    """Returns an `np.memmap` that holds no file descriptor."""
    with open(path, "rb", buffering=0) as file:
        mapping = _core.MappedFile(storage.system_handle(file), os.fstat(file.fileno()).st_size)
    array = np.frombuffer(memoryview(mapping), dtype, count, offset).view(np.memmap)
    vars(array).update(_mmap=mapping, filename=path, offset=offset, mode="r")  # slices inherit these
    return array


class _Shards:
    """The shards that a folder had when it was opened. They are mapped later, and it may be rebuilt before that."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stamp = self._manifest_stamp()
        self.manifest = manifest.load(folder)
        self.digest = _digest(self.manifest)
        self._shards = shards_of(folder, self.manifest)

    def _manifest_stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(os.path.join(self._folder, manifest.NAME))
        except OSError:
            return None  # loading it says why
        return status.st_ino, status.st_size, status.st_mtime_ns

    def require(self, digest: str) -> None:
        if digest != self.digest:
            raise ValueError(f"{self._folder} holds another corpus than when it was opened. Open it again.")

    def require_unchanged(self) -> None:
        stamp = self._manifest_stamp()
        if stamp != self._stamp:
            self.require(_digest(manifest.load(self._folder)))
            self._stamp = stamp

    def __getitem__(self, number: int) -> StoredShard:
        self.require_unchanged()
        return self._shards[number]


def _digest(content: manifest.Manifest) -> str:
    checksums = [file["sha256"] for shard in content["shards"] for file in shard["files"]]
    return hashlib.sha256(" ".join(checksums).encode()).hexdigest()


def _mapped_column(shards: _Shards, number: int, role: str) -> npt.NDArray[Any]:
    shard = shards[number]
    dtype = shard.layout.columns[role]
    if not shard.entry["tokens"]:
        return np.empty(0, dtype)  # an empty file cannot be mapped
    return _mapped(shard.path(role), dtype, shard.layout.position(role, 0), shard.entry["tokens"])


def _plain_column(shards: _Shards, number: int, role: str) -> npt.NDArray[Any]:
    """An `np.memmap` is slow to slice."""
    return np.asarray(_mapped_column(shards, number, role))


class MappedShard:
    def __init__(self, shards: _Shards, number: int) -> None:
        shard = shards[number]
        self.ids = _mapped_column(shards, number, IDS)
        self._mask = _mapped_column(shards, number, MASK) if shard.layout.has_masks else None
        self._index_path = shard.path(INDEX)
        position, self._scale = shard.layout.boundaries(shard.entry["documents"])
        self._between = np.asarray(_mapped(self._index_path, "<i8", position, max(shard.entry["documents"] - 1, 0)))

    def _bounds(self, index: int) -> tuple[int, int]:
        start = self._between.item(index - 1) // self._scale if index else 0
        end = self._between.item(index) // self._scale if index < len(self._between) else len(self.ids)
        if not 0 <= start <= end <= len(self.ids):
            raise damaged(self._index_path)
        return start, end

    def document(self, index: int) -> npt.NDArray[Any]:
        start, end = self._bounds(index)
        return self.ids[start:end]

    def mask(self, index: int) -> npt.NDArray[np.bool_]:
        start, end = self._bounds(index)
        return np.ones(end - start, bool) if self._mask is None else self._mask[start:end]

    def document_at(self, position: int) -> int:
        return int(self._between.searchsorted(position * self._scale, "right"))

    def starts_within(self, start: int, end: int) -> npt.NDArray[np.int64]:
        """Returns the positions after `start` and before `end` at which a document starts."""
        starts: npt.NDArray[np.int64] = self._between[self.document_at(start) : self.document_at(end - 1)]
        return starts // self._scale

    def batch(self) -> TokenBatch:
        offsets = np.concatenate([[0], self._between // self._scale, [len(self.ids)]])
        return TokenBatch(self.ids, offsets, mask=self._mask)


class MappedCorpus:
    """A position counts the tokens of all the shards before it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.shards = _Shards(folder)
        self.manifest = self.shards.manifest
        self.layout = manifest.layout_of(self.manifest)
        entries = self.manifest["shards"]
        for file in (file for shard in entries for file in shard["files"]):
            if fault := manifest.size_fault(folder, file):
                raise ValueError(f"In {folder}, {fault}. Restore it, or tokenize again into an empty folder.")
        self._firsts = list(itertools.accumulate((shard["documents"] for shard in entries), initial=0))
        self._first_tokens = list(itertools.accumulate((shard["tokens"] for shard in entries), initial=0))
        self.shard = functools.lru_cache(_OPEN_SHARDS)(functools.partial(MappedShard, self.shards))
        self._column = functools.cache(functools.partial(_plain_column, self.shards))

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (self.folder, self.shards.digest)

    def locate(self, document: int) -> tuple[MappedShard, int]:
        """Returns a document's shard, and its number there."""
        number = bisect.bisect_right(self._firsts, document) - 1
        return self.shard(number), document - self._firsts[number]

    def _part(self, number: int, role: str, start: int, count: int) -> npt.NDArray[Any]:
        if number < _OPEN_SHARDS:
            return self._column(number, role)[start : start + count]
        # Reading is several times faster than mapping a file for one window.
        dtype = self.layout.columns[role]
        with open(self.shards[number].path(role), "rb", buffering=0) as file:
            file.seek(self.layout.position(role, start))
            data = file.read(count * dtype.itemsize)
            if len(data) < count * dtype.itemsize:
                raise damaged(file.name)
        return np.frombuffer(data, dtype)

    def _spans(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yields each shard that has some of these positions, with the first of them there and their number."""
        while start < end:
            number = bisect.bisect_right(self._first_tokens, start) - 1
            count = min(end, self._first_tokens[number + 1]) - start
            yield number, start - self._first_tokens[number], count
            start += count

    def read_into(self, role: str, start: int, out: npt.NDArray[Any]) -> None:
        """Fills `out` with a column's values from a position on."""
        done = 0
        for number, first, count in self._spans(start, start + len(out)):
            out[done : done + count] = self._part(number, role, first, count)
            done += count

    def document_at(self, position: int) -> int:
        number = bisect.bisect_right(self._first_tokens, position) - 1
        return self._firsts[number] + self.shard(number).document_at(position - self._first_tokens[number])

    def lengths_within(self, start: int, end: int) -> npt.NDArray[np.int64]:
        """Returns how many of these positions each document has, for the documents that have any."""
        parts = [
            np.diff(self.shard(number).starts_within(first, first + count), prepend=first, append=first + count)
            for number, first, count in self._spans(start, end)
        ]
        lengths = np.concatenate(parts)
        return lengths[lengths > 0]

    def all_offsets(self) -> Iterator[tuple[int, npt.NDArray[np.int64]]]:
        """Yields some documents at a time, as the number of the first and the positions that bound them."""
        document = 0
        for number, first_token in enumerate(self._first_tokens[:-1]):
            for offsets in self.shards[number].all_offsets():
                yield document, offsets + first_token
                document += len(offsets) - 1


def reopen(folder: str, digest: str) -> MappedCorpus:
    """Pickles name this function, so it must stay."""
    corpus = MappedCorpus(folder)
    corpus.shards.require(digest)
    return corpus


def checked_index(index: int, count: int, thing: str) -> int:
    if not -count <= operator.index(index) < count:
        raise IndexError(f"There is no {thing} {index} in a corpus of {count}.")
    return operator.index(index) % count
