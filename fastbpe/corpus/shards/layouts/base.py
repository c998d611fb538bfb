"""What every layout has. A shard is a few files, each with a role.

A column is a file with one value for each token, after a header. The index says where the documents start.
"""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt

IDS = "ids"
INDEX = "index"
MASK = "mask"  # a bool for each token, which is true if the token is trained on
MASK_ENDING = ".mask.npy"
NPY_HEADER_BYTES = 128
OFFSETS_AT_ONCE = 1 << 18
Content = Iterable[bytes | memoryview]


def npy_header(dtype: np.dtype[Any], count: int) -> bytes:
    """Returns the header that np.save writes. Its size does not depend on `count`, so it can be written last."""
    fields = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': ({count},), }}"
    header = b"\x93NUMPY\1\0" + struct.pack("<H", NPY_HEADER_BYTES - 10) + fields.encode()
    return header.ljust(NPY_HEADER_BYTES - 1) + b"\n"


class Written(NamedTuple):
    """A shard whose columns are complete."""

    documents: int
    tokens: int
    # Each call reads the offsets again, in runs. A run starts with the last offset of the one before.
    offsets: Callable[[], Iterator[npt.NDArray[np.int64]]]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Unless a subclass says otherwise, the ids have no header, and the index is a .npy file of int64 offsets."""

    format: ClassVar[str]
    endings: ClassVar[Mapping[str, str]]  # of the file names, by role; with IDS and INDEX
    dtypes: ClassVar[Mapping[str, int]] = {"uint16": 2**16, "uint32": 2**32}  # each with its largest vocabulary
    most_tokens: ClassVar[int] = 2**56  # in one shard
    separator_goes_first: ClassVar[bool] = False  # its trainer wants a marker before each document, and none after
    wants_model_eos: ClassVar[bool] = False  # its trainer finds the ends of documents by the model's EOS
    stores_tokenizer_name: ClassVar[bool] = False
    holds_masks: ClassVar[bool] = False  # it has no trainer of its own, which would overlook them

    dtype_name: str
    tokenizer: str = ""  # its name
    has_masks: bool = False

    @property
    def files(self) -> dict[str, str]:
        """The ending of each of a shard's files, by role, in the manifest's order."""
        return {**self.endings, MASK: MASK_ENDING} if self.has_masks else dict(self.endings)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype_name).newbyteorder("<")

    @property
    def columns(self) -> dict[str, np.dtype[Any]]:
        """The type of each column, by role. The `Rows` that a shard is given must have the same columns."""
        return {IDS: self.dtype, MASK: np.dtype(bool)} if self.has_masks else {IDS: self.dtype}

    def header(self, column: str, tokens: int) -> bytes:
        """Returns what comes before a column's values. Its size must not depend on `tokens`."""
        return b""

    def other_files(self, shard: Written) -> dict[str, Content]:
        """Returns the content of each file that is neither a column nor the usual index, by role."""
        return {}

    def other_sizes(self, documents: int, tokens: int) -> dict[str, int]:
        """Returns the size of each file that is not a column, by role."""
        return {INDEX: NPY_HEADER_BYTES + 8 * (documents + 1)}

    def boundaries(self, documents: int) -> tuple[int, int]:
        """Returns where the index has the int64 positions between documents, and by how much a token advances them."""
        return NPY_HEADER_BYTES + 8, 1

    def position(self, column: str, token: int) -> int:
        """Returns where a column's file has the value of a token."""
        return len(self.header(column, 0)) + token * self.columns[column].itemsize

    def file_sizes(self, documents: int, tokens: int) -> dict[str, int]:
        sizes = {column: self.position(column, tokens) for column in self.columns}
        return sizes | self.other_sizes(documents, tokens)
