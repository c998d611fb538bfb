"""Reading documents back from a finished folder."""

from __future__ import annotations

import bisect
import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe._util import storage
from fastbpe._util.arguments import positive
from fastbpe.batch import TokenBatch
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import IDS, INDEX
from fastbpe.corpus.shards.origins import OriginReader
from fastbpe.corpus.shards.stored_shards import StoredShard, damaged, shards_of

# Linux allows a process 65,530 mappings. A shard takes two for its documents, and one more for windows.
_OPEN_SHARDS = 8192
_PICKLE_VERSION = 1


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


def _mapped_ids(shards: _Shards, number: int) -> npt.NDArray[Any]:
    shard = shards[number]
    if not shard.entry["tokens"]:
        return np.empty(0, shard.layout.dtype)  # an empty file cannot be mapped
    return _mapped(shard.path(IDS), shard.layout.dtype, shard.layout.position(IDS, 0), shard.entry["tokens"])


def _plain_ids(shards: _Shards, number: int) -> npt.NDArray[Any]:
    """An `np.memmap` is slow to slice."""
    return np.asarray(_mapped_ids(shards, number))


class _MappedShard:
    def __init__(self, shards: _Shards, number: int) -> None:
        shard = shards[number]
        self.ids = _mapped_ids(shards, number)
        self._index_path = shard.path(INDEX)
        position, self._scale = shard.layout.boundaries(shard.entry["documents"])
        self._between = np.asarray(_mapped(self._index_path, "<i8", position, max(shard.entry["documents"] - 1, 0)))

    def document(self, index: int) -> npt.NDArray[Any]:
        start = self._between.item(index - 1) // self._scale if index else 0
        end = self._between.item(index) // self._scale if index < len(self._between) else len(self.ids)
        if not 0 <= start <= end <= len(self.ids):
            raise damaged(self._index_path)
        return self.ids[start:end]

    def document_at(self, position: int) -> int:
        return int(self._between.searchsorted(position * self._scale, "right"))

    def batch(self) -> TokenBatch:
        return TokenBatch(self.ids, np.concatenate([[0], self._between // self._scale, [len(self.ids)]]))


def _index(index: int, count: int, thing: str) -> int:
    if not -count <= operator.index(index) < count:
        raise IndexError(f"There is no {thing} {index} in a corpus of {count}.")
    return operator.index(index) % count


class Corpus(Sequence[npt.NDArray[Any]]):
    """The documents of a folder of shards, each a read-only, memory-mapped array with its BOS and EOS."""

    def __init__(self, folder: Path) -> None:
        location = stores.locate(folder)
        if stores.is_remote(location):
            raise ValueError(
                f"{location} is a URL, and only local shards can be memory-mapped. Copy them, or mount the store."
            )
        self.folder = os.path.abspath(location)
        self._shards = _Shards(self.folder)
        self.manifest = self._shards.manifest
        shards = self.manifest["shards"]
        layout = manifest.layout_of(self.manifest)
        self.dtype = layout.dtype
        self.n_tokens = self.manifest["tokens"]
        self.n_shards = len(shards)
        for file in (file for shard in shards for file in shard["files"]):
            if fault := manifest.size_fault(self.folder, file):
                raise ValueError(f"In {self.folder}, {fault}. Restore it, or tokenize again into an empty folder.")
        self._firsts = list(itertools.accumulate((shard["documents"] for shard in shards), initial=0))
        self._first_tokens = list(itertools.accumulate((shard["tokens"] for shard in shards), initial=0))
        self._mapped = functools.lru_cache(_OPEN_SHARDS)(functools.partial(_MappedShard, self._shards))
        self._ids = functools.cache(functools.partial(_plain_ids, self._shards))
        self._header_bytes = layout.position(IDS, 0)
        self._origins = OriginReader(self.folder, self.manifest)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} documents, {self.n_tokens:,} {self.dtype} ids, in {self.folder!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's workers map the files for themselves."""
        return type(self), (self.folder,), {"version": _PICKLE_VERSION, "digest": self._shards.digest}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ValueError(f"This corpus was pickled in format {state['version']}. Upgrade fastbpe to load it.")
        self._shards.require(state["digest"])

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> list[npt.NDArray[Any]]: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[Any] | list[npt.NDArray[Any]]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        index = _index(index, len(self), "document")
        number = bisect.bisect_right(self._firsts, index) - 1
        return self._mapped(number).document(index - self._firsts[number])

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        for number, shard in enumerate(self.manifest["shards"]):
            yield from map(self._mapped(number).document, range(shard["documents"]))

    def shard(self, number: int) -> TokenBatch:
        """Returns a whole shard, for training on windows that cross documents. A bad number raises IndexError.

        Example:
            >>> _ = Path("in.txt").write_text("hello world")
            >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc)
            >>> fastbpe.open_corpus("tokens").shard(0).ids.tolist()
            [31373, 995, 50256]
        """
        return self._mapped(_index(number, self.n_shards, "shard")).batch()

    def origin(self, index: int) -> tuple[str, int]:
        """Returns the file that a document came from, and its line or row there, counted from 1.

        Raises:
            ValueError: The corpus has no origin for this document.

        Example:
            >>> _ = Path("in.txt").write_text("one\\n\\ntwo")
            >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc, split="line")
            >>> file, line = fastbpe.open_corpus("tokens").origin(1)
            >>> Path(file).name, line
            ('in.txt', 3)
        """
        self._shards.require_unchanged()
        if origin := self._origins.find(_index(index, len(self), "document")):
            return origin
        raise ValueError(
            f"No origin was recorded for document {index}, because an earlier release of fastbpe tokenized it. "
            "Tokenize the text again to record origins."
        )

    def windows(self, length: int) -> Windows:
        """Returns all the ids as windows for a model with a context of `length`, across documents and shards.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
            >>> [window.tolist() for window in fastbpe.open_corpus("tokens").windows(2)]
            [[31373, 995, 50256], [50256, 17776, 50256]]
        """
        return Windows(self, length)

    def _part(self, number: int, start: int, most: int) -> npt.NDArray[Any]:
        if number < _OPEN_SHARDS:
            return self._ids(number)[start : start + most]
        # Reading is several times faster than mapping a file for one window.
        shard = self._shards[number]
        with open(shard.path(IDS), "rb", buffering=0) as file:
            file.seek(self._header_bytes + start * self.dtype.itemsize)
            size = min(most, shard.entry["tokens"] - start) * self.dtype.itemsize
            data = file.read(size)
            if len(data) < size:
                raise damaged(file.name)
        return np.frombuffer(data, self.dtype)

    def _read(self, start: int, count: int) -> npt.NDArray[np.int64]:
        ids = np.empty(count, np.int64)
        done = 0
        number = bisect.bisect_right(self._first_tokens, start) - 1
        start -= self._first_tokens[number]
        while done < count:
            part = self._part(number, start, count - done)
            ids[done : done + len(part)] = part
            done += len(part)
            number += 1
            start = 0
        return ids

    def _document_at(self, position: int) -> int:
        number = bisect.bisect_right(self._first_tokens, position) - 1
        return self._firsts[number] + self._mapped(number).document_at(position - self._first_tokens[number])


class Windows(Sequence[npt.NDArray[np.int64]]):
    """Item i is a new int64 array of a corpus's ids from `i * length`. It has `length + 1` ids: inputs and targets.

    It is a map-style dataset for PyTorch's `DataLoader`. Pickling stores the path, a digest and the length.
    """

    def __init__(self, corpus: Corpus, length: int) -> None:
        self.corpus = corpus
        self.length = positive("length", length)
        self._count = max(corpus.n_tokens - 1, 0) // self.length

    def __repr__(self) -> str:
        return f"<{len(self):,} windows of length {self.length:,} in {self.corpus.folder!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.corpus, self.length)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[np.int64]: ...

    @overload
    def __getitem__(self, index: slice) -> list[npt.NDArray[np.int64]]: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[np.int64] | list[npt.NDArray[np.int64]]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        return self.corpus._read(_index(index, self._count, "window") * self.length, self.length + 1)

    def documents(self, index: int) -> range:
        """Returns the numbers of the documents that a window overlaps, for `Corpus.origin`.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
            >>> fastbpe.open_corpus("tokens").windows(2).documents(1)
            range(0, 2)
        """
        start = _index(index, self._count, "window") * self.length
        return range(self.corpus._document_at(start), self.corpus._document_at(start + self.length) + 1)


def open_corpus(folder: Path) -> Corpus:
    """Opens a folder that `tokenize` or `mix` wrote. It checks the files' sizes; `verify` checks their contents.

    Raises:
        ValueError: The job is not finished, or a file has the wrong size.

    Example:
        >>> _ = Path("in.txt").write_text("hello world")
        >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc)
        >>> fastbpe.open_corpus("tokens")[0].tolist()
        [31373, 995, 50256]
    """
    return Corpus(folder)
