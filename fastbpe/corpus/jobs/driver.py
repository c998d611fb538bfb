"""One process's part in a job: joining it, doing its share of the units, and completing it if that is left."""

from __future__ import annotations

import contextlib
import errno
import operator
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastbpe._documents import stores
from fastbpe._util import cpus, lazy
from fastbpe._util.arguments import positive
from fastbpe._util.progress import Progress
from fastbpe.corpus.jobs import runners
from fastbpe.corpus.jobs.completion import Work, complete, counts_of
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.local_workspace import LocalWorkspace
from fastbpe.corpus.jobs.store_workspace import StoreWorkspace, Superseded
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import Checkpoint, Output, Session, Workspace
from fastbpe.corpus.shards import manifest

_MAX_THREADS = 256


class Sharing:
    """How the work is shared out. It changes nothing in the result. As a context manager, it closes Ray."""

    def __init__(self, num_threads: int | None, ray: bool | str, rank: int, world_size: int, progress: bool) -> None:
        if not 0 <= operator.index(rank) < positive("world_size", world_size):
            raise ValueError(
                f"rank is {rank}, but with a world size of {world_size} it goes from 0 to {world_size - 1}."
            )
        if ray and world_size > 1:
            raise ValueError("Ray and ranks are two ways to distribute the work. Choose one.")
        self.rank = rank
        self.world_size = world_size
        self.progress = progress
        self.is_alone = not ray and world_size == 1
        threads = 1 if ray else cpus.default_threads()
        self._threads = min(threads if num_threads is None else positive("num_threads", num_threads), _MAX_THREADS)
        self._ray = ray
        self._connection: contextlib.ExitStack | None = None
        if ray:
            lazy.load("ray")  # before anything is written

    def __enter__(self) -> Sharing:
        return self

    def __exit__(self, *error: object) -> None:
        if self._connection:
            self._connection.close()

    def run(self, workspace: Workspace, stage: runners.Stage, tasks: Sequence[Any], progress: Progress) -> None:
        if self._ray and not self._connection:
            self._connection = contextlib.ExitStack()
            self._connection.enter_context(runners.connected_to_ray(None if self._ray is True else self._ray))
        run = runners.run_on_ray if self._ray else runners.run_on_threads
        run(workspace, stage, tasks, self._threads, progress)


class Outcome(NamedTuple):
    """It covers the whole job if that is finished, and otherwise this rank."""

    finished: bool
    shards: list[manifest.Shard]
    skipped: int
    counts: dict[str, int]  # as in the manifest
    ranks_left: tuple[int, ...] = ()


def open_workspace(output: str, plan: Output) -> Workspace:
    kind = StoreWorkspace if stores.is_remote(output) else LocalWorkspace
    workspace = kind(output, plan)
    workspace.refuse_other_files()
    return workspace


def _is_done(checkpoints: list[Checkpoint]) -> bool:
    return bool(checkpoints) and checkpoints[-1].last


def _consumed(work: Work) -> int:
    return sum(checkpoints[-1].consumed for _, checkpoints in work if checkpoints)


def _outcome_of(work: Work) -> Outcome:
    done = [checkpoint for _, checkpoints in work for checkpoint in checkpoints]
    shards = [checkpoint.shard for checkpoint in done if checkpoint.shard]
    return Outcome(False, shards, sum(checkpoint.skipped for checkpoint in done), counts_of(work))


