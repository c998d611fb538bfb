"""Padding rows to one length."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from fastbpe import _core
from fastbpe._spec import Side
from fastbpe._util.arrays import as_array

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

T = TypeVar("T")


def common_length(lengths: Iterable[int], fixed: int | None, multiple: int | None) -> int:
    """Returns `fixed`, or else the greatest of the lengths, rounded up to a multiple."""
    length = max(lengths) if fixed is None else fixed
    return length + -length % (multiple or 1)


def padded_list(values: list[T], length: int, filler: T, side: Side) -> list[T]:
    filling = [filler] * (length - len(values))
    return filling + values if side == "left" else values + filling


def padded_arrays(
    rows: _core.Rows, length: int, pad_id: int, side: Side, *, with_types: bool
) -> list[npt.NDArray[np.int64]]:
    """Returns the ids, the attention mask and, if they are wanted, the type ids."""
    blocks = rows.padded(length, operator.index(pad_id), side == "left", with_types)
    return [as_array(block, "int64").reshape(rows.count, length) for block in blocks[: 2 + with_types]]
