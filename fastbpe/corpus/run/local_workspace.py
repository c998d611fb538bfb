"""A workspace on a file system. Its locks are the system's, so a killed process leaves none behind."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from fastbpe._util import storage
from fastbpe.corpus import manifest
from fastbpe.corpus.run.plan import Unit
from fastbpe.corpus.run.workspace import JOB, WORK_VERSION, Workspace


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
        # Every running rank holds a shared lock on this file.
        running = held.enter_context(open(self.path("running.lock"), "a+"))  # noqa: SIM115
        own = held.enter_context(open(self.path(f"rank-{rank}.lock"), "ab"))  # noqa: SIM115
        alone = storage.lock(running, wait=False)
        running.seek(0)
        if not storage.lock(own, wait=False) or not (alone or running.read() == str(world_size)):
            raise ValueError(f"Another job is writing to {self.folder}. Wait for it, or use another folder.")
        self._adopt({"version": WORK_VERSION, **description}, alone)
        if alone:
            running.truncate(0)
            running.write(str(world_size))
            running.flush()
        storage.lock(running, shared=True)

        def is_last_to_leave() -> bool:
            storage.unlock(running)
            return storage.lock(running, wait=False)

        return is_last_to_leave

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
        self._refuse_other_files(lambda name: False)
        self.store.remove([self.path(name) for name in names if not name.endswith(".lock")])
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
