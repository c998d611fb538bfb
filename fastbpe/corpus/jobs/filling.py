"""The shards of one unit: filling them in order, and finishing each beside the next."""

from __future__ import annotations

import collections
import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import Checkpoint, Workspace
from fastbpe.corpus.shards import origins
from fastbpe.corpus.shards.layouts.base import MASK
from fastbpe.corpus.shards.writer import Rows, ShardWriter, StagedFile

THREADS_PER_FINISHER = 4  # about as many as one thread can take checksums for


class _Shard:
    """A shard under way, with the origins of its documents and the list of the records that were skipped among them."""

    def __init__(self, workspace: Workspace, unit: Unit, number: int) -> None:
        self._workspace = workspace
        self._unit = unit
        self._number = number
        self._stem = unit.stem(number)
        self.writer = ShardWriter(workspace.shard_layout, workspace.scratch, self._stem)
        self._list: StagedFile | None = None
        self._origins: StagedFile | None = None
        self._places: list[origins.Origins] = []  # not yet written
        self._skipped = self._place_count = 0
        self.counts: collections.Counter[str] = collections.Counter()

    def add_origins(self, places: origins.Origins) -> None:
        self._places.append(places.copy())  # a view could keep much more alive
        self._place_count += len(places)
        if self._place_count >= origins.BLOCK_DOCUMENTS:
            self._write_origins()

    def _write_origins(self) -> None:
        for block in origins.encode(np.concatenate([origins.unrecorded(0), *self._places])):
            self._origins = self._origins or StagedFile(self._workspace.scratch, f"{self._stem}.places")
            self._origins.append(block)
        self._places = []
        self._place_count = 0

    def skip(self, entry: dict[str, object]) -> None:
        self._list = self._list or StagedFile(self._workspace.scratch, f"{self._stem}.skips")
        self._list.append(json.dumps(entry).encode() + b"\n")
        self._skipped += 1

    def finish(self, place: tuple[int, int], consumed: int, last: bool) -> None:
        workspace = self._workspace
        unit = self._unit
        number = self._number
        try:
            self._write_origins()
            shard = self.writer.seal() if self.writer.documents else None
            if unit.is_stream:
                workspace.require_same(unit, number, json.dumps([shard, self._skipped, last]).encode())
            with workspace.publishing(unit):
                if self._list:
                    self._list.publish(workspace.scratch, workspace.state_name(unit, number, "skipped"))
                if self._origins:
                    self._origins.publish(workspace.scratch, workspace.state_name(unit, number, "origins"))
                if shard:
                    self.writer.publish(workspace.shard_folder)
                workspace.record(unit, number, Checkpoint(shard, *place, consumed, self._skipped, last, self.counts))
        finally:
            self.discard()

    def discard(self) -> None:
        self.writer.discard()
        for staged in filter(None, (self._list, self._origins)):
            staged.discard()


class Shards:
    """The shards of one unit, as a context manager. `number` is that of the first shard to write."""

    def __init__(self, workspace: Workspace, unit: Unit, number: int, threads: int) -> None:
        self._workspace = workspace
        self._unit = unit
        self._number = number
        self._shard = _Shard(workspace, unit, number)
        # A stream's shards are compared with an earlier run's in order, so that a difference stops it at once.
        self._at_once = 1 if unit.is_stream else max(threads // THREADS_PER_FINISHER, 1)
        self._finishers = ThreadPoolExecutor(self._at_once)
        self._finishing: collections.deque[Future[None]] = collections.deque()

    def __enter__(self) -> Shards:
        return self

    def __exit__(self, *error: object) -> None:
        self._shard.discard()
        self._finishers.shutdown()

    def add(self, rows: Rows, places: origins.Origins, on_full: Callable[[int], None]) -> None:
        """`on_full` gets the index of a document that does not fit, and must call `close`."""
        done = 0
        while done < rows.documents:
            writer = self._shard.writer
            room = self._workspace.plan.shard_size - writer.tokens
            fitting = int(rows.offsets.searchsorted(rows.offsets[done] + room, "right")) - 1
            # A document is never divided, so one that is larger than a shard gets a shard to itself.
            end = max(fitting, done if writer.documents else done + 1)
            taken = rows.between(done, end)
            writer.add(taken)
            if MASK in taken.columns:
                self.count("trained_tokens", int(np.count_nonzero(taken.column(MASK))))
            self._shard.add_origins(places[done:end])
            done = end
            if done < rows.documents:
                on_full(done)

    def skip(self, entry: dict[str, object]) -> None:
        self._shard.skip(entry)

    def count(self, name: str, amount: int) -> None:
        """Adds to one of the manifest's counts. It is stored with the current shard, so that a job can resume."""
        self._shard.counts[name] += amount

    def close(self, place: tuple[int, int], consumed: int, *, last: bool = False) -> None:
        """Ends the current shard. `place` is where a run that resumes would begin the next."""
        while len(self._finishing) >= self._at_once:
            self._finishing.popleft().result()
        self._finishing.append(self._finishers.submit(self._shard.finish, place, consumed, last))
        self._number += 1
        self._shard = _Shard(self._workspace, self._unit, self._number)
        while last and self._finishing:
            self._finishing.popleft().result()
