"""The first stage of a mix: checking the sources, dividing them into batches, and counting what may be held out."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastbpe.corpus import manifest, stores
from fastbpe.corpus.mixing import chance
from fastbpe.corpus.mixing.sources import Source
from fastbpe.corpus.run.runners import Worker
from fastbpe.corpus.run.workspace import Workspace
from fastbpe.corpus.stored_shards import StoredShard, in_parts, shards_of
from fastbpe.corpus.stores.base import cut_short

# What one task holds in memory. `chance.sample` works on one batch, so this is part of what a seed means.
BATCH_BYTES = 64 << 20
_LEAST_BATCHES = 4  # for each task of the survey, so that few batches are short
_TOKENS_AT_ONCE = 1 << 18


def cost(documents: Any, tokens: Any) -> Any:
    """About the bytes of memory that documents take. It is the same for every format."""
    return 128 * documents + 4 * tokens


class CannotHoldOut(ValueError):
    pass


class Group(NamedTuple):
    """Consecutive shards of one source."""

    name: str
    source: int
    shards: list[StoredShard]
    other_files: list[manifest.File]
    markers: tuple[bool, bool]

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
        filled = _LEAST_BATCHES * BATCH_BYTES
        for shard in shards_of(source.folder, source.content):
            if filled >= _LEAST_BATCHES * BATCH_BYTES:
                groups.append(Group(f"survey-{len(groups)}", number, [], others, source.markers))
                filled, others = 0, []
            groups[-1].shards.append(shard)
            filled += cost(shard.entry["documents"], shard.entry["tokens"])
    return groups


def thresholds(share: float) -> list[int]:
    """The candidates for the key below which documents are held out. They are densest around the expected one."""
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


def _documents(shard: StoredShard, worker: Worker) -> Iterator[tuple[Any, chance.Numbers]]:
    """Some ids at a time, with their offsets. A shard that has the wrong checksum raises at the end."""
    buffer = np.empty(_TOKENS_AT_ONCE, shard.layout.dtype)
    with stores.of(shard.folder).open(shard.path(0)) as file:
        digest = hashlib.sha256(file.read(len(shard.layout.ids_header(0))))
        for offsets in shard.all_offsets():
            for start, end in in_parts(offsets, len(buffer)):
                count = offsets[end] - offsets[start]
                ids = buffer[:count] if count <= len(buffer) else np.empty(count, buffer.dtype)
                if file.readinto(ids.data) < ids.nbytes:  # type: ignore[attr-defined]
                    raise cut_short(shard.path(0))
                digest.update(ids.data)
                worker.advance(ids.nbytes)
                yield ids, offsets[start : end + 1] - offsets[start]
    _require_checksum(shard.folder, shard.entry["files"][0], digest.hexdigest())


def survey_group(seed: int, share: float, workspace: Workspace, group: Group, worker: Worker) -> None:
    folder = group.shards[0].folder
    for file in (*group.other_files, *(file for shard in group.shards for file in shard.entry["files"][1:])):
        with stores.of(folder).open(stores.join(folder, file["name"])) as opened:
            _require_checksum(folder, file, manifest.describe_file(opened, "", worker.advance)["sha256"])
    candidates = np.array(thresholds(share), np.int64)
    below = np.zeros((2, len(candidates) + 1), np.int64)  # documents and tokens, by their first threshold
    batches = -(-(total := group.cost) // BATCH_BYTES)
    bounds, documents, tokens, last = [], 0, 0, 0
    for ids, offsets in itertools.chain.from_iterable(_documents(shard, worker) for shard in group.shards):
        numbers = documents + np.arange(len(offsets) - 1)
        batch = cost(numbers, tokens + offsets[:-1]) // -(-total // batches)
        bounds += numbers[np.diff(batch, prepend=last) > 0].tolist()
        documents, tokens, last = documents + len(numbers), tokens + len(ids), batch[-1]
        if share:
            places = candidates.searchsorted(chance.holdout_keys(seed, ids, offsets, group.markers), "right")
            for row, weights in zip(below, (None, np.diff(offsets)), strict=True):
                row += np.bincount(places, weights, len(row)).astype(np.int64)
    found = {"bounds": [0, *bounds, documents], "below": below.cumsum(axis=1)[:, :-1].tolist()}
    workspace.store.write(workspace.path(workspace.job_name(group.name)), json.dumps(found).encode())


class Survey(NamedTuple):
    bounds: list[list[int]]  # for each group, of the documents of its batches
    threshold: int  # 0 if nothing is held out
    held_tokens: list[int]  # for each source


def combine(workspace: Workspace, groups: list[Group], sources: list[Source], share: float) -> Survey:
    def read(group: Group) -> tuple[list[int], chance.Numbers]:
        found = json.loads(workspace.store.read(workspace.path(workspace.job_name(group.name))))
        return found["bounds"], np.array(found["below"], np.int64)

    results, candidates = stores.each(workspace.folder, read, groups), thresholds(share)
    bounds = [one for one, _ in results]
    if not share:
        return Survey(bounds, 0, [0] * len(sources))
    below = np.zeros((len(sources), 2, len(candidates)), np.int64)
    for group, (_, counts) in zip(groups, results, strict=True):
        below[group.source] += counts
    total, held = sum(source.content["documents"] for source in sources), below[:, 0].sum(axis=0).tolist()
    misses = [(abs(count - Fraction(share) * total), place) for place, count in enumerate(held) if 0 < count < total]
    if not misses:
        raise CannotHoldOut("There are too few different documents to hold some out. Add more, or leave out --holdout.")
    best = min(misses)[1]
    return Survey(bounds, candidates[best], below[:, 1, best].tolist())
