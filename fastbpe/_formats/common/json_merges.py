"""Leaving the merges of a tokenizer.json as text, since making an object of each is a third of a first load."""

from __future__ import annotations

import contextlib
from typing import Any

from fastbpe import _core
from fastbpe._formats.common import fields, limits

MIN_BYTES = 1 << 16  # fewer take no time to parse


class JsonMerges:
    """A valid JSON list."""

    def __init__(self, text: memoryview) -> None:
        self.text = text

    def parsed(self) -> list[Any]:
        merges: list[Any] = fields.parse_json(b'{"merges": %s}' % self.text)["merges"]
        return merges


def parse_model_json(data: bytes) -> dict[str, Any]:
    """Like `parse_json`, but a long list at `model.merges` becomes a JsonMerges."""
    start, end = _core.find_json_merges(data) or (0, 0)
    if end - start >= MIN_BYTES:
        limits.check_json(data)
        # An error must give its position in the whole file.
        with contextlib.suppress(ValueError):
            content = fields.parse_json(b"[]".join((data[:start], data[end:])))
            if "model.merges" not in content:
                content["model"]["merges"] = JsonMerges(memoryview(data)[start:end])
                return content
    return fields.parse_json(data)
