"""One unit of work. Reader threads feed a pool that parses and encodes, and the unit's own thread writes in order."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple, cast

from fastbpe._documents import stores
from fastbpe._documents.names import COMPRESSED
from fastbpe._documents.options import BLOCK_BYTES, COLUMNAR, Excluded, InputFile, Problem, RecordBlock
from fastbpe._documents.packed import Packed
from fastbpe._documents.records import lines_before, read_blocks
from fastbpe._documents.stores.base import changed
from fastbpe._util.messages import Lines
from fastbpe.corpus.jobs import processes
from fastbpe.corpus.jobs.filling import Shards
from fastbpe.corpus.jobs.processes import Stopped
from fastbpe.corpus.jobs.runners import Stage, Worker
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import Workspace
from fastbpe.corpus.tokenizing import ordering
from fastbpe.corpus.tokenizing.plan import Plan
from fastbpe.corpus.tokenizing.tasks import Encoded, Task, encode_task

THREADS_PER_READER = 2  # about what one thread that decompresses can feed
LEAST_BYTES_FOR_PROCESSES = 8 << 20  # less is done before they have started
_RECORD_COST = 64  # in bytes, so that a task of tiny records is bounded too
_SHARE_BLOCKS = 8  # the part of a Parquet file that one reader takes


class _Share(NamedTuple):
    """What one reader thread reads."""

    numbers: list[int]  # the sources' places in the unit
    span: tuple[int, int] | None
    size: int


def _weight(block: RecordBlock) -> int:
    records = block.records
    if isinstance(records, Packed):
        return records.nbytes + _RECORD_COST * (len(records) + 1)
    if records and not isinstance(records[-1], (bytes, Excluded)):
        return sys.maxsize  # the job may stop here, so nothing more is read until that is known
    return sum(len(record) for record in records if isinstance(record, bytes)) + _RECORD_COST * (len(records) + 1)


def _require_unchanged(source: InputFile) -> None:
    """In a store, every request makes this check."""
    if source.size is not None and source.etag is None:
        status = os.stat(source.path)
        if (status.st_size, status.st_mtime_ns) != (source.size, source.modified_ns):
            raise changed(source.path)


def _is_slow_to_read(source: InputFile) -> bool:
    return source.etag is not None or source.kind in COLUMNAR or source.path.lower().endswith(COMPRESSED)


def _shares(unit: Unit, first: int, parallel: int) -> Iterator[_Share]:
    """Divides the sources from `first` on among readers. This affects only the speed."""
    share_bytes = _SHARE_BLOCKS * BLOCK_BYTES
    size = 0
    numbers: list[int] = []
    for number, source in enumerate(unit.sources[first:], first):
        start, end = unit.span or (0, source.size or 0)
        parts = (end - start) // share_bytes if source.kind == "parquet" and parallel > 1 else 1
        # Local files share one reader if they are small, or need no work to read.
        if numbers and (parts > 1 or source.etag is not None or (size >= BLOCK_BYTES and _is_slow_to_read(source))):
            yield _Share(numbers, None, size)
            numbers, size = [], 0
        if parts > 1:
            bounds = (start + (end - start) * part // parts for part in range(parts + 1))
            yield from (_Share([number], span, share_bytes) for span in itertools.pairwise(bounds))
        else:
            numbers.append(number)
            size += end - start
    if numbers:
        yield _Share(numbers, unit.span, size)


def tokenizing(is_stream: bool) -> Stage:
    return Stage("tokenizing", _run, THREADS_PER_READER, on_calling_thread=is_stream)


def _run(workspace: Workspace, unit: Unit, worker: Worker) -> None:
    _UnitRun(workspace, unit, worker).run(worker.pool, worker.threads)


class _UnitRun:
    def __init__(self, workspace: Workspace, unit: Unit, worker: Worker) -> None:
        self._workspace = workspace
        self._plan = cast(Plan, workspace.plan)
        self._unit = unit
        self._progress = worker.progress
        self._stop = worker.stop
        self._ended = threading.Event()
        self._start = (0, 0)  # the first source and record that no finished shard has
        self._consumed = 0
        self._processes = worker.processes
        self._has_cores = worker.threads > 1 and processes.are_available()
        self._submitted = 0  # bytes, which show the size of a stream or of a compressed file

    def run(self, pool: Executor, threads: int) -> None:
        workspace, unit = self._workspace, self._unit
        with workspace.working_on(f"unit-{unit.number}"):
            checkpoints = [] if unit.is_stream else workspace.checkpoints(unit)
            if checkpoints:
                latest = checkpoints[-1]
                if latest.last:
                    return
                self._start = (latest.source, latest.record)
                self._consumed = latest.consumed
            records_read = self._start[1]
            with (
                Shards(workspace, unit, len(checkpoints), threads) as self._shards,
                contextlib.closing(self._results(pool, threads)) as results,
            ):
                for encoded in results:
                    self._add(encoded)
                    records_read = encoded.records_read
                self._progress.advance(max(unit.size - self._consumed, 0))
                consumed = self._consumed if unit.is_stream else unit.size
                self._shards.close((len(unit.sources), records_read), consumed, last=True)

    def _results(self, pool: Executor, threads: int) -> Generator[Encoded, None, None]:
        unit, scratch = self._unit, self._workspace.scratch
        if unit.is_stream:  # a generator may be tied to this thread, and only here does Ctrl-C end a wait for a pipe
            everything = _Share(list(range(len(unit.sources))), None, 0)
            return (encoded for encoded, _ in self._encoded(everything, pool, threads))
        parallel = max(threads // THREADS_PER_READER, 1) if any(map(_is_slow_to_read, unit.sources)) else 1
        shares = list(_shares(unit, self._start[0], parallel))
        each = -(-threads // max(min(parallel, len(shares)), 1))
        work = ((self._encoded(share, pool, each), share.size) for share in shares)
        return ordering.in_order(work, parallel, None if stores.is_remote(scratch) else scratch, self._ended)

    def _tasks(self, share: _Share) -> Iterator[tuple[Task, int]]:
        task: Task = []
        size = 0
        for number in share.numbers:
            source = self._unit.sources[number]
            _require_unchanged(source)
            for block in read_blocks(source, self._plan.reading, share.span):
                if self._stop.is_set() or self._ended.is_set():
                    raise Stopped
                if number == self._start[0] and block.first < self._start[1]:
                    block = block.starting_at(self._start[1])._replace(consumed=0)
                if not block.records and not block.consumed:
                    continue
                task.append((number, source.kind, block))
                size += _weight(block)
                if size >= BLOCK_BYTES // 2:
                    yield task, size
                    task, size = [], 0
            _require_unchanged(source)
        if task:
            yield task, size

    def _submit(self, pool: Executor, task: Task, size: int, threads: int) -> Future[Encoded]:
        self._submitted += min(size, BLOCK_BYTES)
        is_large = max(self._unit.size, self._submitted) >= LEAST_BYTES_FOR_PROCESSES
        if self._plan.rows.holds_gil and self._has_cores and is_large:
            return pool.submit(self._processes.call, encode_task, task, threads)
        return pool.submit(encode_task, self._plan, task, threads, self._stop.is_set)

    def _encoded(self, share: _Share, pool: Executor, threads: int) -> ordering.Results[Encoded]:
        """Yields the results in order. The bytes under way are bounded, so a huge record gets all the threads."""
        waiting: collections.deque[tuple[Future[Encoded], int]] = collections.deque()
        most = (threads + threads // 4 + 1.5) * BLOCK_BYTES
        under_way = 0
        tasks = self._tasks(share)
        failure = None
        while True:
            try:
                task, size = next(tasks)
            except StopIteration:
                break
            except Stopped:
                raise
            except Exception as error:  # what was read before it is still written
                failure = error
                break
            own_threads = min(max(size // BLOCK_BYTES, 1), threads)
            waiting.append((self._submit(pool, task, size, own_threads), size))
            under_way += size
            while waiting and (under_way > most or waiting[0][0].done()):
                future, size = waiting.popleft()
                under_way -= size
                yield future.result(), size
        for future, size in waiting:
            yield future.result(), size
        if failure:
            raise failure

    def _add(self, encoded: Encoded) -> None:
        problems = collections.deque(encoded.problems)
        counted = {name: places for name, places in encoded.counted.items() if len(places)}

        def count_up_to(document: int) -> None:
            for name, places in counted.items():
                count = int(places.searchsorted(document, "right"))
                self._shards.count(name, count)
                counted[name] = places[count:]

        def on_full(document: int) -> None:
            place = encoded.place(document)
            while problems and (problems[0][0], problems[0][1].record) < place:
                self._skip(*problems.popleft())
            count_up_to(document)
            self._shards.close(place, self._consumed)

        self._shards.add(encoded.rows, encoded.origins, on_full)
        count_up_to(encoded.rows.documents)
        for source, problem in problems:
            self._skip(source, problem)
        self._consumed += encoded.consumed
        self._progress.advance(encoded.consumed, encoded.rows.tokens)

    def _skip(self, number: int, problem: Problem) -> None:
        source = self._unit.sources[number]
        if self._plan.reading.on_error == "skip":
            self._shards.skip({"file": source.path, "line": problem.line, "cause": problem.cause})
            return
        _require_unchanged(source)
        if self._unit.span and self._unit.starts_mid_text:
            problem = problem._replace(line=problem.line + lines_before(source, self._unit.span[0]))
        self._workspace.record_fault(self._unit, source.path)
        raise ValueError(Lines(problem.describe(source), 'To resume, fix that file, or add `on_error="skip"`.'))
