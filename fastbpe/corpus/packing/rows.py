"""The two datasets whose rows have labels and the lengths of their sequences."""

from __future__ import annotations

import abc
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from fastbpe._rows.pack import Numbers, Row, row_of
from fastbpe._util.arguments import positive
from fastbpe.corpus.packing import index as indexes
from fastbpe.corpus.packing.index import TooLong
from fastbpe.corpus.shards.layouts.base import IDS, MASK
from fastbpe.corpus.shards.mapped import MappedCorpus, checked_index

PICKLE_FORMAT = 1  # it also covers the rows that a seed gives


def _read_row(corpus: MappedCorpus, starts: Numbers, lengths: Numbers) -> Row:
    ids = np.empty(lengths.sum(), np.int64)
    mask = np.empty(len(ids), bool) if corpus.layout.has_masks else None
    done = 0
    for start, count in zip(starts.tolist(), lengths.tolist(), strict=True):
        corpus.read_into(IDS, start, ids[done : done + count])
        if mask is not None:
            corpus.read_into(MASK, start, mask[done : done + count])
        done += count
    return row_of(ids, mask, lengths)


class LabeledRows(Sequence[Row]):
    """What both datasets have. `length` is the most ids in a row."""

    def __init__(self, corpus: MappedCorpus, length: int) -> None:
        self._corpus = corpus
        self.length = positive("length", length)

    @abc.abstractmethod
    def _sequences(self, index: int) -> tuple[Numbers, Numbers]:
        """Returns the positions in the corpus and the lengths of a row's sequences."""

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        return _read_row(self._corpus, *self._sequences(checked_index(index, len(self), "row")))

    def documents(self, index: int) -> list[int]:
        """Returns the number of the document that each of a row's sequences is from, for `Corpus.origin`.

        Example:
            >>> _ = fastbpe.corpus.tokenize_texts(["again", "hello world"], "tokens", enc)
            >>> fastbpe.open_corpus("tokens").packed(8).documents(0)
            [1, 0]
        """
        starts, _ = self._sequences(checked_index(index, len(self), "row"))
        return list(map(self._corpus.document_at, starts.tolist()))


class PackedRows(LabeledRows):
    """The result of `Corpus.packed`: a map-style dataset, for which pickling stores the path and the arguments.

    A row is a dict of int64 arrays with no padding: `input_ids`, `labels`, `position_ids` and `seq_lengths`. Labels
    are not shifted. They are -100 where the mask is false, and at the first id of each sequence.

    `n_tokens` is the number of ids in all the rows, and `fill` is their share of the room. `long_documents` has the
    numbers of the documents that were split, truncated or dropped.
    """

    def __init__(self, corpus: MappedCorpus, length: int, seed: int, too_long: TooLong | None) -> None:
        super().__init__(corpus, length)
        self._arguments = self.length, operator.index(seed), too_long
        self._index = indexes.build(corpus, *self._arguments)
        self.long_documents = self._index.long_documents
        self.n_tokens = int(self._index.lengths.sum(dtype=np.int64))
        self.fill = self.n_tokens / (len(self) * self.length or 1)

    def __repr__(self) -> str:
        return (
            f"<{len(self):,} packed rows of length {self.length:,}, {self.fill:.2%} full, in {self._corpus.folder!r}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (PICKLE_FORMAT, type(self), self._corpus, *self._arguments)

    def __len__(self) -> int:
        return len(self._index.bounds) - 1

    def _sequences(self, index: int) -> tuple[Numbers, Numbers]:
        return self._index.sequences(index)


class BoundedWindows(LabeledRows):
    """The result of `Corpus.windows` with `boundaries`. Row i has the `length` ids from `i * length` on.

    Its keys are those of a packed row. A document that began in the window before starts again at position 0.
    """

    def __repr__(self) -> str:
        return f"<{len(self):,} windows of length {self.length:,}, with boundaries, in {self._corpus.folder!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (PICKLE_FORMAT, type(self), self._corpus, self.length)

    def __len__(self) -> int:
        return self._corpus.manifest["tokens"] // self.length

    def _sequences(self, index: int) -> tuple[Numbers, Numbers]:
        start = index * self.length
        lengths = self._corpus.lengths_within(start, start + self.length)
        return start + np.cumsum(lengths) - lengths, lengths


def unpickle(format: int, kind: type[LabeledRows], *arguments: Any) -> LabeledRows:
    """Pickles name this function and the classes above, so they must stay."""
    if format != PICKLE_FORMAT:
        raise ValueError(
            f"These rows were pickled in format {format}, which this release cannot read. Upgrade fastbpe."
        )
    return kind(*arguments)
