"""The bytes of each token format. A shard is two files: the ids, and an index of its documents."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

NPY_HEADER_BYTES = 128
LLMC_MAX_TOKENS = 2**31 - 1
MEGATRON_MOST_DOCUMENT_TOKENS = 2**31 - 1
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")
# Each format's file endings, and its types of id, each with the largest vocabulary that it is used for.
FORMATS = {
    "npy": ((".ids.npy", ".offsets.npy"), {"uint8": 2**8, "uint16": 2**16, "uint32": 2**32}),
    "bin": ((".bin", ".offsets.npy"), {"uint16": 2**16, "uint32": 2**32}),
    "megatron": ((".bin", ".idx"), {"uint16": 65_499, "int32": 2**31}),
    "llmc": ((".bin", ".offsets.npy"), {"uint16": 2**16, "uint32": 2**32}),
}


def npy_header(dtype: np.dtype[Any], count: int) -> bytes:
    """As np.save writes it. Its size does not depend on `count`, so it can be written last."""
    fields = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': ({count},), }}"
    return (b"\x93NUMPY\1\0" + struct.pack("<H", NPY_HEADER_BYTES - 10) + fields.encode()).ljust(
        NPY_HEADER_BYTES - 1
    ) + b"\n"


class Layout(NamedTuple):
    format: str
    dtype_name: str

    @classmethod
    def narrowest(cls, format: str, n_vocab: int) -> Layout:
        for name, most in FORMATS[format][1].items():
            if n_vocab <= most:
                return cls(format, name)
        raise ValueError(f"The {format} format cannot hold this encoding's ids, which go up to {n_vocab - 1}. Use npy.")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype_name).newbyteorder("<")

    def file_names(self, stem: str) -> list[str]:
        return [stem + ending for ending in FORMATS[self.format][0]]

    def ids_header(self, tokens: int) -> bytes:
        if self.format == "llmc":
            magic, version = (20240520, 1) if self.dtype_name == "uint16" else (20240801, 7)
            return struct.pack("<3i", magic, version, tokens).ljust(256 * 4, b"\0")
        return npy_header(self.dtype, tokens) if self.format == "npy" else b""

    def index_header(self, documents: int) -> bytes:
        if self.format == "megatron":
            code = 8 if self.dtype_name == "uint16" else 4
            return _MEGATRON_HEADER.pack(b"MMIDIDX", 1, code, documents, documents + 1)
        return npy_header(np.dtype("<i8"), documents + 1)

    def starts(self, documents: int) -> tuple[int, int]:
        """Where the index lists the documents' starts as int64, and how many of its units make a token."""
        if self.format == "megatron":
            return _MEGATRON_HEADER.size + 4 * documents, self.dtype.itemsize
        return NPY_HEADER_BYTES, 1

    def file_sizes(self, documents: int, tokens: int) -> list[int]:
        index = len(self.index_header(0)) + 8 + documents * (20 if self.format == "megatron" else 8)
        return [len(self.ids_header(0)) + tokens * self.dtype.itemsize, index]
