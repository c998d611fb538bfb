"""Many records or texts in one buffer, so that they need no Python object each."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
import numpy.typing as npt


class Packed(Sequence[bytes]):
    """Item i is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, data: Any, offsets: npt.NDArray[np.int64]) -> None:
        self.data = data
        self.offsets = offsets

    @classmethod
    def of(cls, items: Sequence[bytes]) -> Packed:
        return cls(b"".join(items), np.array([*itertools.accumulate(map(len, items), initial=0)], np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> bytes: ...

    @overload
    def __getitem__(self, index: slice) -> Packed: ...

    def __getitem__(self, index: int | slice) -> bytes | Packed:
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            return Packed(self.data, self.offsets[start : max(start, stop) + 1])
        index = range(len(self))[index]
        return bytes(self.data[self.offsets[index] : self.offsets[index + 1]])

    @property
    def nbytes(self) -> int:
        return int(self.offsets.item(-1) - self.offsets.item(0))

    def decoded(self) -> list[str]:
        """A lone surrogate is kept."""
        view = memoryview(self.data)
        return [
            str(view[start:end], "utf-8", "surrogatepass") for start, end in itertools.pairwise(self.offsets.tolist())
        ]
