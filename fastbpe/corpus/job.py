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
from fastbpe._util import cpus, lazy, storage
from fastbpe._util.arguments import check_choice, positive, warn
from fastbpe._util.progress import Progress
from fastbpe.corpus import manifest
from fastbpe.corpus.input.options import DEFAULT_FIELD, MAX_RECORD_BYTES, InputFile, ReadOptions
from fastbpe.corpus.input.sources import Path, find_sources
from fastbpe.corpus.layouts import FORMATS, LLMC_MAX_TOKENS, Layout
from fastbpe.corpus.run import runners
from fastbpe.corpus.run.completion import complete
from fastbpe.corpus.run.plan import SHARD_SIZE, Plan, Unit, difference, marker
from fastbpe.corpus.run.workspace import Checkpoint, Workspace

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

_MAX_THREADS = 256
Runner = Callable[..., None]


class Summary(NamedTuple):
    """The result of `tokenize`. The counts cover the whole job if it is finished, and otherwise this rank.

    `units` is the number of ranks or Ray tasks that the job can keep busy. `bytes_read` is what this call read,
    before decompression.
    """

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
    """Encodes documents into shards of ids, and returns a Summary. If it is interrupted, the same call resumes.

    Args:
        inputs: Files, folders and globs.
        output: A new or empty folder, or the folder of a job to resume.
        format: The layout of the shards: "npy", "bin", "megatron" or "llmc".
        shard_size: The number of tokens in a shard.
        single: Whether to join the shards into one pair of files.
        bos, eos: The marker before and after each document: an id, a token's text, "eot", "model" or None.
        allowed_special: The special tokens to recognize, or "all". Others are encoded as plain text.
        input_format, field, split, separator, max_record_bytes: As in `read_documents`.
        on_error: What to do at a bad record: "stop" or "skip".
        ray: Whether to run as Ray tasks, or the address of the cluster.
        rank, world_size: This process's index, and the number of processes that share the job.

    Raises:
        ValueError: An option or a record is invalid, or the folder contains a different job.
        OSError: A file cannot be read or written.

    Example:
        >>> _ = Path("in.txt").write_text("hello world")
        >>> fastbpe.corpus.tokenize("in.txt", "tokens", enc).tokens
        3
    """
    check_choice("format", format, FORMATS)
    check_choice("on_error", on_error, ("stop", "skip"))
    if not 0 <= operator.index(rank) < positive("world_size", world_size):
        raise ValueError(f"rank is {rank}, but with a world size of {world_size} it goes from 0 to {world_size - 1}.")
    if ray and world_size > 1:
        raise ValueError("Ray and ranks are two ways to distribute the work. Choose one.")
    most = LLMC_MAX_TOKENS if format == "llmc" else 2**56
    if positive("shard_size", shard_size) > most:
        raise ValueError(f"A shard of {format} holds at most {most:,} tokens. Give a smaller shard size.")
    encoding = as_encoding(encoding)
    encoding.count("", allowed_special=allowed_special)  # checks that argument
    if allowed_special != "all" and (unknown := sorted(set(allowed_special) - encoding.special_tokens_set)):
        warn(f"Allowing {unknown[0]!r} has no effect, because it is not a special token of {encoding.name!r}.")
    usual_bos, usual_eos = ("eot", None) if format == "llmc" else (None, "eot")
    plan = Plan(
        encoding,
        ReadOptions(input_format, field, split, separator, max_record_bytes),
        Layout.narrowest(format, encoding.n_vocab),
        marker(encoding, "bos", usual_bos if bos == "default" else bos),
        marker(encoding, "eos", usual_eos if eos == "default" else eos),
        frozenset(encoding.special_tokens_set if allowed_special == "all" else allowed_special),
        operator.index(shard_size),
        bool(single),
        on_error,
    )
    threads = 1 if ray else cpus.default_threads()
    threads = min(threads if num_threads is None else positive("num_threads", num_threads), _MAX_THREADS)
    runner: Runner = functools.partial(runners.run_on_threads, threads=threads)
    if ray:
        lazy.load("ray")  # before anything is written
        runner = functools.partial(runners.run_on_ray, threads=threads, address=None if ray is True else ray)

    storage.refuse_url(os.fsdecode(output))
    folder = os.path.abspath(os.path.expanduser(os.fsdecode(output)))
    workspace = Workspace(folder, plan)
    workspace.refuse_other_files()
    try:
        return _Job(workspace, _resumable_sources(inputs, plan, folder)).run(runner, rank, world_size, progress)
    except MemoryError as error:
        remedy = "The finished shards are kept. Allow more memory, and run the same command to resume."
        raise MemoryError(f"{str(error) or 'Ran out of memory.'} {remedy}") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remedy = "The finished shards are kept. Free some disk space, and run the same command to resume."
        raise OSError(error.errno, f"{error.strerror}. {remedy}", folder) from None


