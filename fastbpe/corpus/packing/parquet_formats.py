"""The columns that each trainer reads from a Parquet file of packed rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe._rows.pack import IGNORED, Row

Columns = dict[str, npt.NDArray[Any]]


class Format(NamedTuple):
    ending: str
    types: dict[str, str]  # of the items in each column's lists
    columns: Callable[[Row], Columns]


def _for_bridge(row: Row) -> Columns:
    """Its mask says whether the next id is trained on."""
    lengths = row["seq_lengths"]
    return {
        "input_ids": row["input_ids"],
        "loss_mask": np.append(row["labels"][1:] != IGNORED, False),
        "seq_start_id": np.cumsum(lengths) - lengths,
    }


FORMATS = {
    "trl": Format(".parquet", {"input_ids": "int32", "labels": "int32", "seq_lengths": "int32"}, dict),
    "megatron-bridge": Format(
        ".idx.parquet", {"input_ids": "int32", "loss_mask": "int8", "seq_start_id": "int32"}, _for_bridge
    ),
}
