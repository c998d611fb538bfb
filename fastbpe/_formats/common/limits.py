"""Limits on the files that are read, checked before the work that they would make. The engine has its own."""

from __future__ import annotations

import itertools
import json
import os
from typing import Any, BinaryIO

from fastbpe import _core

MAX_FILE_BYTES = 1 << 29
MAX_JSON_DEPTH = 128
MAX_JSON_VALUES = 10_000_000


class OverLimit(ValueError):
    pass


def _too_large() -> OverLimit:
    return OverLimit("it has over 512 MiB, which is the limit. Is it the model's weights?")


def check_size(file: BinaryIO) -> int:
    position = file.tell()
    size = file.seek(0, os.SEEK_END)
    if size > MAX_FILE_BYTES:
        raise _too_large()
    file.seek(position)
    return size


def read_all(file: BinaryIO) -> bytes:
    # A pipe or a device has no size to ask for, and one large read would reserve the whole limit.
    block = max(check_size(file) if file.seekable() else 0, 1 << 20)
    parts = list(itertools.islice(iter(lambda: file.read(block), b""), MAX_FILE_BYTES // block + 1))
    if sum(map(len, parts)) > MAX_FILE_BYTES:
        raise _too_large()
    return b"".join(parts)


def read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return read_all(file)


def check_count(count: int, things: str) -> None:
    if count > _core.TOKENS_LIMIT:
        raise OverLimit(f"it has over {_core.TOKENS_LIMIT:,} {things}, which is the limit.")


def check_lines(data: bytes) -> None:
    check_count(max(data.count(b"\n"), data.count(b"\r")) - 1, "lines")


def check_json(data: bytes, most_values: float = MAX_JSON_VALUES) -> None:
    """Python's parser recurses, and can overflow the stack where the recursion limit was raised or a stack is small."""
    commas, depth = _core.json_outline(data)
    if commas > most_values:
        raise OverLimit(f"its JSON has over {most_values:,} values, which is the limit.")
    if depth > MAX_JSON_DEPTH:
        raise OverLimit(f"its JSON is nested too deeply: the limit is {MAX_JSON_DEPTH} levels.")


def load_json(data: bytes, *, most_values: float = MAX_JSON_VALUES, **options: Any) -> Any:
    check_json(data, most_values)
    return json.loads(data.decode("utf-8-sig"), **options)
