"""Which documents a mix takes, and how often."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastbpe.corpus.mixing import chance, masks, runs, survey
from fastbpe.corpus.mixing.sources import Source
from fastbpe.corpus.shards import origins
from fastbpe.corpus.shards.stored_shards import StoredShard

MOST_BATCHES = 4_000_000


def target_tokens(available: list[int], weights: list[float] | None, tokens: int | None) -> list[int]:
    """Returns how many tokens to take from each source. With no `tokens`, that is the most that repeats nothing."""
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
    group: survey.Group  # with no shards, which `spans` has
    first: int  # the first document's number in the source
    spans: list[tuple[StoredShard, int, int]]
    digest: str  # of what the survey has checked
    first_file: int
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
    sources: list[Source], groups: list[survey.Group], found: survey.Survey, passes: list[Fraction], width: int
) -> list[Batch]:
    """Divides the copying into batches. A small source that is repeated often puts many copies in one."""
    batches: list[Batch] = []
    for group, bounds, digests in zip(groups, found.bounds, found.digests, strict=True):
        own_passes = passes[group.source]
        count = math.ceil(own_passes)
        step = max(survey.BATCH_BYTES // max(group.cost, 1), 1)
        size = sum(shard.entry["tokens"] for shard in group.shards) * width // len(digests)
        if len(batches) + len(digests) * (count // step) > MOST_BATCHES:
            raise ValueError("This mix would be over the limit of about 250 TB. Give a smaller `tokens`.")
        for (start, spans), digest in zip(_spans(group, bounds), digests, strict=True):
            for copy in range(0, count, step):
                copies = range(copy, min(copy + step, count))
                batch = Batch(
                    name=f"run-0-0-{len(batches)}",
                    size=int(size * (min(Fraction(copies.stop), own_passes) - copy)),
                    group=group._replace(shards=[]),
                    first=group.first + start,
                    spans=spans,
                    digest=digest,
                    first_file=sources[group.source].first_file,
                    copies=copies,
                    passes=own_passes,
                )
                batches.append(batch)
    return batches


def _read_checked(batch: Batch, dtype: np.dtype[Any]) -> tuple[Any, chance.Numbers, origins.Origins]:
    """Returns the ids, their offsets and their origins, if they are still what the survey has checked."""
    parts = [shard.offsets(start, end) for shard, start, end in batch.spans]
    offsets = np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))
    ids = np.empty(offsets[-1], dtype)
    done = 0
    for (shard, _, _), part in zip(batch.spans, parts, strict=True):
        count = part[-1] - part[0]
        own = ids[done : done + count]
        shard.read_ids(int(part[0]), own)
        if shard.layout.has_masks:
            own[:] = masks.with_mask(own, shard, int(part[0]))
        done += count
    places = survey.read_origins(batch.group.origins, batch.first, batch.first + len(offsets) - 1)
    if survey.batch_digest(chance.document_digests(ids, offsets, batch.first).sum(), places) != batch.digest:
        raise ValueError(
            f"{batch.spans[0][0].folder} has changed since this mix checked it, and `fastbpe verify` names the file "
            "that has the wrong checksum. Restore it, and run the same command again."
        )
    return ids, offsets, places


def select(batch: Batch, dtype: np.dtype[Any], seed: int, threshold: int, held_out: bool) -> runs.Documents:
    ids, offsets, places = _read_checked(batch, dtype)
    kept = np.arange(len(places))
    if threshold:
        plain = masks.without_mask(ids) if batch.spans[0][0].layout.has_masks else ids
        kept = kept[(chance.holdout_keys(seed, plain, offsets, batch.group.markers) < threshold) == held_out]
    ids, offsets = batch.group.change.apply(ids, offsets)
    lengths = np.diff(offsets)
    whole, rest = divmod(batch.passes, 1)
    copies = np.arange(batch.copies.start, min(batch.copies.stop, whole))
    chosen = np.tile(kept, len(copies))
    copies = np.repeat(copies, len(kept))
    if batch.copies.stop > whole:
        some = kept[chance.sample(seed, batch.group.source, batch.first + kept, lengths[kept], rest)]
        chosen = np.append(chosen, some)
        copies = np.append(copies, np.full(len(some), whole))
    places[:, 0] += batch.first_file
    keys = chance.order_keys(seed, batch.group.source, batch.first + chosen, copies)
    order = np.argsort(keys, kind="stable")
    chosen = chosen[order]
    return runs.Documents(np.column_stack([keys[order], lengths[chosen], places[chosen]]), offsets[chosen], ids)
