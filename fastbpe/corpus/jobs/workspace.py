"""An output folder while its job is unfinished: what is done so far, and the rules for going on with it.

All of it is kept in the folder `manifest.WORK`, which goes once the manifest is written. `local_workspace.py`
and `store_workspace.py` add the two ways of keeping jobs from harming each other.
"""

from __future__ import annotations

import abc
import contextlib
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from fastbpe._documents import stores
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.layouts.plain import Npy

WORK_VERSION = 3  # covers the division into units, and the checkpoints
JOB = "job.json"
COMPLETING = "completing"  # present once the files that end a job are being written


def is_harmless(name: str) -> bool:
    """Tells whether a folder that has this file still counts as empty."""
    return name.startswith(("lost+found", ".DS_Store", ".nfs"))


class Checkpoint(NamedTuple):
    """One finished shard of a unit, and where the next begins."""

    shard: manifest.Shard | None  # None if the unit had no documents
    source: int
    record: int
    consumed: int  # stored bytes of the unit so far, for showing progress
    skipped: int
    last: bool
    counts: dict[str, int]  # as in the manifest


class Output(Protocol):
    """What a workspace needs to know of a job that tokenizes, or of one that mixes."""

    layout: Layout
    shard_size: int
    single: bool

    def units_of(self, description: Description) -> list[Unit]: ...


class StoredJob(NamedTuple):
    """The content of job.json."""

    description: Description
    keys: list[str]  # only in an object store

    def to_bytes(self) -> bytes:
        return json.dumps({"version": WORK_VERSION, **self.description.to_json(), "keys": self.keys}).encode()


class Session:
    """One process's part in a job, from when it joins until it is closed."""

    def may_complete(self) -> bool:
        """Tells whether this process may write the files that end the job. It is asked behind the gate."""
        return True

    def close(self) -> None:
        """Leaves the job. It may be called again."""


