"""Reading documents back from a finished folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal, overload

import numpy as np
import numpy.typing as npt

from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe._util.arguments import positive
from fastbpe.batch import TokenBatch
from fastbpe.corpus.packing.index import TooLong
from fastbpe.corpus.packing.rows import BoundedWindows, PackedRows
from fastbpe.corpus.shards.layouts.base import IDS
from fastbpe.corpus.shards.mapped import MappedCorpus, checked_index
from fastbpe.corpus.shards.origins import OriginReader

_PICKLE_VERSION = 1


class Corpus(Sequence[npt.NDArray[Any]]):
    """The documents of a folder of shards, each a read-only, memory-mapped array with its BOS and EOS."""

    def __init__(self, folder: Path) -> None:
        location = stores.locate(folder)
        if stores.is_remote(location):
            raise ValueError(
                f"{location} is a URL, and only local shards can be memory-mapped. Copy them, or mount the store."
            )
        self.folder = os.path.abspath(location)
        self._mapped = MappedCorpus(self.folder)
        self._shards = self._mapped.shards
        self.manifest = self._mapped.manifest
        self.dtype = self._mapped.layout.dtype
        self.has_masks = self._mapped.layout.has_masks
        self.n_tokens = self.manifest["tokens"]
        self.n_shards = len(self.manifest["shards"])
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
        return self.manifest["documents"]

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> list[npt.NDArray[Any]]: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[Any] | list[npt.NDArray[Any]]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        shard, within = self._mapped.locate(checked_index(index, len(self), "document"))
        return shard.document(within)

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        for number, shard in enumerate(self.manifest["shards"]):
            yield from map(self._mapped.shard(number).document, range(shard["documents"]))

    def mask(self, index: int) -> npt.NDArray[np.bool_]:
        """Returns a bool for each id of a document, which is true if the id is trained on. In plain text, all are.

        Example:
            >>> record = {"prompt": "hello", "completion": " world"}
            >>> _ = fastbpe.corpus.tokenize_texts([record], "tokens", enc, chat=True)
            >>> fastbpe.open_corpus("tokens").mask(0).tolist()
            [False, True, True]
        """
        shard, within = self._mapped.locate(checked_index(index, len(self), "document"))
        return shard.mask(within)

    def shard(self, number: int) -> TokenBatch:
        """Returns a whole shard, for training on windows that cross documents. A bad number raises IndexError.

        Example:
            >>> _ = Path("in.txt").write_text("hello world")
            >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc)
            >>> fastbpe.open_corpus("tokens").shard(0).ids.tolist()
            [31373, 995, 50256]
        """
        return self._mapped.shard(checked_index(number, self.n_shards, "shard")).batch()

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
        if origin := self._origins.find(checked_index(index, len(self), "document")):
            return origin
        raise ValueError(
            f"No origin was recorded for document {index}, because an earlier release of fastbpe tokenized it. "
            "Tokenize the text again to record origins."
        )

    @overload
    def windows(self, length: int, *, boundaries: Literal[False] = False) -> Windows: ...

    @overload
    def windows(self, length: int, *, boundaries: Literal[True]) -> BoundedWindows: ...

    def windows(self, length: int, *, boundaries: bool = False) -> Windows | BoundedWindows:
        """Returns all the ids as windows for a model with a context of `length`, across documents and shards.

        Args:
            boundaries: Whether a window is a row like those of `packed`, with labels and its documents' lengths.

        Raises:
            ValueError: The corpus has masks, which a window of ids alone would lose.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
            >>> [window.tolist() for window in fastbpe.open_corpus("tokens").windows(2)]
            [[31373, 995, 50256], [50256, 17776, 50256]]
        """
        return BoundedWindows(self._mapped, length) if boundaries else Windows(self, length)

    def packed(self, length: int, *, seed: int = 0, too_long: TooLong | None = None) -> PackedRows:
        """Returns whole documents packed into rows of at most `length` ids, in shuffled order.

        Args:
            seed: The same seed gives the same rows on any machine.
            too_long: "split", "truncate" or "drop" a document that is longer than a row. By default a text is split.

        Raises:
            ValueError: A conversation is longer than a row, and `too_long` is not given.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
            >>> row = fastbpe.open_corpus("tokens").packed(8)[0]
            >>> row["labels"].tolist(), row["seq_lengths"].tolist()
            ([-100, 995, 50256, -100, 50256], [3, 2])
        """
        return PackedRows(self._mapped, length, seed, too_long)


class Windows(Sequence[npt.NDArray[np.int64]]):
    """Item i is a new int64 array of a corpus's ids from `i * length`. It has `length + 1` ids: inputs and targets.

    It is a map-style dataset for PyTorch's `DataLoader`. Pickling stores the path, a digest and the length.
    """

    def __init__(self, corpus: Corpus, length: int) -> None:
        if corpus.has_masks:
            raise ValueError(
                f"{corpus.folder} has masks, and a window of ids alone would train on the prompts. Use "
                "corpus.packed(length), or pass boundaries=True."
            )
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
        ids = np.empty(self.length + 1, np.int64)
        self.corpus._mapped.read_into(IDS, checked_index(index, self._count, "window") * self.length, ids)
        return ids

    def documents(self, index: int) -> range:
        """Returns the numbers of the documents that a window overlaps, for `Corpus.origin`.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
            >>> fastbpe.open_corpus("tokens").windows(2).documents(1)
            range(0, 2)
        """
        start = checked_index(index, self._count, "window") * self.length
        document_at = self.corpus._mapped.document_at
        return range(document_at(start), document_at(start + self.length) + 1)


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
