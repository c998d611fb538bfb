"""Which tokens go into which packed row. A sequence is a document, or a part of one that is longer than a row."""

from __future__ import annotations

import hashlib
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._util.arguments import check_choice
from fastbpe._util.arrays import as_array
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.mapped import MappedCorpus
from fastbpe.corpus.shards.origins import OriginReader, OriginsFile

TooLong = Literal["split", "truncate", "drop"]
Numbers: TypeAlias = "npt.NDArray[np.int64]"
MOST_LENGTH = 1 << 24
MOST_SEQUENCES = 2**32 - 2


class Index(NamedTuple):
    starts: Numbers  # the position of each sequence in the corpus
    lengths: npt.NDArray[np.uint32]
    order: npt.NDArray[np.uint32]  # the numbers of the sequences, row by row
    bounds: npt.NDArray[np.uint32]  # of the rows in `order`
    long_documents: Numbers  # the numbers of those that are longer than a row

    def sequences(self, row: int) -> tuple[Numbers, Numbers]:
        """Returns the starts and the lengths of a row's sequences."""
        numbers = self.order[self.bounds[row] : self.bounds[row + 1]]
        return self.starts[numbers], self.lengths[numbers].astype(np.int64)


def _split(starts: Numbers, lengths: Numbers, length: int) -> tuple[Numbers, Numbers]:
    counts = -(-lengths // length)
    skipped = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) * length
    return np.repeat(starts, counts) + skipped, np.minimum(np.repeat(lengths, counts) - skipped, length)


def _sequences(offsets: Numbers, length: int, too_long: TooLong | None) -> tuple[Numbers, Numbers]:
    lengths = np.diff(offsets)
    if too_long in (None, "split"):
        return _split(offsets[:-1], lengths, length)
    kept = (lengths > 0) & ((lengths <= length) | (too_long == "truncate"))
    return offsets[:-1][kept], np.minimum(lengths[kept], length)


def _conversations_among(corpus: MappedCorpus, documents: Numbers) -> Numbers:
    """The documents are close together. In a mix, their origins tell conversations from plain text."""
    text_files = manifest.text_files(corpus.manifest)
    origins = OriginsFile.of(corpus.folder, corpus.manifest)
    if not text_files or not origins or not len(documents):
        return documents
    files = origins.read(documents.item(0), documents.item(-1) + 1)[documents - documents[0], 0]
    return documents[~np.isin(files, text_files)]


def _refuse_conversations(corpus: MappedCorpus, long_documents: list[Numbers], length: int) -> None:
    conversations = np.concatenate([_conversations_among(corpus, some) for some in long_documents])
    if not len(conversations):
        return
    first = conversations.item(0)
    shard, within = corpus.locate(first)
    origin = OriginReader(corpus.folder, corpus.manifest).find(first)
    source = ", from {}:{}".format(*origin) if origin else ""
    raise ValueError(
        f"A row of {length:,} tokens is too short for {len(conversations):,} of the conversations. The first is "
        f"document {first}{source}, with {len(shard.document(within)):,} tokens. Give a larger `length`, or "
        '`too_long="drop"` or `too_long="truncate"`.'
    )


def _check(corpus: MappedCorpus, length: int, too_long: TooLong | None) -> None:
    check_choice("too_long", too_long, (*get_args(TooLong), None))
    if length > MOST_LENGTH:
        raise ValueError(f"`length` is over the limit of {MOST_LENGTH:,} tokens. Give the model's context length.")
    if corpus.manifest["documents"] + corpus.manifest["tokens"] // length > MOST_SEQUENCES:
        raise ValueError(
            f"These rows may have more than {MOST_SEQUENCES:,} sequences, which is the limit. Give a larger `length`, "
            "or divide the corpus."
        )


def build(corpus: MappedCorpus, length: int, seed: int, too_long: TooLong | None) -> Index:
    _check(corpus, length, too_long)
    most = corpus.manifest["documents"] + corpus.manifest["tokens"] // length * (too_long in (None, "split"))
    starts = np.empty(most, np.int64)  # the pages that are not needed are never touched
    lengths = np.empty(most, np.uint32)
    count = 0
    long_documents = [np.empty(0, np.int64)]
    for first, offsets in corpus.all_offsets():
        long_documents.append(first + np.flatnonzero(np.diff(offsets) > length))
        some_starts, some_lengths = _sequences(offsets, length, too_long)
        starts[count : count + len(some_starts)] = some_starts
        lengths[count : count + len(some_starts)] = some_lengths
        count += len(some_starts)
    if too_long is None and corpus.layout.has_masks:
        _refuse_conversations(corpus, long_documents, length)
    state = int.from_bytes(hashlib.sha256(f"pack {seed}".encode()).digest()[:8], "little")
    order, bounds = _core.pack_lengths(lengths[:count], length, state)
    return Index(
        starts[:count], lengths[:count], as_array(order, "u4"), as_array(bounds, "u4"), np.concatenate(long_documents)
    )
