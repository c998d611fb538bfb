"""Which documents a mix takes, and how often."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastbpe.corpus import origins
from fastbpe.corpus.mixing import chance, runs, survey
from fastbpe.corpus.mixing.sources import Source
from fastbpe.corpus.stored_shards import StoredShard

MOST_BATCHES = 4_000_000


def target_tokens(available: list[int], weights: list[float] | None, tokens: int | None) -> list[int]:
    """For each source. With no `tokens`, the most that repeats nothing."""
    shares = [Fraction(weight) for weight in weights or available]
    if tokens is None:
        scale = min((count / share for count, share in zip(available, shares, strict=True) if share), default=0)
    else:
        scale = Fraction(tokens) / (sum(shares) or 1)
    return [round(scale * share) for share in shares]


class Batch(NamedTuple):
    """Consecutive documents of one source, and which copies of them to make."""

    name: str
    size: int  # about the bytes of ids that it writes
    source: int
    first: int  # the first document's number in the source
    spans: list[tuple[StoredShard, int, int]]
    origins: origins.OriginsFile | None
    first_file: int
    markers: tuple[bool, bool]
    copies: range
    passes: Fraction  # over the source; the copy after the whole ones has only a sample


def _spans(group: survey.Group, bounds: list[int]) -> Iterator[tuple[int, list[tuple[StoredShard, int, int]]]]:
    firsts = list(itertools.accumulate((shard.entry["documents"] for shard in group.shards), initial=0))
    for start, end in itertools.pairwise(bounds):
        numbers = range(bisect.bisect_right(firsts, start) - 1, bisect.bisect_left(firsts, end))
        yield (
            start,
            [(group.shards[n], max(start - firsts[n], 0), min(end, firsts[n + 1]) - firsts[n]) for n in numbers],
        )


def batches_of(
    sources: list[Source], groups: list[survey.Group], bounds: list[list[int]], passes: list[Fraction], width: int
) -> list[Batch]:
    """A small source that is repeated often puts many copies in one batch."""
    batches: list[Batch] = []
    files, firsts = [origins.OriginsFile.of(one.folder, one.content) for one in sources], [0] * len(sources)
    for group, within in zip(groups, bounds, strict=True):
        number, count = group.source, -(-passes[group.source] // 1)
        step = max(survey.BATCH_BYTES // max(group.cost, 1), 1)
        size = sum(shard.entry["tokens"] for shard in group.shards) * width // (len(within) - 1)
        if len(batches) + (len(within) - 1) * (count // step) > MOST_BATCHES:
            raise ValueError("This mix would be over the limit of about 250 TB. Give a smaller --tokens.")
        for (start, spans), copy in itertools.product(_spans(group, within), range(0, count, step)):
            copies = range(copy, min(copy + step, count))
            written = int(size * (min(Fraction(copies.stop), passes[number]) - copy))
            place = number, firsts[number] + start, spans, files[number], sources[number].first_file
            batches.append(Batch(f"run-0-0-{len(batches)}", written, *place, group.markers, copies, passes[number]))
        firsts[number] += within[-1]
    return batches


def _read(batch: Batch, dtype: np.dtype[Any]) -> tuple[Any, chance.Numbers]:
    parts = [shard.offsets(start, end) for shard, start, end in batch.spans]
    offsets = np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))
    ids, done = np.empty(offsets[-1], dtype), 0
    for (shard, _, _), part in zip(batch.spans, parts, strict=True):
        shard.read_ids(int(part[0]), ids[done : (done := done + part[-1] - part[0])])
    return ids, offsets


def select(batch: Batch, dtype: np.dtype[Any], seed: int, threshold: int, held_out: bool) -> runs.Documents:
    ids, offsets = _read(batch, dtype)
    lengths = np.diff(offsets)
    kept = np.arange(len(lengths))
    if threshold:
        kept = kept[(chance.holdout_keys(seed, ids, offsets, batch.markers) < threshold) == held_out]
    whole, rest = divmod(batch.passes, 1)
    copies = np.arange(batch.copies.start, min(batch.copies.stop, whole))
    chosen, copies = np.tile(kept, len(copies)), np.repeat(copies, len(kept))
    if batch.copies.stop > whole:
        some = kept[chance.sample(seed, batch.source, batch.first + kept, lengths[kept], rest)]
        chosen, copies = np.append(chosen, some), np.append(copies, np.full(len(some), whole))
    end = batch.first + len(lengths)
    places = batch.origins.read(batch.first, end) if batch.origins else origins.unrecorded(len(lengths))
    places[:, 0] += batch.first_file
    keys = chance.order_keys(seed, batch.source, batch.first + chosen, copies)
    order = np.argsort(keys, kind="stable")
    chosen = chosen[order]
    return runs.Documents(np.column_stack([keys[order], lengths[chosen], places[chosen]]), offsets[chosen], ids)
