"""Padding rows to one length."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from fastbpe import _core
from fastbpe._spec import Side
from fastbpe._util.arrays import as_array

if TYPE_CHECKING:
    import numpy.typing as npt

T = TypeVar("T")
_FIELDS = ("input_ids", "attention_mask", "token_type_ids", "offset_mapping", "word_ids", "sequence_ids")  # rows.pxi


def common_length(lengths: Iterable[int], fixed: int | None, multiple: int | None) -> int:
    """Returns `fixed`, or else the greatest of the lengths, rounded up to a multiple."""
    length = max(lengths) if fixed is None else operator.index(fixed)
    return length + -length % operator.index(multiple or 1)


def padded_list(values: list[T], length: int, filler: T, side: Side) -> list[T]:
    filling = [filler] * (length - len(values))
    return filling + values if side == "left" else values + filling


def padded_arrays(
    rows: _core.Rows,
    length: int,
    pad_id: int,
    side: Side,
    extra_results: tuple[str, ...] = (),
    *,
    item_size: int = 8,
    threads: int = 1,
) -> dict[str, npt.NDArray[Any]]:
    """Returns the ids, the attention mask and the extra results, by transformers' names for them."""
    names = (*_FIELDS[:2], *extra_results)
    fields = tuple(map(_FIELDS.index, names))
    blocks = rows.padded(length, operator.index(pad_id), side == "left", fields, item_size, threads)
    arrays = {}
    for name, block in zip(names, blocks, strict=True):
        shape = (rows.count, length, 2) if name == "offset_mapping" else (rows.count, length)
        arrays[name] = as_array(block, f"i{item_size}").reshape(shape)
    return arrays
