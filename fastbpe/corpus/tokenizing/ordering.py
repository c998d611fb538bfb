"""Running several generators at once, and taking their results in order.

A generator that is not first in line must keep its results until its turn. It keeps a few in memory. Then it
either waits, or if there are cores for it, writes the rest to a temporary file.
"""

from __future__ import annotations

import collections
import os
import pickle
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Results: TypeAlias = "Generator[tuple[T, int], None, None]"  # each with its size in bytes
KEPT_BYTES = 4 << 20
_MOST_SMALL = 16  # producers for small files, each of which mostly waits for a request
_SMALL_BYTES = 4 << 20  # in all of those together


class _Producer(Generic[T]):
    def __init__(self, size: int, folder: str | None) -> None:
        self.size = size
        self._folder = folder
        self._changed = threading.Condition()
        self._kept: collections.deque[tuple[T | None, int]] = collections.deque()  # or None and a place in the file
        self._kept_bytes = 0
        self._may_spill = self._is_full = self._is_closed = False
        self._error: BaseException | None = None
        self._file: IO[bytes] | None = None

    def set_spilling(self, may_spill: bool) -> None:
        with self._changed:
            self._may_spill = may_spill
            self._changed.notify()

    def _keep(self, result: T, size: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._may_spill or self._kept_bytes < KEPT_BYTES)
            if self._is_closed:
                return False
            if self._kept_bytes < KEPT_BYTES:
                self._kept.append((result, size))
                self._kept_bytes += size
            else:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                position = self._file.seek(0, os.SEEK_END)
                pickle.dump(result, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
                self._kept.append((None, position))
            self._changed.notify()
            return True

    def fill(self, results: Results[T]) -> None:
        try:
            try:
                all(self._keep(*result) for result in results)
            finally:
                results.close()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._is_full = True
            self._changed.notify()

    def take(self) -> Iterator[T]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._kept or self._is_full)
                if not self._kept:
                    break
                result, number = self._kept.popleft()
                if result is not None:
                    self._kept_bytes -= number
                elif self._file:
                    self._file.seek(number)
                    result = pickle.load(self._file)
                self._changed.notify()
            yield result  # type: ignore[misc]
        if self._error:
            raise self._error

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
            if self._file:
                self._file.raw.close()  # type: ignore[attr-defined]  # with no flush, which could fail


def in_order(
    work: Iterable[tuple[Results[T], int]], parallel: int, folder: str | None, ended: threading.Event
) -> Generator[T, None, None]:
    """`work` has each generator with the size of its input. The first `parallel` run without ever waiting.

    `ended` is set when no more results are wanted, and the generators must then stop soon.
    """
    producers: collections.deque[_Producer[T]] = collections.deque()
    queue = iter(work)
    with ThreadPoolExecutor(parallel + _MOST_SMALL) as pool:
        try:
            while True:
                while _has_room(producers, parallel) and (item := next(queue, None)):
                    producers.append(_Producer(item[1], folder))
                    pool.submit(producers[-1].fill, item[0])
                if not producers:
                    return
                for place, producer in enumerate(producers):
                    producer.set_spilling(0 < place < parallel)
                yield from producers[0].take()
                producers.popleft().close()
        finally:
            ended.set()
            for producer in producers:
                producer.close()


def _has_room(producers: collections.deque[_Producer[T]], parallel: int) -> bool:
    waiting = [producer.size for producer in producers][parallel:]
    return len(waiting) < _MOST_SMALL and sum(waiting) < _SMALL_BYTES
