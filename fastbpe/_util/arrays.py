"""NumPy's view of the engine's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

    from fastbpe import _core
else:
    np = lazy.Module("numpy")


def as_array(block: _core.Block, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    return np.frombuffer(memoryview(block), dtype)


def as_spans(block: _core.Block) -> npt.NDArray[np.int64]:
    return as_array(block, "int64").reshape(-1, 2)
