"""Reading documents back from a finished folder."""

from __future__ import annotations

import bisect
import functools
import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe.batch import TokenBatch
from fastbpe.corpus import manifest, stores
from fastbpe.corpus.input.sources import Path
from fastbpe.corpus.layouts import Layout

_OPEN_SHARDS = 8192  # each has two mappings, and Linux allows a process 65,530


def _mapped(path: str, dtype: npt.DTypeLike, offset: int, count: int) -> npt.NDArray[Any]:
    """What `np.memmap` returns, but holding no file descriptor."""
    with open(path, "rb", buffering=0) as file:
        mapping = _core.MappedFile(file.fileno(), os.fstat(file.fileno()).st_size)
    array = np.frombuffer(memoryview(mapping), dtype, count, offset).view(np.memmap)
    vars(array).update(_mmap=mapping, filename=path, offset=offset, mode="r")  # slices inherit these
    return array


class _MappedShard:
    def __init__(self, folder: str, layout: Layout, shards: list[manifest.Shard], number: int) -> None:
        shard = shards[number]
        ids_path, self._index_path = (os.path.join(folder, file["name"]) for file in shard["files"])
        self.ids: npt.NDArray[Any] = np.empty(0, layout.dtype)  # an empty file cannot be mapped
        if shard["tokens"]:
            self.ids = _mapped(ids_path, layout.dtype, len(layout.ids_header(0)), shard["tokens"])
        position, self._scale = layout.starts(shard["documents"])
        self._starts = np.asarray(_mapped(self._index_path, "<i8", position, shard["documents"]))

    def document(self, index: int) -> npt.NDArray[Any]:
        start = self._starts.item(index) // self._scale
        end = self._starts.item(index + 1) // self._scale if index + 1 < len(self._starts) else len(self.ids)
        if not 0 <= start <= end <= len(self.ids):
            raise ValueError(f"{self._index_path} is damaged. Check the folder with `fastbpe verify`.")
        return self.ids[start:end]

    def batch(self) -> TokenBatch:
        return TokenBatch(self.ids, np.append(self._starts // self._scale, len(self.ids)))


class Corpus(Sequence[npt.NDArray[Any]]):
    """The documents of a folder of shards, each a read-only, memory-mapped array with its BOS and EOS."""

    def __init__(self, folder: Path) -> None:
        if stores.is_remote(location := stores.locate(folder)):
            raise ValueError(
                f"{location} is a URL, and only local shards can be memory-mapped. Copy them, or mount the store."
            )
        self.folder = os.path.abspath(location)
        self.manifest = manifest.load(self.folder)
        shards, layout = self.manifest["shards"], manifest.layout_of(self.manifest)
        self.dtype, self.n_tokens, self.n_shards = layout.dtype, self.manifest["tokens"], len(shards)
        for file in (file for shard in shards for file in shard["files"]):
            if fault := manifest.size_fault(self.folder, file):
                raise ValueError(f"In {self.folder}, {fault}. Restore it, or tokenize again into an empty folder.")
        self._firsts = list(itertools.accumulate((shard["documents"] for shard in shards), initial=0))
        self._mapped = functools.lru_cache(_OPEN_SHARDS)(functools.partial(_MappedShard, self.folder, layout, shards))

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} documents, {self.n_tokens:,} {self.dtype} ids, in {self.folder!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's workers map the files for themselves."""
        return type(self), (self.folder,)

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> list[npt.NDArray[Any]]: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[Any] | list[npt.NDArray[Any]]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no document {index} in a corpus of {len(self)}.")
        index = operator.index(index) % len(self)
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
        if not -self.n_shards <= operator.index(number) < self.n_shards:
            raise IndexError(f"There is no shard {number} in a corpus of {self.n_shards}.")
        return self._mapped(operator.index(number) % self.n_shards).batch()


def open_corpus(folder: Path) -> Corpus:
    """Opens a folder that `fastbpe tokenize` wrote. It checks the files' sizes; `verify` checks their contents.

    Raises:
        ValueError: The job is not finished, or a file has the wrong size.

    Example:
        >>> _ = Path("in.txt").write_text("hello world")
        >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc)
        >>> fastbpe.open_corpus("tokens")[0].tolist()
        [31373, 995, 50256]
    """
    return Corpus(folder)
