"""One unit of work. Its own thread reads and writes in order, while a pool parses and encodes."""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import NamedTuple, TextIO

from fastbpe._util.progress import Progress
from fastbpe._util.storage import sync
from fastbpe.batch import TokenBatch
from fastbpe.corpus.input.documents import Texts, parse_block
from fastbpe.corpus.input.options import BLOCK_BYTES, InputFile, Problem, RecordBlock
from fastbpe.corpus.input.records import lines_before, read_blocks
from fastbpe.corpus.layouts import Layout
from fastbpe.corpus.run.plan import Plan, Unit
from fastbpe.corpus.run.workspace import Checkpoint, Workspace
from fastbpe.corpus.run.writer import ShardWriter

_RECORD_COST = 64  # in bytes, so that a task of tiny records is bounded too
_TASKS_PER_THREAD = 6
Task = list[tuple[int, RecordBlock]]  # each block with its source's place in the unit


class Stopped(Exception):
    """The job was stopped from outside this unit."""


class Encoded(NamedTuple):
    batch: TokenBatch
    parsed: list[tuple[int, Texts]]  # without the texts
    consumed: int

    def place(self, document: int) -> tuple[int, int]:
        """The source and the record that a document came from."""
        for source, texts in self.parsed:
            if document < len(texts.records):
                return source, texts.records[document]
            document -= len(texts.records)
        raise IndexError(document)


def _encode_texts(plan: Plan, texts: list[str]) -> TokenBatch:
    return plan.encoding.encode_batch_to_numpy(
        texts,
        dtype=plan.layout.dtype_name,
        bos=plan.bos,
        eos=plan.eos,
        allowed_special=plan.allowed_special,
        num_threads=1,
    )


def _set_aside_failures(plan: Plan, block: RecordBlock, texts: Texts) -> None:
    """A vocabulary may lack a byte, and a user's pattern may fail on a text."""
    for index in reversed(range(len(texts.texts))):
        try:
            plan.encoding.count(texts.texts[index], allowed_special=plan.allowed_special)
        except ValueError as error:
            del texts.texts[index]
            record = texts.records.pop(index)
            texts.problems.append(Problem(record, block.line(record), str(error)))
    texts.problems.sort()


def _encode(plan: Plan, unit: Unit, task: Task) -> Encoded:
    parsed = [
        (source, parse_block(block, unit.sources[source].kind, plan.reading, as_utf8=True)) for source, block in task
    ]
    try:
        batch = _encode_texts(plan, [text for _, texts in parsed for text in texts.texts])
    except ValueError:
        for (_, block), (_, texts) in zip(task, parsed, strict=True):
            _set_aside_failures(plan, block, texts)
        batch = _encode_texts(plan, [text for _, texts in parsed for text in texts.texts])
    for _, texts in parsed:
        texts.texts.clear()
    return Encoded(batch, parsed, sum(block.consumed for _, block in task))


def _weight(block: RecordBlock) -> int:
    if block.records and not isinstance(block.records[-1], bytes):
        return sys.maxsize  # the job may stop here, so nothing more is read until that is known
    return sum(len(record) for record in block.records if isinstance(record, bytes)) + _RECORD_COST * (
        len(block.records) + 1
    )


def _require_unchanged(source: InputFile) -> None:
    status = os.stat(source.path)
    if (status.st_size, status.st_mtime_ns) != (source.size, source.modified_ns):
        raise ValueError(
            f"{source.path} has changed since the job began. Start again, once it is complete, in an empty folder."
        )


class _Shard:
    """A shard under way, with the list of the records that were skipped among its documents."""

    def __init__(self, workspace: Workspace, stem: str) -> None:
        layout = workspace.plan.layout
        self.writer = ShardWriter(
            Layout("npy", layout.dtype_name) if workspace.plan.single else layout, workspace.scratch, stem
        )
        self.skipped = 0
        self._workspace, self._stem = workspace, stem
        self._list: TextIO | None = None

    def skip(self, source: InputFile, problem: Problem) -> None:
        self._list = self._list or open(self._workspace.path(f"{self._stem}.skipped"), "w")  # noqa: SIM115
        print(json.dumps({"file": source.path, "line": problem.line, "cause": problem.cause}), file=self._list)
        self.skipped += 1

    def finish(self, place: tuple[int, int], consumed: int, last: bool) -> None:
        workspace = self._workspace
        try:
            if self._list:
                self._list.close()
                sync(self._list.name)
            shard = self.writer.finish(workspace.shard_folder) if self.writer.documents else None
            workspace.record(self._stem, Checkpoint(shard, *place, consumed, self.skipped, last))
        finally:
            self.discard()

    def discard(self) -> None:
        self.writer.discard()
        if self._list:
            with contextlib.suppress(OSError):
                self._list.close()


