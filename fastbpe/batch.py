"""Many documents' ids in one flat array."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt


class TokenBatch:
    """Document i has the ids `ids[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, ids: npt.NDArray[Any], offsets: npt.NDArray[np.int64]) -> None:
        self.ids = ids
        self.offsets = offsets

    def __repr__(self) -> str:
        return f"<TokenBatch of {len(self):,} documents, {len(self.ids):,} {self.ids.dtype} ids>"

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> TokenBatch: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[Any] | TokenBatch:
        """One document's ids, or a run of documents. Neither copies the ids."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise ValueError("A TokenBatch can only be sliced with a step of 1.")
            offsets = self.offsets[start : max(start, stop) + 1]
            return TokenBatch(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no document {index} in a batch of {len(self)}.")
        index = operator.index(index) % len(self)
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        return (self.ids[start:end] for start, end in pairwise(self.offsets.tolist()))

    def tolist(self) -> list[list[int]]:
        return [ids.tolist() for ids in self]