class Workspace(abc.ABC):
    def __init__(self, folder: str, plan: Output) -> None:
        self.folder = folder
        self.plan = plan
        self.store = stores.of(folder)
        self.scratch = stores.join(folder, manifest.WORK)
        # A single file is joined from shards at the end, and nobody else needs those.
        self.shard_folder = self.scratch if plan.single else folder
        self.shard_layout = Npy(plan.layout.dtype_name, has_masks=plan.layout.has_masks) if plan.single else plan.layout

    def path(self, name: str) -> str:
        return stores.join(self.scratch, name)

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.folder} contains a job with {reason}. Repeat that job's command, or use an empty folder."
        )

    def is_finished(self) -> bool:
        return self.store.size(stores.join(self.folder, manifest.NAME)) is not None

    # What differs between a file system and a store

    @abc.abstractmethod
    def join(self, description: Description, rank: int, world_size: int) -> Session:
        """Starts or resumes the job. It is called behind the gate."""

    @abc.abstractmethod
    def write_manifest(self, content: manifest.Manifest, data: bytes) -> None: ...

    @abc.abstractmethod
    def clear(self) -> None: ...

    def abandon(self) -> None:
        """Ends a job that has found nothing to write."""
        self.clear()

    def gate(self) -> AbstractContextManager[None]:
        """Returns what is held while a process joins or leaves."""
        return contextlib.nullcontext()

    def working_on(self, task: str) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def publishing(self, unit: Unit | None) -> AbstractContextManager[None]:
        """Returns what is held while a unit's files are published, or with None, those that end the job."""
        return contextlib.nullcontext()

    def write_once(self, path: str, data: bytes) -> None:
        """Leaves an existing file as it is."""
        if self.store.size(path) is None:
            self.store.write(path, data)

    def state_name(self, unit: Unit, shard: int | str, ending: str) -> str:
        return f"{unit.prefix}{shard:05}.{ending}" if isinstance(shard, int) else f"{unit.prefix}{shard}.{ending}"

    def job_name(self, name: str) -> str:
        """Returns the name for a file of state that belongs to no single unit."""
        return name

    # Progress

    def checkpoints(self, unit: Unit) -> list[Checkpoint]:
        """Returns those that can be built on, which end before the first whose files are not all there."""
        checkpoints: list[Checkpoint] = []
        while not (checkpoints and checkpoints[-1].last):
            endings = "json", "skipped", "origins"
            path, skipped, origins = (self.path(self.state_name(unit, len(checkpoints), end)) for end in endings)
            try:
                checkpoint = Checkpoint(**json.loads(self.store.read(path)))
            except (FileNotFoundError, ValueError, TypeError):
                break
            if checkpoint.shard and any(
                manifest.size_fault(self.shard_folder, file) for file in checkpoint.shard["files"]
            ):
                break
            if checkpoint.skipped and self.store.size(skipped) is None:
                break
            if checkpoint.shard and self.store.size(origins) is None:
                break
            checkpoints.append(checkpoint)
        return checkpoints

    def progress_of(self, units: list[Unit]) -> list[tuple[Unit, list[Checkpoint]]]:
        return list(zip(units, stores.each(self.folder, self.checkpoints, units), strict=True))

    def record(self, unit: Unit, number: int, checkpoint: Checkpoint) -> None:
        self.store.write(self.path(self.state_name(unit, number, "json")), json.dumps(checkpoint._asdict()).encode())

    def require_same(self, unit: Unit, number: int, content: bytes) -> None:
        """A stream has nothing else by which to tell that it is the one that an earlier run read."""
        path = self.path(self.state_name(unit, number, "content"))
        self.write_once(path, content)
        if self.store.read(path) != content:
            raise ValueError(
                f"{self.folder} contains a job that read other texts: its {unit.stem(number)} differs. Give the same "
                "texts again, or use an empty folder."
            )

    def mark_done(self, units: list[Unit]) -> None:
        paths = [self.path(self.state_name(unit, "all", "done")) for unit in units]
        stores.each(self.folder, lambda path: self.store.write(path, b""), paths)

    def units_left(self, units: list[Unit]) -> list[Unit]:
        """Makes only one listing, so that a rank holds the gate only briefly, however large the job is."""
        names = set(self.store.names(self.scratch))
        return [unit for unit in units if self.state_name(unit, "all", "done") not in names]

    def record_fault(self, unit: Unit, path: str) -> None:
        """The file that a unit stopped at is the only one that may change."""
        self.store.write(self.path(self.state_name(unit, "input", "fault")), os.fsencode(path))

    # Whether a job may go on in this folder

    def refuse_other_files(self) -> None:
        """It runs before anything is written. The tests go in the order that another rank could change them."""
        names = self.store.names(self.folder)
        if names and manifest.WORK not in names:
            has_job = self.store.names(self.scratch) or self.is_finished()
            self._refuse_other_files(lambda name: bool(has_job))

    def _may_be_ours(self, name: str) -> bool:
        if not manifest.OUR_FILES.fullmatch(name):
            return False
        return not self.plan.single if name.startswith("shard-") else self.store.size(self.path(COMPLETING)) is not None

    def _refuse_other_files(self, is_ours: Callable[[str], bool]) -> None:
        for name in sorted(self.store.names(self.folder)):
            if name != manifest.WORK and not is_harmless(name) and not is_ours(name):
                raise ValueError(
                    f"{self.folder} contains other files, such as {name!r}. Move them, or use an empty folder."
                )

    def earlier_options(self) -> dict[str, Any]:
        """Returns the options of the job that the folder has, whether it is finished or not."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            job = self._parse_job(self.store.read(self.path(JOB)))
            return job.description.options if job else {}
        return manifest.load(self.folder)["options"] if self.is_finished() else {}

    def _has_shards(self) -> bool:
        names = self.store.names(self.folder) + self.store.names(self.scratch)
        return any(name.startswith("shard-") for name in filter(manifest.OUR_FILES.fullmatch, names))

    def _damaged(self) -> ValueError:
        return ValueError(f"{self.path(JOB)} is damaged. Start again in an empty folder.")

    def _parse_job(self, data: bytes) -> StoredJob | None:
        """Returns None for a job of another version."""
        try:
            content = json.loads(data)
            if content["version"] != WORK_VERSION:
                return None
            return StoredJob(Description.from_json(content), list(content["keys"]))
        except (ValueError, LookupError, TypeError):
            raise self._damaged() from None

    def _obstacle(
        self, old: StoredJob | None, description: Description, names: list[str], *, strict: bool
    ) -> str | None:
        """Returns what keeps this job from going on with the stored one. `names` may list faults."""
        if old is None:
            return "another release of fastbpe, which must finish it"
        faulty = [os.fsdecode(self.store.read(self.path(name))) for name in names if name.endswith(".fault")]
        try:
            return description.difference_from(old.description, strict=strict, mendable=faulty)
        except (ValueError, LookupError, TypeError):
            raise self._damaged() from None

    def _changed_units(self, old: Description, new: Description) -> list[Unit]:
        """Returns units of the old job. A file that was fixed changes its own, and by its size perhaps later ones."""
        before = self.plan.units_of(old)
        now = self.plan.units_of(new)
        return [unit for unit in before if [unit] != now[unit.number : unit.number + 1]]