class UnitRun:
    def __init__(self, workspace: Workspace, unit: Unit, progress: Progress, stop: threading.Event) -> None:
        self._workspace, self._plan, self._unit = workspace, workspace.plan, unit
        self._progress, self._stop = progress, stop
        self._consumed = self._records_read = 0
        self._finishing: Future[None] | None = None

    def run(self, pool: Executor, threads: int) -> None:
        with self._workspace.working_on(self._unit), ThreadPoolExecutor(1) as self._finisher:
            checkpoints = self._workspace.checkpoints(self._unit)
            if checkpoints and checkpoints[-1].last:
                return
            start = (checkpoints[-1].source, checkpoints[-1].record) if checkpoints else (0, 0)
            self._consumed = checkpoints[-1].consumed if checkpoints else 0
            self._shards = (
                _Shard(self._workspace, self._unit.stem(number)) for number in itertools.count(len(checkpoints))
            )
            self._shard = next(self._shards)
            try:
                for encoded in self._encoded(pool, threads, start):
                    self._add(encoded)
                self._progress.advance(self._unit.size - self._consumed)
                self._consumed = self._unit.size
                self._close_shard((len(self._unit.sources), self._records_read), last=True)
                self._await_finisher()
            finally:
                self._shard.discard()

    def _tasks(self, start: tuple[int, int]) -> Iterator[tuple[Task, int]]:
        task: Task = []
        size = 0
        for number, source in enumerate(self._unit.sources[start[0] :], start[0]):
            _require_unchanged(source)
            for block in read_blocks(source, self._plan.reading, self._unit.span):
                if self._stop.is_set():
                    raise Stopped
                self._records_read = block.first + len(block.records)
                if number == start[0] and block.first < start[1]:
                    block = block.starting_at(start[1])._replace(consumed=0)
                if not block.records and not block.consumed:
                    continue
                task.append((number, block))
                size += _weight(block)
                if size >= BLOCK_BYTES // 2:
                    yield task, size
                    task, size = [], 0
            _require_unchanged(source)
        yield task, size

    def _encoded(self, pool: Executor, threads: int, start: tuple[int, int]) -> Iterator[Encoded]:
        """In order. What is under way is bounded in bytes, so huge records go one at a time."""
        waiting: collections.deque[tuple[Future[Encoded], int]] = collections.deque()
        under_way = 0
        for task, size in self._tasks(start):
            waiting.append((pool.submit(_encode, self._plan, self._unit, task), size))
            under_way += size
            while waiting and (under_way > threads * _TASKS_PER_THREAD * BLOCK_BYTES or waiting[0][0].done()):
                future, size = waiting.popleft()
                under_way -= size
                yield future.result()
        for future, _ in waiting:
            yield future.result()

    def _add(self, encoded: Encoded) -> None:
        ids, offsets = encoded.batch.ids, encoded.batch.offsets
        problems = collections.deque(
            (source, problem) for source, texts in encoded.parsed for problem in texts.problems
        )
        done = 0
        while done < len(encoded.batch):
            writer = self._shard.writer
            room = self._plan.shard_size - writer.tokens
            # A document is never divided, so one that is larger than a shard gets a shard to itself.
            end = max(int(offsets.searchsorted(offsets[done] + room, "right")) - 1, done + (not writer.documents))
            writer.add_documents(offsets[done : end + 1])
            writer.add_ids(ids[offsets[done] : offsets[end]])
            done = end
            if done < len(encoded.batch):
                place = encoded.place(done)
                while problems and (problems[0][0], problems[0][1].record) < place:
                    self._skip(*problems.popleft())
                self._close_shard(place, last=False)
        for source, problem in problems:
            self._skip(source, problem)
        self._consumed += encoded.consumed
        self._progress.advance(encoded.consumed, len(ids))

    def _skip(self, number: int, problem: Problem) -> None:
        source = self._unit.sources[number]
        if self._plan.on_error == "skip":
            self._shard.skip(source, problem)
            return
        _require_unchanged(source)
        if self._unit.span and self._unit.starts_mid_text:
            problem = problem._replace(line=problem.line + lines_before(source, self._unit.span[0]))
        self._workspace.record_fault(self._unit, source.path)
        raise ValueError(f"{problem.describe(source)}\nTo resume, fix that file, or add --on-error skip.")

    def _close_shard(self, place: tuple[int, int], *, last: bool) -> None:
        """Syncing and the checksum take a while, so they go on beside the next shard."""
        self._await_finisher()
        full, self._shard = self._shard, next(self._shards)
        self._finishing = self._finisher.submit(full.finish, place, self._consumed, last)

    def _await_finisher(self) -> None:
        if self._finishing:
            self._finishing.result()
