"""The arrays that a model takes, from texts or pairs of texts."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._rows import pad, template
from fastbpe._spec import Spec
from fastbpe._util.arguments import check_choice

if TYPE_CHECKING:
    from collections.abc import Set
    from typing import Literal

    import numpy as np
    import numpy.typing as npt


def _room_for_texts(max_length: int | None, added: int) -> int:
    if max_length is None:
        return sys.maxsize
    if operator.index(max_length) < added:
        raise ValueError(f"max_length must be at least {added}, which the model's template takes, not {max_length}.")
    return min(operator.index(max_length) - added, sys.maxsize)


def model_inputs(
    engine: _core.Engine,
    spec: Spec,
    texts: _core.Documents,
    pairs: _core.Documents | None,
    max_length: int | None,
    pad_id: int | None,
    allowed_special: Literal["all"] | Set[str],
    threads: int | None,
) -> dict[str, npt.NDArray[np.int64]]:
    row = template.row_for(spec.template, 1 if pairs is None else 2)
    room = _room_for_texts(max_length, template.added_by(row))
    if pad_id is not None and (isinstance(pad_id, bool) or not hasattr(pad_id, "__index__")):
        raise TypeError(f"pad_id must be a token id, not {pad_id!r}.")
    check_choice("padding_side", spec.padding_side, ("left", "right"))
    check_choice("truncation_side", spec.truncation_side, ("left", "right"))
    keeps_end = spec.truncation_side == "left"
    rows = _core.Rows(row, *_core.encode_truncated(engine, texts, pairs, room, keeps_end, allowed_special, threads))
    if pad_id is None and rows.shortest < rows.longest:
        raise ValueError(
            f"The rows have from {rows.shortest} to {rows.longest} ids, and the model names no token to pad with. "
            "Pass pad_id."
        )
    filler = 0 if pad_id is None else pad_id
    ids, mask, types = pad.padded_arrays(rows, rows.longest, filler, spec.padding_side, with_types=True)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
