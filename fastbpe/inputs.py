"""The forms that users' texts come in, turned into documents for the engine."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fastbpe import _core

if TYPE_CHECKING:
    import numpy.typing as npt


def thread_count(num_threads: int | None) -> int | None:
    if num_threads is not None and operator.index(num_threads) < 1:
        raise ValueError(f"num_threads must be 1 or more, or None for all cores, not {num_threads}.")
    return None if num_threads is None else operator.index(num_threads)


def from_texts(texts: Iterable[str | bytes]) -> _core.Documents:
    if isinstance(texts, (str, bytes)):
        raise TypeError("Expected many texts, not one. Put it in a list: [text].")
    if getattr(texts, "ndim", 1) != 1:
        raise TypeError("An array or table of texts must have one dimension. Pick one column, or flatten it.")
    # An array gives plain strings far faster this way than by iteration.
    return _core.ObjectDocuments(tuple(texts.tolist() if hasattr(texts, "tolist") else texts))


def from_buffer(data: Any, offsets: npt.ArrayLike) -> _core.Documents:
    import numpy as np

    try:
        view = memoryview(data)
    except TypeError:
        raise TypeError(f"data must be UTF-8 in a buffer such as bytes, not {type(data).__name__}.") from None
    if view.itemsize != 1:
        raise TypeError(f"data must hold bytes, but its items are {view.itemsize} bytes wide.")
    if not view.c_contiguous:
        raise ValueError("data must be contiguous. Copy it first, with bytes(data).")
    bounds = np.asarray(offsets)
    if bounds.ndim != 1 or not bounds.size:
        raise ValueError("offsets must be one row of n + 1 byte positions for n documents.")
    if bounds.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, not {bounds.dtype}.")
    return _core.BufferDocuments([(view, np.ascontiguousarray(bounds, dtype=np.int64))])
