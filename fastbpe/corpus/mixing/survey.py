"""The first stage of a mix: checking the sources, dividing them into batches, and counting what may be held out."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastbpe._documents import stores
from fastbpe._documents.stores.base import cut_short
from fastbpe.corpus.jobs.runners import Worker
from fastbpe.corpus.jobs.workspace import Workspace
from fastbpe.corpus.mixing import chance, masks
from fastbpe.corpus.mixing.markers import MarkerChange
from fastbpe.corpus.mixing.sources import Source
from fastbpe.corpus.shards import manifest, origins
from fastbpe.corpus.shards.layouts.base import IDS
from fastbpe.corpus.shards.stored_shards import StoredShard, in_parts, shards_of

# What one task holds in memory. `chance.sample` works on one batch, so this is part of what a seed means.
BATCH_BYTES = 64 << 20
_LEAST_BATCHES = 4  # for each task of the survey, so that few batches are short
_TOKENS_AT_ONCE = 1 << 18


def cost(documents: Any, tokens: Any) -> Any:
    """Estimates the bytes of memory that documents take. It is the same for every format."""
    return 128 * documents + 4 * tokens


class CannotHoldOut(ValueError):
    pass


class Group(NamedTuple):
    """Consecutive shards of one source."""

    name: str
    source: int
    first: int  # the first document's number in the source
    shards: list[StoredShard]
    other_files: list[manifest.File]  # those that this group checks for the whole source
    origins: origins.OriginsFile | None
    markers: tuple[bool, bool]  # whether the source's documents have a BOS, and an EOS
    change: MarkerChange

    @property
    def size(self) -> int:
        return sum(file["bytes"] for shard in self.shards for file in shard.entry["files"])

    @property
    def cost(self) -> int:
        return sum(cost(shard.entry["documents"], shard.entry["tokens"]) for shard in self.shards)


def groups_of(sources: list[Source]) -> list[Group]:
    groups: list[Group] = []
    for number, source in enumerate(sources):
        others = [source.content["origins"]] if source.content.get("origins") else []
        places = origins.OriginsFile.of(source.folder, source.content)
        markers = source.markers.are_present
        filled = _LEAST_BATCHES * BATCH_BYTES
        first = 0
        for shard in shards_of(source.folder, source.content):
            if filled >= _LEAST_BATCHES * BATCH_BYTES:
                groups.append(Group(f"survey-{len(groups)}", number, first, [], others, places, markers, source.change))
                filled, others = 0, []
            groups[-1].shards.append(shard)
            first += shard.entry["documents"]
            filled += cost(shard.entry["documents"], shard.entry["tokens"])
    return groups


def thresholds(share: float) -> list[int]:
    """Returns the candidates for the key below which documents are held out.

    They are densest around the expected one.
    """
    if not share:
        return []
    expected = max(int(Fraction(share) * chance.KEYS), 64)
    candidates = [expected * step // 64 for step in range(1, 129)]
    while candidates[-1] < chance.KEYS:
        candidates.append(candidates[-1] * 33 // 32)
    return [candidate for candidate in candidates if candidate < chance.KEYS]


def _require_checksum(folder: str, file: manifest.File, found: str) -> None:
    if found != file["sha256"]:
        raise ValueError(
            f"{stores.join(folder, file['name'])} has the wrong checksum. Restore it, and run the same command again."
        )


def _documents(shard: StoredShard, worker: Worker) -> Iterator[tuple[Any, Any, chance.Numbers]]:
    """Yields some ids at a time, the same with their mask, and their offsets. A wrong checksum raises at the end."""
    buffer = np.empty(_TOKENS_AT_ONCE, shard.layout.dtype)
    with stores.of(shard.folder).open(shard.path(IDS)) as file:
        digest = hashlib.sha256(file.read(shard.layout.position(IDS, 0)))
        for offsets in shard.all_offsets():
            for start, end in in_parts(offsets, len(buffer)):
                count = offsets[end] - offsets[start]
                ids = buffer[:count] if count <= len(buffer) else np.empty(count, buffer.dtype)
                if file.readinto(ids.data) < ids.nbytes:  # type: ignore[attr-defined]
                    raise cut_short(shard.path(IDS))
                digest.update(ids.data)
                worker.advance(ids.nbytes)
                yield ids, masks.with_mask(ids, shard, int(offsets[start])), offsets[start : end + 1] - offsets[start]
    _require_checksum(shard.folder, shard.entry["files"][0], digest.hexdigest())


def read_origins(file: origins.OriginsFile | None, start: int, end: int) -> origins.Origins:
    return file.read(start, end) if file else origins.unrecorded(end - start)


def batch_digest(documents: np.uint64, places: origins.Origins) -> str:
    """Returns what a later pass must find in a batch: `documents` is the sum of its `chance.document_digests`."""
    return hashlib.sha256(documents.tobytes() + places.tobytes()).hexdigest()[:16]


def _check_other_files(group: Group, worker: Worker) -> None:
    folder = group.shards[0].folder
    for file in (*group.other_files, *(file for shard in group.shards for file in shard.entry["files"][1:])):
        with stores.of(folder).open(stores.join(folder, file["name"])) as opened:
            _require_checksum(folder, file, manifest.describe_file(opened, "", worker.advance)["sha256"])


def survey_group(seed: int, share: float, workspace: Workspace, group: Group, worker: Worker) -> None:
    _check_other_files(group, worker)
    candidates = np.array(thresholds(share), np.int64)
    below = np.zeros((2, len(candidates) + 1), np.int64)  # documents and tokens, by their first threshold
    most_batches = -(-group.cost // BATCH_BYTES)
    batch_cost = -(-group.cost // most_batches)
    sums = np.zeros(most_batches, np.uint64)
    sizes = np.zeros(most_batches, np.int64)  # in documents; one huge document leaves some batches empty
    documents = tokens = 0
    for ids, marked, offsets in itertools.chain.from_iterable(_documents(shard, worker) for shard in group.shards):
        batches = cost(documents + np.arange(len(offsets) - 1), tokens + offsets[:-1]) // batch_cost
        sizes += np.bincount(batches, minlength=most_batches)
        np.add.at(sums, batches, chance.document_digests(marked, offsets, group.first + documents))
        documents += len(batches)
        tokens += len(ids)
        if share:
            places = candidates.searchsorted(chance.holdout_keys(seed, ids, offsets, group.markers), "right")
            for row, weights in zip(below, (None, np.diff(offsets) + group.change.growth), strict=True):
                row += np.bincount(places, weights, len(row)).astype(np.int64)
    bounds = [0, *sizes[sizes > 0].cumsum().tolist()]
    digests = [
        batch_digest(total, read_origins(group.origins, group.first + start, group.first + end))
        for total, (start, end) in zip(sums[sizes > 0], itertools.pairwise(bounds), strict=True)
    ]
    found = {"bounds": bounds, "digests": digests, "below": below.cumsum(axis=1)[:, :-1].tolist()}
    workspace.store.write(workspace.path(workspace.job_name(group.name)), json.dumps(found).encode())


class Survey(NamedTuple):
    bounds: list[list[int]]  # for each group, of the documents of its batches
    digests: list[list[str]]  # for each group, of its batches
    threshold: int  # 0 if nothing is held out
    held_tokens: list[int]  # for each source


def _best_threshold(held: list[int], total: int, share: float) -> int:
    """Returns the place of the best candidate. `held` has the number of documents below each."""
    wanted = Fraction(share) * total
    most = min(max(int(2 * wanted), 1), total - 1)
    misses = [(abs(count - wanted), place) for place, count in enumerate(held) if 0 < count <= most]
    if not misses:
        raise CannotHoldOut(
            "There are too few different documents to hold out that share, since equal ones stay together. Add more, "
            "try another `seed`, or leave out `holdout`."
        )
    return min(misses)[1]


def combine(workspace: Workspace, groups: list[Group], sources: list[Source], share: float) -> Survey:
    def read(group: Group) -> Any:
        found = json.loads(workspace.store.read(workspace.path(workspace.job_name(group.name))))
        return found | {"below": np.array(found["below"], np.int64)}

    results = stores.each(workspace.folder, read, groups)
    bounds = [found["bounds"] for found in results]
    digests = [found["digests"] for found in results]
    if not share:
        return Survey(bounds, digests, 0, [0] * len(sources))
    candidates = thresholds(share)
    below = np.zeros((len(sources), 2, len(candidates)), np.int64)
    for group, found in zip(groups, results, strict=True):
        below[group.source] += found["below"]
    total = sum(source.content["documents"] for source in sources)
    best = _best_threshold(below[:, 0].sum(axis=0).tolist(), total, share)
    return Survey(bounds, digests, candidates[best], below[:, 1, best].tolist())
