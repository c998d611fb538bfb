"""An output folder while its job is unfinished: who may write there, and what is done so far.

All of it is kept in the folder `manifest.WORK`, which goes once the manifest is written. The locks
are the system's, so a killed process leaves none behind.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from fastbpe.corpus import manifest
from fastbpe.corpus.plan import Plan, Unit, difference
from fastbpe.corpus.writer import sync
from fastbpe.folders import write_atomically

_WORK_VERSION = 1  # covers the division into units, and the steps
_HARMLESS = ("lost+found", ".DS_Store")


class Step(NamedTuple):
    """One finished shard of a unit, and where the next begins."""

    shard: manifest.Shard | None  # None if the unit had no documents
    source: int
    record: int
    consumed: int  # stored bytes of the unit so far, for showing progress
    skipped: int
    last: bool


def _lock(file: IO[Any], operation: int) -> bool:
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise OSError(
            f"Cannot lock {file.name}. Write to a file system with locks; for Lustre, mount with flock."
        ) from None
    return True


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
            f"{self.folder} holds a job with {reason}. Repeat that job's command, or use an empty folder."
        )

    def is_finished(self) -> bool:
        return os.path.lexists(os.path.join(self.folder, manifest.NAME))

    # Steps

    def steps(self, unit: Unit) -> list[Step]:
        """Those that can be built on: up to the first whose files are not all there."""
        steps: list[Step] = []
        while not (steps and steps[-1].last):
            stem = unit.stem(len(steps))
            try:
                with open(self.path(f"{stem}.json"), "rb") as file:
                    step = Step(**json.load(file))
            except (FileNotFoundError, ValueError, TypeError):
                break
            if step.shard and any(manifest.size_fault(self.shard_folder, file) for file in step.shard["files"]):
                break
            if step.skipped and not os.path.exists(self.path(f"{stem}.skipped")):
                break
            steps.append(step)
        return steps

    def record(self, stem: str, step: Step) -> None:
        write_atomically(self.path(f"{stem}.json"), json.dumps(step._asdict()).encode())

    @contextlib.contextmanager
    def working_on(self, unit: Unit) -> Iterator[None]:
        """Waits for any Ray task that was given up for lost, but still writes."""
        with open(self.path(f"unit-{unit.number}.lock"), "ab") as file:
            _lock(file, fcntl.LOCK_EX)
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
                    _lock(file, fcntl.LOCK_EX)
                    current = os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
                except FileNotFoundError:  # the job has just been finished and cleared away
                    if os.path.islink(self.scratch):
                        raise
                    continue
                if current:
                    yield
                    return

    def _other_files(self) -> ValueError | None:
        others = sorted(set(os.listdir(self.folder)) - {manifest.WORK, *_HARMLESS})
        return (
            ValueError(f"{self.folder} holds other files, such as {others[0]!r}. Use a new or empty folder.")
            if others
            else None
        )

    def refuse_strangers(self) -> None:
        """Before anything is written. The tests go in the order that another rank could change their results."""
        error = os.path.lexists(self.folder) and self._other_files()
        if error and not os.path.isdir(self.scratch) and not self.is_finished():
            raise error

    def join(self, description: dict[str, Any], rank: int, world_size: int, held: contextlib.ExitStack) -> IO[str]:
        """Returns the file that every running rank holds a shared lock on."""
        running = held.enter_context(open(self.path("running.lock"), "a+"))  # noqa: SIM115
        own = held.enter_context(open(self.path(f"rank-{rank}.lock"), "ab"))  # noqa: SIM115
        alone = _lock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
        running.seek(0)
        if not _lock(own, fcntl.LOCK_EX | fcntl.LOCK_NB) or not (alone or running.read() == str(world_size)):
            raise ValueError(f"Another job is writing to {self.folder}. Wait for it, or use another folder.")
        self._adopt({"version": _WORK_VERSION, **description}, alone)
        if alone:
            running.truncate(0)
            running.write(str(world_size))
            running.flush()
        _lock(running, fcntl.LOCK_SH)
        return running

    def is_last_to_leave(self, running: IO[str]) -> bool:
        _lock(running, fcntl.LOCK_UN)
        return _lock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _adopt(self, description: dict[str, Any], alone: bool) -> None:
        try:
            with open(self.path("job.json"), "rb") as file:
                old = json.load(file)
            strict = not alone or any(name.endswith(".skipped") for name in os.listdir(self.scratch))
            same_version = old["version"] == _WORK_VERSION
            reason = difference(old, description, strict=strict) if same_version else "another release of fastbpe"
        except FileNotFoundError:
            pass
        except (ValueError, LookupError, TypeError):
            raise ValueError(f"{self.path('job.json')} is damaged. Start again in an empty folder.") from None
        else:
            if not reason:
                if old != description:
                    self._save(description)
                return
            # A job that finished no shard, as after a mistyped --field, leaves nothing to lose.
            if not alone or self._has_shards():
                raise self.refusal(reason)
        if error := self._other_files():
            raise error
        for name in os.listdir(self.scratch):
            if not name.endswith(".lock"):
                os.unlink(self.path(name))
        self._save(description)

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