def _absolute(path: str) -> str:
    """Links are kept, since they may lead elsewhere on another machine; but ".." after one needs it followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if ".." in folder.split(os.sep) else os.path.abspath(path)


def _resumable_sources(inputs: Path | Iterable[Path], plan: Plan, folder: str) -> list[InputFile]:
    sources = find_sources(inputs, plan.reading, output=folder)
    for source in sources:
        if source.size is None:
            raise ValueError(f"{source.path} is a pipe or a device, which a job could not resume. Save it to a file.")
    return [source._replace(path=_absolute(source.path)) for source in sources]


def _is_done(checkpoints: list[Checkpoint]) -> bool:
    return bool(checkpoints) and checkpoints[-1].last


class _Job:
    def __init__(self, workspace: Workspace, sources: list[InputFile]) -> None:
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
                        # Only the rank that ends the job reads every unit's checkpoints. A shard may have gone since.
                        work = [(unit, workspace.checkpoints(unit)) for unit in self.units]
                        left = [unit for unit, checkpoints in work if not _is_done(checkpoints)]
                    if left or not last:
                        held.close()  # behind the gate, or the next rank would find this one still there
                        ranks_left = tuple(sorted({unit.number % world_size for unit in left}))
                        return self._own_summary(own)._replace(ranks_left=ranks_left)
                    complete(workspace, self.description, work)
        workspace.clear()
        return self._whole_summary()

    def _work(self, runner: Runner, units: list[Unit], shown: bool) -> list[Checkpoint]:
        work = [(unit, self.workspace.checkpoints(unit)) for unit in units]
        total, earlier = (
            sum(unit.size for unit in units),
            sum(checkpoints[-1].consumed for _, checkpoints in work if checkpoints),
        )
        tokens = sum(
            checkpoint.shard["tokens"] for _, checkpoints in work for checkpoint in checkpoints if checkpoint.shard
        )
        if left := [unit for unit, checkpoints in work if not _is_done(checkpoints)]:
            with Progress("tokenizing", total, shown=shown) as progress:
                progress.advance(earlier, tokens, earlier=True)
                runner(self.workspace, left, progress=progress)
            self.bytes_read = total - earlier
        done = [checkpoint for unit in units for checkpoint in self.workspace.checkpoints(unit)]
        self.workspace.mark_done(units)
        return done

    def _summary(self, finished: bool, shards: list[manifest.Shard], skipped: int) -> Summary:
        documents, tokens = sum(shard["documents"] for shard in shards), sum(shard["tokens"] for shard in shards)
        dtype = self.workspace.plan.layout.dtype_name
        return Summary(finished, documents, tokens, len(shards), skipped, dtype, len(self.units), self.bytes_read)

    def _own_summary(self, checkpoints: list[Checkpoint]) -> Summary:
        return self._summary(
            False,
            [checkpoint.shard for checkpoint in checkpoints if checkpoint.shard],
            sum(checkpoint.skipped for checkpoint in checkpoints),
        )

    def _whole_summary(self) -> Summary:
        folder = self.workspace.folder
        stored = manifest.load(folder)
        if reason := difference(dict(stored), self.description, strict=bool(stored["skipped"])):
            raise self.workspace.refusal(reason)
        for file in manifest.files_of(stored):
            if fault := manifest.size_fault(folder, file):
                raise ValueError(f"The job in {folder} was finished, but {fault}. Restore it, or use an empty folder.")
        return self._summary(True, stored["shards"], stored["skipped"])
