"""Many documents' ids in one flat array."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, overload

from fastbpe._util import lazy

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
    import pyarrow as pa

    from fastbpe._rows import pad, template
else:
    pad = lazy.Module("fastbpe._rows.pad")
    template = lazy.Module("fastbpe._rows.template")
    np = lazy.Module("numpy")
    pa = lazy.Module("pyarrow")


class TokenBatch:
    """The ids of many documents. Document i has the ids `ids[offsets[i]:offsets[i + 1]]`.

    If spans were asked for, `spans[j]` is the start and the end of `ids[j]` in the characters of its document.
    In a batch of conversations, `mask[j]` tells whether `ids[j]` is trained on.
    """

    spans: npt.NDArray[np.int64] | None = None
    mask: npt.NDArray[np.bool_] | None = None

    def __init__(
        self,
        ids: npt.NDArray[Any],
        offsets: npt.NDArray[np.int64],
        spans: npt.NDArray[np.int64] | None = None,
        mask: npt.NDArray[np.bool_] | None = None,
    ) -> None:
        self.ids = ids
        self.offsets = offsets
        self.spans = spans
        self.mask = mask

    def __repr__(self) -> str:
        return f"<TokenBatch of {len(self):,} documents, {len(self.ids):,} {self.ids.dtype} ids>"

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> npt.NDArray[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> TokenBatch: ...

    def __getitem__(self, index: int | slice) -> npt.NDArray[Any] | TokenBatch:
        """Returns one document's ids, or a batch of several documents. Neither copies the ids."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise ValueError("A TokenBatch can only be sliced with a step of 1.")
            offsets = self.offsets[start : max(start, stop) + 1]
            kept = slice(offsets[0], offsets[-1])
            spans = None if self.spans is None else self.spans[kept]
            mask = None if self.mask is None else self.mask[kept]
            return TokenBatch(self.ids[kept], offsets - offsets[0], spans, mask)
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no document {index} in a batch of {len(self)}.")
        index = operator.index(index) % len(self)
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        return (self.ids[start:end] for start, end in pairwise(self.offsets.tolist()))

    def tolist(self) -> list[list[int]]:
        """Returns a list of ids for each document.

        Example:
            >>> enc.encode_batch_to_numpy(["hello", "hello world"]).tolist()
            [[31373], [31373, 995]]
        """
        return [ids.tolist() for ids in self]

    def padded(
        self, pad_id: int, length: int | None = None, side: Literal["left", "right"] = "right"
    ) -> tuple[npt.NDArray[np.int64], npt.NDArray[np.int64]]:
        """Returns a row of ids for each document, and a mask that is 0 at the padding. Both are int64.

        Args:
            length: The length of a row. The default is that of the longest document.
            side: Where the padding goes.

        Raises:
            ValueError: A document is longer than `length`.

        Example:
            >>> ids, mask = enc.encode_batch_to_numpy(["hello", "hello world"]).padded(0)
            >>> ids.tolist(), mask.tolist()
            ([[31373, 0], [31373, 995]], [[1, 0], [1, 1]])
        """
        if side not in ("left", "right"):
            raise ValueError(f'side must be "left" or "right", not {side!r}.')
        rows = template.bare_rows(self.ids, self.offsets)
        length = rows.longest if length is None else operator.index(length)
        if length < rows.longest:
            where = "No row fits:"
            if len(self):
                where = f"Document {np.diff(self.offsets).argmax()} has {rows.longest} ids, and"
            raise ValueError(f"{where} length is {length}. Raise it, or shorten the texts first with enc.truncate.")
        arrays = pad.padded_arrays(rows, length, pad_id, side)
        return arrays["input_ids"], arrays["attention_mask"]

    def to_arrow(self, *, large: bool = True) -> Any:
        """Returns a pyarrow array of lists that shares this batch's ids.

        Args:
            large: Whether it is a LargeListArray. If not, it is a ListArray, with the 32-bit offsets that Spark needs.

        Raises:
            ValueError: The batch has too many ids for 32-bit offsets.

        Example:
            >>> enc.encode_batch_to_numpy(["hello world"]).to_arrow().to_pylist()
            [[31373, 995]]
        """
        if large:
            return pa.LargeListArray.from_arrays(pa.array(self.offsets), pa.array(self.ids))
        if len(self.ids) >= 2**31:
            raise ValueError(f"32-bit offsets cannot index {len(self.ids):,} ids. Convert slices of the batch.")
        return pa.ListArray.from_arrays(pa.array(self.offsets.astype(np.int32)), pa.array(self.ids))
