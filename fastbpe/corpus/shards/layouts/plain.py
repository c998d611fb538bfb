"""The layouts that NumPy reads with no help."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from fastbpe.corpus.shards.layouts.base import IDS, INDEX, MASK, Layout, npy_header


class Npy(Layout):
    format = "npy"
    endings: ClassVar[Mapping[str, str]] = {IDS: ".ids.npy", INDEX: ".offsets.npy"}
    dtypes: ClassVar[Mapping[str, int]] = {"uint8": 2**8, **Layout.dtypes}
    holds_masks = True

    def header(self, column: str, tokens: int) -> bytes:
        return npy_header(self.columns[column], tokens)


class Bin(Layout):
    format = "bin"
    endings: ClassVar[Mapping[str, str]] = {IDS: ".bin", INDEX: ".offsets.npy"}
    holds_masks = True

    def header(self, column: str, tokens: int) -> bytes:
        return npy_header(self.columns[column], tokens) if column == MASK else b""
