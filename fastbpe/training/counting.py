"""Counting the pieces of a stream of texts, on several threads."""

from __future__ import annotations

import collections
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fastbpe import _core

_TASK_UNITS = 1 << 19
_TEXT_COST = 64  # so that a task of tiny texts is bounded too
_MAX_THREADS = 16  # more would only wait for the one that reads
# A thread hands its counts over at this many pieces, so memory does not grow with the threads.
_THREAD_PIECES = 90_000
Task = list[tuple[int, "str | bytes"]]  # texts, each with the number of its document


def _tasks(engine: _core.Engine, texts: Iterable[str | bytes]) -> Iterator[Task]:
    task: Task = []
    size = 0
    for number, text in enumerate(texts):
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"Document {number} must be str or bytes, not {type(text).__name__}.")
        start = 0
        while len(text) - start > 2 * _TASK_UNITS:
            end = engine.next_division(text, start + _TASK_UNITS, len(text), frozenset())
            yield [(number, text[start:end])]
            start = end
        task.append((number, text[start:]))
        size += len(text) - start + _TEXT_COST
        if size >= _TASK_UNITS:
            yield task
            task, size = [], 0
    yield task


def _invalid(number: int) -> ValueError:
    return ValueError(f"Invalid UTF-8 in document {number}. For damaged text, pass data.decode(errors='replace').")


def count_pieces(engine: _core.Engine, texts: Iterable[str | bytes], threads: int) -> _core.PieceCounts:
    total = _core.PieceCounts(engine)
    threads = min(threads, _MAX_THREADS)
    idle, lock = [_core.PieceCounts(engine) for _ in range(threads)], threading.Lock()

    def count(task: Task) -> None:
        counts = idle.pop()
        try:
            if (invalid := counts.add_texts(tuple(text for _, text in task))) >= 0:
                raise _invalid(task[invalid][0])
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
    if (unmatched := sum(counts.unmatched for counts in idle)) and len(total):
        warnings.warn(
            f"The pattern did not match {unmatched:,} bytes of the text, and the tokenizer will drop such text. "
            "To keep it, end the pattern with |[\\s\\S]",
            stacklevel=4,
        )
    return total
