"""Encoding documents into NumPy arrays, ours or the caller's."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._spec import Spec, Template
from fastbpe._util import lazy
from fastbpe._util.arguments import check_choice
from fastbpe.batch import TokenBatch

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

    from fastbpe._encoding.hints import Allowed
else:
    np = lazy.Module("numpy")


def as_array(block: _core.Block, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    return np.frombuffer(memoryview(block), dtype)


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
) -> TokenBatch:
    dtype = _checked_dtype(dtype, out, max_id)
    template = Template(_checked_marker(engine, "bos", bos), _checked_marker(engine, "eos", eos))
    ids, bounds = _core.encode_documents(engine, documents, allowed_special, (), threads, dtype.itemsize, out, template)
    offsets = as_array(bounds, "int64")
    if out is None:
        return TokenBatch(as_array(ids, dtype), offsets)
    if offsets[-1] > len(out):
        raise ValueError(
            f"out is too small: it holds {len(out)} ids and fills up in document "
            f"{offsets.searchsorted(len(out), 'right') - 1}. The batch needs {offsets[-1]}."
        )
    return TokenBatch(out[: offsets[-1]], offsets)


def count_each(
    engine: _core.Engine, documents: _core.Documents, allowed_special: Allowed, threads: int | None
) -> npt.NDArray[np.int64]:
    _, bounds = _core.encode_documents(engine, documents, allowed_special, (), threads)
    offsets = as_array(bounds, "int64")
    counts: npt.NDArray[np.int64] = offsets[1:] - offsets[:-1]
    return counts


def model_inputs(
    engine: _core.Engine,
    spec: Spec,
    texts: _core.Documents,
    pairs: _core.Documents | None,
    max_length: int | None,
    pad_id: int | None,
    allowed_special: Allowed,
    threads: int | None,
) -> dict[str, npt.NDArray[np.int64]]:
    items = spec.template.single if pairs is None else spec.template.pair
    if items is None:
        raise ValueError(
            "This model's post-processor is not supported here. Use `encode`, and add its tokens yourself."
        )
    added = sum(token >= 0 for token, _ in items)
    if max_length is not None and operator.index(max_length) < added:
        raise ValueError(f"max_length must be at least {added}, which the model's template takes, not {max_length}.")
    if pad_id is not None and (isinstance(pad_id, bool) or not hasattr(pad_id, "__index__")):
        raise TypeError(f"pad_id must be a token id, not {pad_id!r}.")
    room = sys.maxsize if max_length is None else min(operator.index(max_length) - added, sys.maxsize)
    check_choice("padding_side", spec.padding_side, ("left", "right"))
    check_choice("truncation_side", spec.truncation_side, ("left", "right"))
    sides = spec.padding_side == "left", spec.truncation_side == "left"
    *blocks, width = _core.model_inputs(
        engine, texts, pairs, list(items), room, pad_id, *sides, allowed_special, threads
    )
    ids, mask, types = (as_array(block, "int64").reshape(len(texts), width) for block in blocks)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}


def as_in_text(pieces: list[bytes], text: bytes) -> list[bytes]:
    """The tokens' usual bytes, corrected for what decoding changes at the two ends of a text."""
    if pieces and pieces[-1].endswith(b" ") and not text.endswith(b" "):
        pieces[-1] = pieces[-1][:-1]
    end = len(text)
    for index in reversed(range(len(pieces))):
        start = max(end - len(pieces[index]), 0) if index else 0
        pieces[index], end = text[start:end], start
    return pieces
