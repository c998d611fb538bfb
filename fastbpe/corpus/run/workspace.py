"""An output folder while its job is unfinished: who may write there, and what is done so far.

All of it is kept in the folder `manifest.WORK`, which goes once the manifest is written. The locks
are the system's, so a killed process leaves none behind.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from fastbpe._util import storage
from fastbpe._util.storage import sync, write_atomically
from fastbpe.corpus import manifest
from fastbpe.corpus.run.plan import Plan, Unit, difference, sources_of

_WORK_VERSION = 1  # covers the division into units, and the checkpoints
_HARMLESS = ("lost+found", ".DS_Store", ".nfs")
COMPLETING = "completing"  # present once the files that end a job are being written


class Checkpoint(NamedTuple):
    """One finished shard of a unit, and where the next begins."""

    shard: manifest.Shard | None  # None if the unit had no documents
    source: int
    record: int
    consumed: int  # stored bytes of the unit so far, for showing progress
    skipped: int
    last: bool


class Workspace:
    def __init__(self, folder: str, plan: Plan) -> None:
        self.folder, self.plan = folder, plan
        self.scratch = os.path.join(folder, manifest.WORK)
        # A single file is joined from shards at the end, and nobody else needs those.
        self.shard_folder = self.scratch if plan.single else folder

    def path(self, name: str) -> str:
        return os.path.join(self.scratch, name)

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.folder} contains a job with {reason}. Repeat that job's command, or use an empty folder."
        )

    def is_finished(self) -> bool:
        return os.path.lexists(os.path.join(self.folder, manifest.NAME))

    # Steps

    def checkpoints(self, unit: Unit) -> list[Checkpoint]:
        """Those that can be built on: up to the first whose files are not all there."""
        checkpoints: list[Checkpoint] = []
        while not (checkpoints and checkpoints[-1].last):
            stem = unit.stem(len(checkpoints))
            try:
                with open(self.path(f"{stem}.json"), "rb") as file:
                    checkpoint = Checkpoint(**json.load(file))
            except (FileNotFoundError, ValueError, TypeError):
                break
            if checkpoint.shard and any(
                manifest.size_fault(self.shard_folder, file) for file in checkpoint.shard["files"]
            ):
                break
            if checkpoint.skipped and not os.path.exists(self.path(f"{stem}.skipped")):
                break
            checkpoints.append(checkpoint)
        return checkpoints

    def record(self, stem: str, checkpoint: Checkpoint) -> None:
        write_atomically(self.path(f"{stem}.json"), json.dumps(checkpoint._asdict()).encode())

    def mark_done(self, units: list[Unit]) -> None:
        for unit in units:
            Path(self.path(f"{unit.prefix}all.done")).touch()

    def units_left(self, units: list[Unit]) -> list[Unit]:
        """From one listing, so that a rank holds the gate only briefly, however large the job is."""
        names = set(os.listdir(self.scratch))
        return [unit for unit in units if f"{unit.prefix}all.done" not in names]

    def record_fault(self, unit: Unit, path: str) -> None:
        """The file that a unit stopped at is the only one that may change."""
        write_atomically(self.path(f"{unit.prefix}input.fault"), os.fsencode(path))

    @contextlib.contextmanager
    def working_on(self, unit: Unit) -> Iterator[None]:
        """Waits for any Ray task that was given up for lost, but still writes."""
        with open(self.path(f"unit-{unit.number}.lock"), "ab") as file:
            storage.lock(file)
            yield

    # Coming and going. Both happen behind the gate, one process at a time.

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

    def _may_be_ours(self, name: str) -> bool:
        expected = not self.plan.single if name.startswith("shard-") else os.path.exists(self.path(COMPLETING))
        return expected and bool(manifest.OUR_FILES.fullmatch(name))

    def _refuse_other_files(self, is_ours: Callable[[str], bool]) -> None:
        for name in sorted(os.listdir(self.folder)):
            if name != manifest.WORK and not name.startswith(_HARMLESS) and not is_ours(name):
                raise ValueError(
                    f"{self.folder} contains other files, such as {name!r}. Move them, or use an empty folder."
                )

    def refuse_other_files(self) -> None:
        """Before anything is written. The tests go in the order that another rank could change their results."""
        if os.path.lexists(self.folder):
            self._refuse_other_files(lambda name: os.path.isdir(self.scratch) or self.is_finished())

    def join(self, description: dict[str, Any], rank: int, world_size: int, held: contextlib.ExitStack) -> IO[str]:
        """Returns the file that every running rank holds a shared lock on."""
        running = held.enter_context(open(self.path("running.lock"), "a+"))  # noqa: SIM115
        own = held.enter_context(open(self.path(f"rank-{rank}.lock"), "ab"))  # noqa: SIM115
        alone = storage.lock(running, wait=False)
        running.seek(0)
        if not storage.lock(own, wait=False) or not (alone or running.read() == str(world_size)):
            raise ValueError(f"Another job is writing to {self.folder}. Wait for it, or use another folder.")
        self._adopt({"version": _WORK_VERSION, **description}, alone)
        if alone:
            running.truncate(0)
            running.write(str(world_size))
            running.flush()
        storage.lock(running, shared=True)
        return running

    def is_last_to_leave(self, running: IO[str]) -> bool:
        storage.unlock(running)
        return storage.lock(running, wait=False)

    def _adopt(self, description: dict[str, Any], alone: bool) -> None:
        names = os.listdir(self.scratch)
        if "job.json" in names:
            old, reason = self._compare(description, names, alone)
            if not reason:
                self._refuse_other_files(self._may_be_ours)
                if old != description:
                    self._forget_changed_units(old, description)
                    self._save(description)
                return
            # A job that finished no shard, as after a mistyped --field, leaves nothing to lose.
            if not alone or self._has_shards():
                raise self.refusal(reason)
        self._refuse_other_files(lambda name: False)
        for name in names:
            if not name.endswith(".lock"):
                os.unlink(self.path(name))
        self._save(description)

    def _compare(self, description: dict[str, Any], names: list[str], alone: bool) -> tuple[dict[str, Any], str | None]:
        try:
            old = json.loads(Path(self.path("job.json")).read_bytes())
            if old["version"] != _WORK_VERSION:
                return old, "another release of fastbpe"
            faulty = [
                os.fsdecode(Path(self.path(name)).read_bytes()) for name in names if alone and name.endswith(".fault")
            ]
            strict = not alone or any(name.endswith(".skipped") for name in names)
            return old, difference(old, description, strict=strict, mendable=faulty)
        except (ValueError, LookupError, TypeError):
            raise ValueError(f"{self.path('job.json')} is damaged. Start again in an empty folder.") from None

    def _forget_changed_units(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        """A mended file changes its own units, and by its size perhaps those after it."""
        before, now = self.plan.units(sources_of(old)), self.plan.units(sources_of(new))
        starts = tuple(unit.prefix for unit in before if [unit] != now[unit.number : unit.number + 1])
        for folder in (self.scratch, self.folder):
            for name in os.listdir(folder):
                if name.startswith(starts):
                    os.unlink(os.path.join(folder, name))
        sync(self.folder)

    def _save(self, description: dict[str, Any]) -> None:
        write_atomically(self.path("job.json"), json.dumps(description).encode())
        sync(self.scratch)

    def _has_shards(self) -> bool:
        return any(
            name.startswith("shard-")
            for name in filter(manifest.OUR_FILES.fullmatch, os.listdir(self.folder) + os.listdir(self.scratch))
        )

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
