"""Looking at the start of a stream of chunks without losing it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from fastbpe._documents.options import Unreadable


def _failing(cause: Unreadable) -> Iterator[bytes]:
    yield from ()
    raise cause


def peek(chunks: Iterator[bytes], is_enough: Callable[[bytearray], bool]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the start, and all the chunks. A fault after the first chunk is raised only once they reach it."""
    start = bytearray(next(chunks, b""))
    ends = [0, len(start)] if start else [0]
    try:
        while not is_enough(start) and (chunk := next(chunks, b"")):
            start += chunk
            ends.append(len(start))
    except Unreadable as cause:
        chunks = _failing(cause)
    data = bytes(start)
    return data, itertools.chain((data[at:end] for at, end in itertools.pairwise(ends)), chunks)
