"""How a mix carries masks: the top bit of an id is set if the id is not trained on.

So plain text needs no change, and the stages between reading and writing know nothing of masks.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from fastbpe.batch import TokenBatch
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.stored_shards import StoredShard
from fastbpe.corpus.shards.writer import Rows

UNTRAINED = np.uint32(1 << 31)


def working_dtype(layout: Layout) -> np.dtype[Any]:
    """Returns the type of the ids on their way to shards of this layout."""
    return np.dtype("<u4") if layout.has_masks else layout.dtype


def with_mask(ids: npt.NDArray[Any], shard: StoredShard, start: int) -> npt.NDArray[Any]:
    """Takes the shard's ids from `start` on."""
    if not shard.layout.has_masks:
        return ids
    marked: npt.NDArray[Any] = ids | (~shard.read_mask(start, len(ids))).astype(np.uint32) * UNTRAINED
    return marked


def without_mask(ids: npt.NDArray[Any]) -> npt.NDArray[Any]:
    plain: npt.NDArray[Any] = ids & ~UNTRAINED
    return plain


def as_rows(batch: TokenBatch, layout: Layout) -> Rows:
    if not layout.has_masks:
        return Rows.of(batch)
    return Rows.of(TokenBatch(without_mask(batch.ids), batch.offsets, mask=batch.ids < UNTRAINED))
