"""The first half of training: counting the pieces of a stream of texts, on several threads."""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._encoding.inputs import one_by_one
from fastbpe._util import lazy
from fastbpe._util.progress import Progress

if TYPE_CHECKING:
    from fastbpe._documents import documents as input_documents
    from fastbpe._documents.options import InputFile, ReadOptions
    from fastbpe._encoding.hints import Allowed
else:
    input_documents = lazy.Module("fastbpe._documents.documents")

_TASK_UNITS = 1 << 19
_TEXT_COST = 64  # so that a task of tiny texts is bounded too
# A thread hands its counts over at this many pieces, so memory does not grow with the threads.
_THREAD_PIECES = 90_000


class Task(NamedTuple):
    documents: _core.Documents
    first_document: int = 0  # its number, for errors
    first_unit: int = 0  # where it starts, if it is a later part of a longer text; it then gets no prefix space


class Files:
    """Documents to train on that know their size, and whose long texts come in parts."""

    def __init__(self, sources: list[InputFile], reading: ReadOptions) -> None:
        self._sources = sources
        self._reading = reading
        sizes = [source.size for source in sources if source.size is not None]
        self.size = sum(sizes) if len(sizes) == len(sources) else None

    def _tasks_of(
        self, source: InputFile, engine: _core.Engine, allowed: Allowed, progress: Progress
    ) -> Iterator[Task]:
        is_divided = has_begun = False

        def divide(data: bytes, start: int, stop: int) -> int:
            nonlocal is_divided
            is_divided = True
            return engine.next_division(data, start, stop, allowed)

        for texts, block in input_documents.read_batches(source, self._reading, divide, as_utf8=True):
            if len(texts.records):
                yield Task(input_documents.as_documents([texts]), first_unit=int(is_divided and has_begun))
                has_begun = True
            progress.advance(block.consumed)

    def tasks(self, engine: _core.Engine, allowed: Allowed, progress: Progress) -> Iterator[Task]:
        for source in self._sources:
            yield from self._tasks_of(source, engine, allowed, progress)


def _parts(engine: _core.Engine, text: str | bytes, number: int, allowed: Allowed) -> Iterator[Task]:
    start = 0
    while start < len(text):
        end = engine.next_division(text, min(start + _TASK_UNITS, len(text)), len(text), allowed)
        yield Task(_core.ObjectDocuments((text[start:end],)), number, start)
        start = end


def _tasks(engine: _core.Engine, texts: Iterable[str | bytes], allowed: Allowed, progress: Progress) -> Iterator[Task]:
    short: list[str | bytes] = []
    first = size = 0
    for number, text in enumerate(one_by_one(texts)):
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"Document {number} must be str or bytes, not {type(text).__name__}.")
        size += len(text) + _TEXT_COST
        short.append(text)
        if size >= _TASK_UNITS:
            long = short.pop() if len(text) > 2 * _TASK_UNITS else ""
            yield Task(_core.ObjectDocuments(tuple(short)), first)
            yield from _parts(engine, long, number, allowed)
            progress.advance(size - _TEXT_COST * (number + 1 - first))
            short.clear()
            first = number + 1
            size = 0
    yield Task(_core.ObjectDocuments(tuple(short)), first)


def _count(engine: _core.Engine, tasks: Iterable[Task], threads: int, allowed: Allowed) -> _core.PieceCounts:
    total = _core.PieceCounts(engine)
    idle = [_core.PieceCounts(engine, allowed) for _ in range(threads)]
    lock = threading.Lock()

    def count(task: Task) -> None:
        counts = idle.pop()
        try:
            counts.add_documents(*task)
            if len(counts) > _THREAD_PIECES:
                with lock:
                    total.absorb(counts)
        finally:
            idle.append(counts)

    waiting: collections.deque[Future[None]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for task in tasks:
            waiting.append(pool.submit(count, task))
            if len(waiting) > 2 * threads:
                waiting.popleft().result()
        for future in waiting:
            future.result()
    for counts in idle:
        total.absorb(counts)
    return total


def count_pieces(
    engine: _core.Engine,
    texts: Iterable[str | bytes] | Files,
    threads: int,
    shows_progress: bool = False,
    allowed: Allowed = frozenset(),
) -> _core.PieceCounts:
    """Counts the pieces that the engine's normalizer, added tokens and pattern make of the texts."""
    size = texts.size if isinstance(texts, Files) else None
    with Progress("counting", size, shown=shows_progress) as progress:
        if isinstance(texts, Files):
            return _count(engine, texts.tasks(engine, allowed, progress), threads, allowed)
        return _count(engine, _tasks(engine, texts, allowed, progress), threads, allowed)
