"""Encoding documents into NumPy arrays, ours or the caller's."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._util import lazy
from fastbpe._util.arrays import as_array, as_spans
from fastbpe.batch import TokenBatch

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

    from fastbpe._encoding.hints import Allowed
else:
    np = lazy.Module("numpy")

_MAX_LISTED_IDS = 1 << 24


def _checked_dtype(dtype: npt.DTypeLike | None, out: npt.NDArray[Any] | None, max_id: int) -> np.dtype[Any]:
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
        if out.ndim != 1 or not out.flags.carray:
            raise ValueError("out must have one dimension, and be contiguous, aligned and writable.")
        if dtype is not None and np.dtype(dtype) != out.dtype:
            raise ValueError(f"dtype is {np.dtype(dtype)}, but out holds {out.dtype}. Leave dtype out.")
    chosen: np.dtype[Any] = out.dtype if out is not None else np.dtype(np.uint32 if dtype is None else dtype)
    if chosen.kind not in "iu" or not chosen.isnative:
        raise TypeError(f"Ids need an integer dtype in this machine's byte order, such as uint32, not {chosen}.")
    if max_id > np.iinfo(chosen).max:
        raise ValueError(f"{chosen} cannot hold this encoding's ids, which go up to {max_id}. "
                         f"Use {np.min_scalar_type(max_id)}.")  # fmt: skip
    return chosen


def _checked_marker(engine: _core.Engine, name: str, token: int | None) -> tuple[int, ...]:
    if token is None:
        return ()
    if isinstance(token, bool) or not hasattr(token, "__index__"):
        raise TypeError(f"{name} must be a token id, such as enc.eot_token, not {token!r}.")
    if not engine.has_id(operator.index(token)):
        raise ValueError(f"{name} is {token}, which is not an id of this encoding. Add it as a special token first.")
    return (operator.index(token),)


def encode_to_batch(
    engine: _core.Engine,
    max_id: int,
    documents: _core.Documents,
    dtype: npt.DTypeLike | None,
    bos: int | None,
    eos: int | None,
    allowed_special: Allowed,
    threads: int | None,
    out: npt.NDArray[Any] | None,
    with_spans: bool = False,
) -> TokenBatch:
    dtype = _checked_dtype(dtype, out, max_id)
    markers = _checked_marker(engine, "bos", bos), _checked_marker(engine, "eos", eos)
    spans = None
    if with_spans:
        ids, bounds, edges = _core.encode_documents_with_spans(
            engine, documents, allowed_special, threads, dtype.itemsize, *markers
        )
        spans = as_spans(edges)
    else:
        ids, bounds = _core.encode_documents(
            engine, documents, allowed_special, (), threads, dtype.itemsize, out, *markers
        )
    offsets = as_array(bounds, "int64")
    if out is None:
        return TokenBatch(as_array(ids, dtype), offsets, spans)
    if offsets[-1] > len(out):
        raise ValueError(
            f"out is too small: it holds {len(out)} ids and fills up in document "
            f"{offsets.searchsorted(len(out), 'right') - 1}. The batch needs {offsets[-1]}."
        )
    if with_spans:
        out[: offsets[-1]] = as_array(ids, dtype)
    return TokenBatch(out[: offsets[-1]], offsets, spans)


def count_each(
    engine: _core.Engine, documents: _core.Documents, allowed_special: Allowed, threads: int | None
) -> npt.NDArray[np.int64]:
    _, bounds = _core.encode_documents(engine, documents, allowed_special, (), threads)
    offsets = as_array(bounds, "int64")
    counts: npt.NDArray[np.int64] = offsets[1:] - offsets[:-1]
    return counts


def bytes_by_id(engine: _core.Engine, size: int) -> list[bytes]:
    if not 0 <= operator.index(size) <= _MAX_LISTED_IDS:
        raise ValueError(f"size must be from 0 to {_MAX_LISTED_IDS:,}, not {size:,}. Give the number of the logits.")
    return [engine.token_bytes(token) if engine.has_id(token) else b"" for token in range(size)]


def as_in_text(pieces: list[bytes], text: bytes) -> list[bytes]:
    """Returns the tokens' usual bytes, corrected for what decoding changes at the two ends of a text."""
    last = next((index for index in reversed(range(len(pieces))) if pieces[index]), None)
    if last is not None and pieces[last].endswith(b" ") and not text.endswith(b" "):
        pieces[last] = pieces[last][:-1]
    end = len(text)
    for index in reversed(range(len(pieces))):
        start = max(end - len(pieces[index]), 0) if index else 0
        pieces[index] = text[start:end]
        end = start
    return pieces
