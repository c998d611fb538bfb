"""A workspace on a file system. Its locks are the system's, so a killed process leaves none behind.

On some cluster file systems a lock holds only within one machine. The ranks of one job are then still safe: each
stages its files under names of its own, and any two that write the same file write the same bytes.
"""

from __future__ import annotations

import contextlib
import os
import random
import shutil
from collections.abc import Iterator

from fastbpe._util import storage
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import JOB, Session, StoredJob, Workspace
from fastbpe.corpus.shards import manifest

_WORLD_SIZE = "world-size"  # of the ranks that are running


class _LocalSession(Session):
    """Every running rank holds the lock of its own file."""

    def __init__(self, scratch: str, rank: int) -> None:
        self._scratch = scratch
        self._rank = rank
        self._name = f"rank-{rank}.lock"
        self.file = open(os.path.join(scratch, self._name), "ab")  # noqa: SIM115

    def is_alone(self) -> bool:
        """Tries the other ranks in a random order, so that it soon meets a running one however many have finished."""
        others = [name for name in os.listdir(self._scratch) if name.startswith("rank-") and name != self._name]
        for name in random.Random(self._rank).sample(others, len(others)):
            with open(os.path.join(self._scratch, name), "ab") as file:
                if not storage.try_lock(file):
                    return False
        return True

    def may_complete(self) -> bool:
        return self.is_alone()

    def close(self) -> None:
        self.file.close()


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

    def join(self, description: Description, rank: int, world_size: int) -> Session:
        session = _LocalSession(self.scratch, rank)
        try:
            self._enter(session, description, world_size)
        except BaseException:
            session.close()
            raise
        return session

    def _enter(self, session: _LocalSession, description: Description, world_size: int) -> None:
        alone = session.is_alone()
        size = str(world_size).encode()
        fits_in = alone or storage.read_if_present(self.path(_WORLD_SIZE)) == size
        if not storage.try_lock(session.file) or not fits_in:
            raise ValueError(f"Another job is writing to {self.folder}. Wait for it, or use another folder.")
        self._adopt(description, alone)
        if world_size == 1:  # with ranks, these may belong to one on a machine that our locks do not reach
            self.store.remove([self.path(name) for name in os.listdir(self.scratch) if name.endswith(".tmp")])
        if alone:
            storage.write_atomically(self.path(_WORLD_SIZE), size, durable=False)

    def _adopt(self, description: Description, alone: bool) -> None:
        names = os.listdir(self.scratch)
        if JOB in names:
            old = self._parse_job(self.store.read(self.path(JOB)))
            strict = not alone or any(name.endswith(".skipped") for name in names)
            reason = self._obstacle(old, description, names if alone else [], strict=strict)
            if old and not reason:
                self._refuse_other_files(self._may_be_ours)
                if old.description != description:
                    self._forget(self._changed_units(old.description, description))
                    self._save(description)
                return
            # A job that finished no shard, as after a mistyped `field`, leaves nothing to lose.
            if reason and (not alone or self._has_shards()):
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

    def _save(self, description: Description) -> None:
        self.store.write(self.path(JOB), StoredJob(description, []).to_bytes())
        storage.sync(self.scratch)

    def write_manifest(self, content: manifest.Manifest, data: bytes) -> None:
        with storage.atomic_file(os.path.join(self.folder, manifest.NAME), scratch=self.scratch) as file:
            file.write(data)
        storage.sync(self.folder)

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