class Driver:
    """`prepare` does whatever must come before the units, and says how to run those. `additions` go in the manifest."""

    def __init__(
        self,
        workspace: Workspace,
        description: Description,
        units: list[Unit],
        sharing: Sharing,
        prepare: Callable[[], runners.Stage],
        additions: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        self._workspace = workspace
        self._description = description
        self._units = units
        self._sharing = sharing
        self._prepare = prepare
        self._additions = additions
        self._is_stream = units[0].is_stream
        self.bytes_read = 0

    def run(self) -> Outcome:
        folder = self._workspace.folder
        try:
            return self._run_unless_overtaken()
        except MemoryError as error:
            remedy = "The finished shards are kept. Allow more memory, and run the same command to resume."
            raise MemoryError(f"{str(error) or 'Ran out of memory.'} {remedy}") from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            remedy = "The finished shards are kept. Free some disk space, and run the same command to resume."
            full = tempfile.gettempdir() if stores.is_remote(folder) else folder
            raise OSError(error.errno, f"{error.strerror}. {remedy}", full) from None

    def _run_unless_overtaken(self) -> Outcome:
        """Another process may finish the job, and clear away what this one needs.

        That happens in a store, and among ranks on a file system whose locks hold only within one machine.
        """
        signs: tuple[type[Exception], ...] = ()
        if stores.is_remote(self._workspace.folder):
            signs = (Superseded, FileNotFoundError)
        elif self._sharing.world_size > 1:
            signs = (OSError, ValueError)
        try:
            return self._run()
        except signs:
            if not self._workspace.is_finished():
                raise
        return self._found_finished()

    def _join(self) -> Session | None:
        """Returns None if the job is finished."""
        if self._workspace.is_finished():
            return None
        with self._workspace.gate():
            if self._workspace.is_finished():
                return None
            return self._workspace.join(self._description, self._sharing.rank, self._sharing.world_size)

    def _run(self) -> Outcome:
        session = self._join()
        if session is None:
            return self._found_finished()
        world_size = self._sharing.world_size
        with contextlib.closing(session):
            own = self._work(self._units[self._sharing.rank :: world_size])
            with self._workspace.gate():
                left = self._complete_if_last(session)
                if left is not None and not self._workspace.is_finished():
                    session.close()  # behind the gate, or the next rank would find this one still there
                    return own._replace(ranks_left=tuple(sorted({unit.number % world_size for unit in left})))
        return self._finished()

    def _complete_if_last(self, session: Session) -> list[Unit] | None:
        """Returns None if it completed the job, and otherwise the units that are not done."""
        is_last = session.may_complete()
        left = self._workspace.units_left(self._units)
        if left or not is_last:
            return left
        # Only the rank that ends the job reads every unit's checkpoints. A shard may have gone since.
        work = self._workspace.progress_of(self._units)
        left = [unit for unit, checkpoints in work if not _is_done(checkpoints)]
        if left:
            return left
        complete(self._workspace, self._description, work, self._additions())
        return None

    def _work(self, units: list[Unit]) -> Outcome:
        workspace = self._workspace
        work = [(unit, []) for unit in units] if self._is_stream else workspace.progress_of(units)
        left = [unit for unit, checkpoints in work if not _is_done(checkpoints)]
        if left:
            earlier = _consumed(work)
            total = None if self._is_stream else sum(unit.size for unit in units)
            tokens = sum(shard["tokens"] for shard in _outcome_of(work).shards)
            stage = self._prepare()
            with Progress(stage.title, total, shown=self._sharing.progress) as progress:
                progress.advance(earlier, tokens, earlier=True)
                self._sharing.run(workspace, stage, left, progress)
            work = workspace.progress_of(units)
            self.bytes_read = max(_consumed(work) - earlier, 0)
        workspace.mark_done(units)
        return _outcome_of(work)

    def _found_finished(self) -> Outcome:
        outcome = self._finished()
        if self._is_stream:
            raise ValueError(
                f"{self._workspace.folder} already has a finished corpus, and there is no way to tell whether it was "
                "made from the same texts. Use an empty folder."
            )
        return outcome

    def _finished(self) -> Outcome:
        folder = self._workspace.folder
        stored = manifest.load(folder)
        reason = self._description.difference_from(Description.of_manifest(stored), strict=bool(stored["skipped"]))
        if not reason or stores.is_remote(folder):
            self._workspace.clear()  # also if the last run was killed just before this
        if reason:
            raise self._workspace.refusal(reason)
        if faults := manifest.size_faults(folder, manifest.files_of(stored)):
            raise ValueError(f"The job in {folder} was finished, but {faults[0]}. Restore it, or use an empty folder.")
        return Outcome(True, stored["shards"], stored["skipped"], stored.get("counts", {}))
