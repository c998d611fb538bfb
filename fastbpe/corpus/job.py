"""`tokenize`: a job from its arguments to its summary."""

from __future__ import annotations

import contextlib
import errno
import functools
import operator
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe._util import cpus, folders
from fastbpe._util.arguments import check_choice, positive, warn
from fastbpe._util.progress import Progress
from fastbpe.corpus import manifest
from fastbpe.corpus.input.options import DEFAULT_FIELD, MAX_RECORD_BYTES, Reading, Source
from fastbpe.corpus.input.sources import Path, find_sources
from fastbpe.corpus.layouts import FORMATS, LLMC_MOST_TOKENS, Layout
from fastbpe.corpus.run import runners
from fastbpe.corpus.run.completion import complete
from fastbpe.corpus.run.plan import SHARD_SIZE, Plan, Unit, difference, marker
from fastbpe.corpus.run.workspace import Step, Workspace

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

_MOST_THREADS = 256
Runner = Callable[..., None]


class Summary(NamedTuple):
    """The counts are the whole job's if it is finished, and otherwise this rank's."""

    finished: bool
    documents: int
    tokens: int
    shards: int
    skipped: int
    dtype: str
    units: int  # of work in the whole job: the most ranks or Ray tasks that it can keep busy
    bytes_read: int  # by this call, as they are stored
    ranks_left: tuple[int, ...] = ()  # those whose share is not done


def tokenize(
    inputs: Path | Iterable[Path],
    output: Path,
    encoding: EncodingOrName = "gpt2",
    *,
    format: str = "npy",
    shard_size: int = SHARD_SIZE,
    single: bool = False,
    bos: int | str | None = "default",
    eos: int | str | None = "default",
    allowed_special: Allowed = frozenset(),
    input_format: str | None = None,
    field: str = DEFAULT_FIELD,
    split: str = "file",
    separator: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
    on_error: str = "stop",
    num_threads: int | None = None,
    ray: bool | str = False,
    rank: int = 0,
    world_size: int = 1,
    progress: bool = False,
) -> Summary:
    """Encodes the documents in files, folders and globs into shards of ids, in the folder `output`.

    If it is cut off, the same call resumes. The arguments are the options of `fastbpe tokenize`.
    """
    check_choice("format", format, FORMATS)
    check_choice("on_error", on_error, ("stop", "skip"))
    if not 0 <= operator.index(rank) < positive("world_size", world_size):
        raise ValueError(f"rank is {rank}, but with a world size of {world_size} it goes from 0 to {world_size - 1}.")
    if ray and world_size > 1:
        raise ValueError("Ray and ranks are two ways to share out the work. Choose one.")
    most = LLMC_MOST_TOKENS if format == "llmc" else 2**56
    if positive("shard_size", shard_size) > most:
        raise ValueError(f"A shard of {format} holds at most {most:,} tokens. Give a smaller shard size.")
    encoding = as_encoding(encoding)
    encoding.count("", allowed_special=allowed_special)  # checks that argument
    if allowed_special != "all" and (unknown := sorted(set(allowed_special) - encoding.special_tokens_set)):
        warn(f"Allowing {unknown[0]!r} has no effect, because it is not a special token of {encoding.name!r}.")
    usual_bos, usual_eos = ("eot", None) if format == "llmc" else (None, "eot")
    plan = Plan(
        encoding,
        Reading(input_format, field, split, separator, max_record_bytes),
        Layout.narrowest(format, encoding.n_vocab),
        marker(encoding, "bos", usual_bos if bos == "default" else bos),
        marker(encoding, "eos", usual_eos if eos == "default" else eos),
        frozenset(encoding.special_tokens_set if allowed_special == "all" else allowed_special),
        operator.index(shard_size),
        bool(single),
        on_error,
    )
    threads = 1 if ray else cpus.default_threads()
    threads = min(threads if num_threads is None else positive("num_threads", num_threads), _MOST_THREADS)
    runner: Runner = functools.partial(runners.run_on_threads, threads=threads)
    if ray:
        runners.import_ray()
        runner = functools.partial(runners.run_on_ray, threads=threads, address=None if ray is True else ray)

    folders.refuse_url(os.fsdecode(output))
    folder = os.path.abspath(os.path.expanduser(os.fsdecode(output)))
    workspace = Workspace(folder, plan)
    workspace.refuse_strangers()
    try:
        return _Job(workspace, _lasting_sources(inputs, plan, folder)).run(runner, rank, world_size, progress)
    except MemoryError as error:
        remedy = "The finished shards are kept. Allow more memory, and run the same command to resume."
        raise MemoryError(f"{str(error) or 'Ran out of memory.'} {remedy}") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remedy = "The finished shards are kept. Make room, and run the same command to resume."
        raise OSError(error.errno, f"{error.strerror}. {remedy}", folder) from None


