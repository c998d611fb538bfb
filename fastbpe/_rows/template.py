"""Putting the tokens of a template around the texts of a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fastbpe import _core
from fastbpe._spec.template import FIRST_TEXT, SECOND_TEXT, Row, Separators, Template
from fastbpe._util import lazy

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
else:
    np = lazy.Module("numpy")

T = TypeVar("T")


def row_for(template: Template, texts: int) -> Row:
    row = template.row(texts)
    if row is None:
        raise ValueError(
            "This model's post-processor is not supported here. Use `encode`, and add its tokens yourself."
        )
    return row


def added_by(row: Row) -> int:
    """Returns the number of ids that a row has besides those of its texts."""
    return sum([slot.id >= 0 for slot in row])


def slots_of(template: Template, row: Row) -> tuple[tuple[int, int, int], ...]:
    """Returns the id and the type id of each place, and the type id that a text has there after its first window.

    tokenizers gives a later window the number of its text, whatever the template says, except in RoBERTa's.
    """
    as_roberta = any(isinstance(step, Separators) and step.as_roberta for step in template.steps)
    return tuple((slot.id, slot.type_id, int(slot.id == SECOND_TEXT and not as_roberta)) for slot in row)


def bare_rows(ids: npt.NDArray[Any], offsets: npt.NDArray[np.int64]) -> _core.Rows:
    """Returns a row for each document, with nothing around it."""
    is_int64 = not np.can_cast(ids.dtype, np.uint32)
    contiguous = np.ascontiguousarray(ids, np.int64 if is_int64 else np.uint32)
    column = _core.column_of(contiguous, np.ascontiguousarray(offsets, np.int64), is_int64)
    return _core.Rows(((FIRST_TEXT, 0, 0),), column, column, b"")


def joined_list(around: Sequence[list[T]], texts: Sequence[list[T]], order: Sequence[int]) -> list[T]:
    """Returns one field of one row. `around` has the template's values before, between and after the texts."""
    values = around[0] + texts[order[0]]
    values += around[1]
    if len(texts) > 1:
        values += texts[order[1]]
        values += around[2]
    return values
