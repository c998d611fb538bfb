"""A model's file as the readers get it."""

from __future__ import annotations

import io
import os
from typing import Any, BinaryIO

from fastbpe._formats.common import json_merges, limits
from fastbpe._util import lazy
from fastbpe._util.text_files import as_utf8, byte_order_mark

_HEAD_BYTES = 4096


class ModelFile:
    """An open, seekable file. Its content is read and parsed only if a format asks for it, and only once."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path = path
        self.folder, self.name = os.path.split(path)
        self.file = file if file.seekable() else io.BytesIO(limits.read_all(file))

    @lazy.cached
    def head(self) -> bytes:
        """The first few thousand bytes, as UTF-8 if the file has a byte-order mark."""
        self.file.seek(0)
        head = self.file.read(_HEAD_BYTES)
        return self.data[:_HEAD_BYTES] if byte_order_mark(head)[0] else head

    @lazy.cached
    def data(self) -> bytes:
        self.file.seek(0)
        return as_utf8(limits.read_all(self.file), self.name)

    @lazy.cached
    def json(self) -> dict[str, Any]:
        """Empty if the file does not start as a JSON object does."""
        return json_merges.parse_model_json(self.data) if self.head.lstrip().startswith(b"{") else {}
