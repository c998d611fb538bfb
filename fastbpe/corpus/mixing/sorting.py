"""Sorting more documents than fit in memory by their random keys, in levels of runs.

Level 0 has a run for each batch. Each further level divides the keys `fan_in` times more finely, and has that many
times fewer runs for each range of keys. So every run is about as large as a batch, and so is what a task reads.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from fastbpe._documents import stores
from fastbpe.corpus.jobs.filling import Shards
from fastbpe.corpus.jobs.runners import Worker
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import Workspace
from fastbpe.corpus.mixing import masks, runs
from fastbpe.corpus.mixing.runs import Documents, KeyRange
from fastbpe.corpus.shards.writer import StagedFile

# The most runs that one task reads from. It then reads about 256 KB at a time from a disk, and 1 MB from a store.
LOCAL_FAN_IN = 256
REMOTE_FAN_IN = 64
_CELLS = 4096
ALL = KeyRange(0, 1)


class Merge(NamedTuple):
    """The task that writes one run after level 0."""

    name: str
    size: int
    level: int
    keys: KeyRange
    member: int


class Levels(NamedTuple):
    batches: int
    depth: int
    fan_in: int

    @classmethod
    def of(cls, batches: int, folder: str) -> Levels:
        most = REMOTE_FAN_IN if stores.is_remote(folder) else LOCAL_FAN_IN
        depth = next(depth for depth in itertools.count(1) if most**depth >= batches)
        return cls(batches, depth, next(fan_in for fan_in in itertools.count(1) if fan_in**depth >= batches))

    @property
    def cells(self) -> int:
        return _CELLS // self.fan_in * self.fan_in

    def members(self, level: int) -> int:
        """Returns the number of runs for each range of keys."""
        return int(-(-self.batches // self.fan_in**level))

    def merges(self, level: int, total: int) -> list[Merge]:
        ranges = self.fan_in**level
        members = self.members(level)
        return [
            Merge(
                f"run-{level}-{number}-{member}", total // (ranges * members), level, KeyRange(number, ranges), member
            )
            for member, number in itertools.product(range(members), range(ranges))
        ]

    def read(self, workspace: Workspace, level: int, keys: KeyRange, member: int, within: KeyRange = ALL) -> Documents:
        """Reads what a run of this level is made from, as far as it lies `within` another range."""
        held = KeyRange(keys.number // self.fan_in, keys.ranges // self.fan_in)
        members = range(self.members(level - 1))[member * self.fan_in :][: self.fan_in]
        paths = [workspace.path(workspace.job_name(f"run-{level - 1}-{held.number}-{one}")) for one in members]
        (low, high) = keys.bounds
        (least, most) = within.bounds
        dtype = masks.working_dtype(workspace.plan.layout)
        return runs.read_runs(paths, held, self.cells, (max(low, least), min(high, most)), dtype)


def save_run(
    workspace: Workspace, name: str, documents: Documents, keys: KeyRange, levels: Levels, worker: Worker
) -> None:
    with StagedFile(workspace.scratch, name) as file:
        for size in runs.write_run(file, documents, keys, levels.cells):
            worker.advance(size)
        file.publish(workspace.scratch, workspace.job_name(name))


def merge(levels: Levels, workspace: Workspace, task: Merge, worker: Worker) -> None:
    documents = levels.read(workspace, task.level, task.keys, task.member)
    save_run(workspace, task.name, documents, task.keys, levels, worker)


def write_unit(levels: Levels, units: int, workspace: Workspace, unit: Unit, worker: Worker) -> None:
    """A unit is a range of keys. A checkpoint's `record` counts the unit's documents so far."""
    own = KeyRange(unit.number, units)
    buckets = levels.fan_in**levels.depth

    with workspace.working_on(f"unit-{unit.number}"):
        checkpoints = workspace.checkpoints(unit)
        if checkpoints and checkpoints[-1].last:
            return
        earlier, consumed = (checkpoints[-1].record, checkpoints[-1].consumed) if checkpoints else (0, 0)
        done = 0

        def on_full(document: int) -> None:
            shards.close((0, done + document), min(consumed, unit.size))

        def append(documents: Documents) -> None:
            nonlocal done, consumed
            skipped = min(max(earlier - done, 0), len(documents.rows))
            done += skipped
            for batch, rows in documents.between(skipped, len(documents.rows)).batches():
                shards.add(masks.as_rows(batch, workspace.plan.layout), rows[:, runs.ORIGIN], on_full)
                done = done + len(rows)
                consumed = consumed + batch.ids.nbytes
                worker.advance(batch.ids.nbytes, len(batch.ids))

        with Shards(workspace, unit, len(checkpoints), worker.threads) as shards:
            for number in runs.overlapping(own.bounds, buckets):
                append(levels.read(workspace, levels.depth, KeyRange(number, buckets), 0, own))
            shards.close((0, done), unit.size, last=True)
