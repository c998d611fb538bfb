"""A workspace on a file system. Its locks are the system's, so a killed process leaves none behind.

On some cluster file systems a lock holds only within one machine. The ranks of one job are then still safe: each
stages its files under names of its own, and any two that write the same file write the same bytes.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from fastbpe._util import storage
from fastbpe.corpus.jobs.workspace import JOB, WORK_VERSION, Workspace
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.tokenizing.plan import Unit

_WORLD_SIZE = "world-size"  # of the ranks that are running


class LocalWorkspace(Workspace):
    @contextlib.contextmanager
    def working_on(self, task: str) -> Iterator[None]:
        """Waits for another rank, or for a Ray task that was given up for lost but still writes."""
        with open(self.path(f"{task}.lock"), "ab") as file:
            storage.lock(file)
            yield

    @contextlib.contextmanager
    def gate(self) -> Iterator[None]:
        while True:
            os.makedirs(self.folder, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.scratch)
            with contextlib.ExitStack() as held:
                try:
                    file = held.enter_context(open(self.path("gate.lock"), "ab"))
                    storage.lock(file)
                    current = os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
                except FileNotFoundError:  # the job has just been finished and cleared away
                    if os.path.islink(self.scratch):
                        raise
                    continue
                if current:
                    yield
                    return

    def join(
        self, description: dict[str, Any], rank: int, world_size: int, held: contextlib.ExitStack
    ) -> Callable[[], bool]:
        # Every running rank holds the lock of its own file.
        own = held.enter_context(open(self.path(f"rank-{rank}.lock"), "ab"))  # noqa: SIM115
        alone, size_path, size = self._is_alone(rank), self.path(_WORLD_SIZE), str(world_size).encode()
        if not storage.try_lock(own) or not (alone or storage.read_if_present(size_path) == size):
            raise ValueError(f"Another job is writing to {self.folder}. Wait for it, or use another folder.")
        self._adopt({"version": WORK_VERSION, **description}, alone)
        if world_size == 1:  # with ranks, these may belong to one on a machine that our locks do not reach
            self.store.remove([self.path(name) for name in os.listdir(self.scratch) if name.endswith(".tmp")])
        if alone:
            storage.write_atomically(size_path, size, durable=False)
        return lambda: self._is_alone(rank)

    def _is_alone(self, rank: int) -> bool:
        """In a random order, so that it soon meets a running rank however many have finished."""
        others = [name for name in os.listdir(self.scratch) if name.startswith("rank-") and name != f"rank-{rank}.lock"]
        for name in random.Random(rank).sample(others, len(others)):
            with open(self.path(name), "ab") as file:
                if not storage.try_lock(file):
                    return False
        return True

    def _adopt(self, description: dict[str, Any], alone: bool) -> None:
        names = os.listdir(self.scratch)
        if JOB in names:
            strict = not alone or any(name.endswith(".skipped") for name in names)
            old, reason = self._compare(self.store.read(self.path(JOB)), description, names * alone, strict=strict)
            if not reason:
                self._refuse_other_files(self._may_be_ours)
                if old != description:
                    self._forget(self._changed_units(old, description))
                    self._save(description)
                return
            # A job that finished no shard, as after a mistyped --field, leaves nothing to lose.
            if not alone or self._has_shards():
                raise self.refusal(reason)
        try:
            self._refuse_other_files(lambda name: False)
        except ValueError:
            if JOB in names or not os.path.exists(self.path(JOB)):
                raise
            return self._adopt(description, alone)  # a rank on another machine has started meanwhile
        self.store.remove([self.path(name) for name in names if not name.endswith((".lock", ".tmp"))])
        self._save(description)

    def _forget(self, units: list[Unit]) -> None:
        starts = tuple(unit.prefix for unit in units)
        for folder in (self.scratch, self.folder):
            self.store.remove([os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(starts)])
        storage.sync(self.folder)

    def _save(self, description: dict[str, Any]) -> None:
        self.store.write(self.path(JOB), json.dumps(description).encode())
        storage.sync(self.scratch)

    def write_manifest(self, content: manifest.Manifest, data: bytes) -> None:
        with storage.atomic_file(os.path.join(self.folder, manifest.NAME), scratch=self.scratch) as file:
            file.write(data)
        storage.sync(self.folder)

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
