"""The bytes of each token format. A shard is the ids, an index of its documents, and for datatrove a description."""

from __future__ import annotations

import re
import struct
from typing import Any, NamedTuple

import numpy as np

from fastbpe._util.arguments import check_choice, positive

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
    "datatrove": ((".ds", ".ds.index", ".ds.metadata"), {"uint16": 2**16, "uint32": 2**32}),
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
    tokenizer: str = ""  # its name

    @classmethod
    def narrowest(cls, format: str, n_vocab: int, tokenizer: str) -> Layout:
        for name, most in FORMATS[format][1].items():
            if n_vocab <= most:
                return cls(format, name, tokenizer)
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
        return b"" if self.format == "datatrove" else npy_header(np.dtype("<i8"), documents + 1)

    def metadata(self, tokens: int) -> bytes:
        """datatrove's three lines. The last is for people, and has T for tokens."""
        name, thousands = re.sub(r"[|\s]", "_", self.tokenizer), min((len(str(tokens)) - 1) // 3, 4)
        amount = f"{tokens / 1000**thousands:.3g} {('', 'k', 'M', 'G', 'T')[thousands]}T"
        return f"{name}|{self.dtype.itemsize}\n{tokens}\n{amount}".encode(errors="replace")

    def boundaries(self, documents: int) -> tuple[int, int]:
        """Where the index has the int64 positions between documents, and how many of its units make a token."""
        if self.format == "megatron":
            return _MEGATRON_HEADER.size + 4 * documents + 8, self.dtype.itemsize
        return 0 if self.format == "datatrove" else NPY_HEADER_BYTES + 8, 1

    def file_sizes(self, documents: int, tokens: int) -> list[int]:
        ids = len(self.ids_header(0)) + tokens * self.dtype.itemsize
        if self.format == "datatrove":
            return [ids, 8 * documents, len(self.metadata(tokens))]
        return [ids, len(self.index_header(0)) + 8 + documents * (20 if self.format == "megatron" else 8)]


def check_shard_size(format: str, shard_size: int) -> int:
    check_choice("format", format, FORMATS)
    most = LLMC_MAX_TOKENS if format == "llmc" else 2**56
    if (shard_size := positive("shard_size", shard_size)) > most:
        raise ValueError(f"A shard of {format} holds at most {most:,} tokens. Give a smaller shard size.")
    return shard_size
