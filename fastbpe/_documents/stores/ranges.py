"""A remote file that reads like a local one, by requests for ranges of its bytes."""

from __future__ import annotations

import collections
import io
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

RANGE_BYTES = 4 << 20
_MOST_AHEAD = 8  # ranges; one connection to S3 gives under 100 MB/s


class RangedFile(io.RawIOBase):
    """With `reads_ahead`, it asks for more ranges at once the longer it is read in order."""

    def __init__(self, fetch: Callable[[int, int], memoryview], size: int, *, reads_ahead: bool) -> None:
        self.failure: BaseException | None = None  # kept, since Arrow may report it as damage
        self._fetch = fetch
        self._size = size
        self._reads_ahead = reads_ahead
        self._position = self._start = self._in_order = 0
        self._data = memoryview(b"")  # the bytes from `_start`
        self._ahead: collections.deque[Future[memoryview]] = collections.deque()
        self._pool = ThreadPoolExecutor(_MOST_AHEAD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        super().close()

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._start < len(self._data):
            try:
                self._load(len(buffer))
            except BaseException as error:
                self.failure = error
                raise
        part = self._data[self._position - self._start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _range(self, start: int, size: int) -> memoryview:
        return self._fetch(start, min(start + size, self._size))

    def _load(self, wanted: int) -> None:
        if self._position != self._start + len(self._data):
            while self._ahead:
                self._ahead.pop().cancel()
            self._in_order = 0
        size = RANGE_BYTES if self._reads_ahead else min(wanted, 4 * RANGE_BYTES)
        data = self._ahead.popleft().result() if self._ahead else self._range(self._position, size)
        self._start = self._position
        self._data = data
        while self._reads_ahead and len(self._ahead) < min(self._in_order, _MOST_AHEAD):
            start = self._start + RANGE_BYTES * (1 + len(self._ahead))
            if start >= self._size:
                break
            self._ahead.append(self._pool.submit(self._range, start, RANGE_BYTES))
        self._in_order += 1


def open_ranges(fetch: Callable[[int, int], memoryview], size: int, *, reads_ahead: bool = True) -> BinaryIO:
    return io.BufferedReader(RangedFile(fetch, size, reads_ahead=reads_ahead))


def raise_failure(file: BinaryIO) -> None:
    """Raises the error of any request that failed, whatever the reader made of it."""
    raw = getattr(file, "raw", None)
    if isinstance(raw, RangedFile) and raw.failure:
        raise raw.failure