def _absolute(path: str) -> str:
    """Links are kept, since they may lead elsewhere on another machine; but ".." after one needs it followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if ".." in folder.split(os.sep) else os.path.abspath(path)


def _lasting_sources(inputs: Path | Iterable[Path], plan: Plan, folder: str) -> list[Source]:
    sources = find_sources(inputs, plan.reading, output=folder)
    for source in sources:
        if source.size is None:
            raise ValueError(f"{source.path} is a pipe or a device, which a job could not resume. Save it to a file.")
    return [source._replace(path=_absolute(source.path)) for source in sources]


def _is_done(steps: list[Step]) -> bool:
    return bool(steps) and steps[-1].last


class _Job:
    def __init__(self, workspace: Workspace, sources: list[Source]) -> None:
        self.workspace = workspace
        self.description: dict[str, Any] = workspace.plan.describe(sources)
        self.units = workspace.plan.units(sources)
        self.bytes_read = 0

    def run(self, runner: Runner, rank: int, world_size: int, shown: bool) -> Summary:
        workspace = self.workspace
        if workspace.is_finished():
            summary = self._whole_summary()
            workspace.clear()  # in case the last run was killed just before this
            return summary
        mine = self.units[rank::world_size]
        with contextlib.ExitStack() as held:
            with workspace.gate():
                running = None if workspace.is_finished() else workspace.join(self.description, rank, world_size, held)
            if running:
                own = self._work(runner, mine, shown)
                with workspace.gate():
                    last = workspace.is_last_to_leave(running)
                    left = workspace.units_left(self.units)
                    if last and not left:
                        # Only the rank that ends the job reads every unit's steps. A shard may have gone since.
                        work = [(unit, workspace.steps(unit)) for unit in self.units]
                        left = [unit for unit, steps in work if not _is_done(steps)]
                    if left or not last:
                        held.close()  # behind the gate, or the next rank would find this one still there
                        ranks_left = tuple(sorted({unit.number % world_size for unit in left}))
                        return self._own_summary(own)._replace(ranks_left=ranks_left)
                    complete(workspace, self.description, work)
        workspace.clear()
        return self._whole_summary()

    def _work(self, runner: Runner, units: list[Unit], shown: bool) -> list[Step]:
        work = [(unit, self.workspace.steps(unit)) for unit in units]
        total, earlier = sum(unit.size for unit in units), sum(steps[-1].consumed for _, steps in work if steps)
        tokens = sum(step.shard["tokens"] for _, steps in work for step in steps if step.shard)
        if left := [unit for unit, steps in work if not _is_done(steps)]:
            with Progress("tokenizing", total, shown=shown) as progress:
                progress.advance(earlier, tokens, earlier=True)
                runner(self.workspace, left, progress=progress)
            self.bytes_read = total - earlier
        done = [step for unit in units for step in self.workspace.steps(unit)]
        self.workspace.mark_done(units)
        return done

    def _summary(self, finished: bool, shards: list[manifest.Shard], skipped: int) -> Summary:
        documents, tokens = sum(shard["documents"] for shard in shards), sum(shard["tokens"] for shard in shards)
        dtype = self.workspace.plan.layout.dtype_name
        return Summary(finished, documents, tokens, len(shards), skipped, dtype, len(self.units), self.bytes_read)

    def _own_summary(self, steps: list[Step]) -> Summary:
        return self._summary(False, [step.shard for step in steps if step.shard], sum(step.skipped for step in steps))

    def _whole_summary(self) -> Summary:
        folder = self.workspace.folder
        stored = manifest.load(folder)
        if reason := difference(dict(stored), self.description, strict=bool(stored["skipped"])):
            raise self.workspace.refusal(reason)
        for file in manifest.files_of(stored):
            if fault := manifest.size_fault(folder, file):
                raise ValueError(f"The job in {folder} was finished, but {fault}. Restore it, or use an empty folder.")
        return self._summary(True, stored["shards"], stored["skipped"])
