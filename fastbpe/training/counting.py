"""The first half of training: counting the pieces of a stream of texts, on several threads."""

from __future__ import annotations

import collections
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._encoding.inputs import one_by_one
from fastbpe._util import lazy
from fastbpe._util.progress import Progress

if TYPE_CHECKING:
    from fastbpe._documents import documents as input_documents
    from fastbpe._documents.options import InputFile, ReadOptions
else:
    input_documents = lazy.Module("fastbpe._documents.documents")

_TASK_UNITS = 1 << 19
_TEXT_COST = 64  # so that a task of tiny texts is bounded too
_MAX_THREADS = 16  # more would only wait for the one that reads
# A thread hands its counts over at this many pieces, so memory does not grow with the threads.
_THREAD_PIECES = 90_000
Task = list[tuple[int, "str | bytes", int, int]]  # for each part: the document's number, its text, a start and an end


class Files:
    """Documents to train on that know their size, and whose long texts come in parts."""

    def __init__(self, sources: list[InputFile], reading: ReadOptions) -> None:
        self._sources = sources
        self._reading = reading
        sizes = [source.size for source in sources if source.size is not None]
        self.size = sum(sizes) if len(sizes) == len(sources) else None

    def read(self, engine: _core.Engine, progress: Progress) -> Iterator[str]:
        def divide(data: bytes, start: int, stop: int) -> int:
            # Each part is counted as a document, so a normalizer would give each a prefix.
            return stop if engine.prepares_text else engine.next_division(data, start, stop, frozenset())

        for source in self._sources:
            for texts, block in input_documents.read_batches(source, self._reading, divide):
                yield from texts.decoded()
                progress.advance(block.consumed)


def _watched(texts: Iterator[str | bytes], progress: Progress) -> Iterator[str | bytes]:
    for text in texts:
        yield text  # the taker checks its type
        progress.advance(len(text))


def _tasks(engine: _core.Engine, texts: Iterable[str | bytes]) -> Iterator[Task]:
    task: Task = []
    size = 0
    for number, text in enumerate(texts):
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"Document {number} must be str or bytes, not {type(text).__name__}.")
        start = 0
        while len(text) - start > 2 * _TASK_UNITS:
            end = engine.next_division(text, start + _TASK_UNITS, len(text), frozenset())
            yield [(number, text, start, end)]
            start = end
        task.append((number, text, start, len(text)))
        size += len(text) - start + _TEXT_COST
        if size >= _TASK_UNITS:
            yield task
            task = []
            size = 0
    yield task


def _count(engine: _core.Engine, texts: Iterable[str | bytes], threads: int) -> _core.PieceCounts:
    total = _core.PieceCounts(engine)
    idle = [_core.PieceCounts(engine) for _ in range(threads)]
    lock = threading.Lock()

    def count(task: Task) -> None:
        counts = idle.pop()
        try:
            counts.add_sections(task)
            if len(counts) > _THREAD_PIECES:
                with lock:
                    total.absorb(counts)
        finally:
            idle.append(counts)

    waiting: collections.deque[Future[None]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for task in _tasks(engine, texts):
            waiting.append(pool.submit(count, task))
            if len(waiting) > 3 * threads:
                waiting.popleft().result()
        for future in waiting:
            future.result()
    for counts in idle:
        total.absorb(counts)
    unmatched = sum(counts.unmatched for counts in idle)
    if unmatched and len(total):
        warnings.warn(
            f"The pattern did not match {unmatched:,} bytes of the text, and the tokenizer will drop such text. "
            "To keep it, end the pattern with |[\\s\\S]",
            stacklevel=4,
        )
    return total


def count_pieces(
    engine: _core.Engine, texts: Iterable[str | bytes] | Files, threads: int, shows_progress: bool = False
) -> _core.PieceCounts:
    """Counts the pieces that the engine's normalizer, added tokens and pattern make of the texts."""
    size = texts.size if isinstance(texts, Files) else None
    documents: Iterator[str | bytes]
    with Progress("counting", size, shown=shows_progress) as progress:
        if isinstance(texts, Files):
            documents = texts.read(engine, progress)
        else:
            documents = _watched(one_by_one(texts), progress) if shows_progress else one_by_one(texts)
        return _count(engine, documents, min(threads, _MAX_THREADS))
