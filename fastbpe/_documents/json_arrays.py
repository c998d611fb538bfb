"""A JSON file that is one array of records, read as if it had a record on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fastbpe import _core
from fastbpe._documents import names
from fastbpe._documents.options import Unreadable
from fastbpe._documents.peeking import peek

_START_BYTES = 4096
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")
_INDENTED_OBJECT = re.compile(rb"\s*\{([^\n]*[\[{])?[ \t\r]*\n")


def may_be_an_array(head: bytes) -> bool:
    return head.lstrip()[:1] in (b"[", b"")


def _as_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    scanner = _core.JsonArrayScanner()
    for chunk in chunks:
        yield scanner.lines(chunk)
        if scanner.fault:
            raise Unreadable(f"not valid JSON from here on ({scanner.fault}). Give one array, or JSONL.")
    if not scanner.is_closed:
        raise Unreadable("the array is truncated here, or a bracket is missing. Download or copy the file again.")


def json_lines(chunks: Iterator[bytes], path: str) -> tuple[Iterator[bytes], str]:
    """Returns chunks with a record on each line, and what a message should call those lines."""
    start, chunks = peek(chunks, lambda start: len(start) >= _START_BYTES)
    head = start[:_START_BYTES].lstrip()
    is_named_as_lines = names.kind_by_name(path) == "jsonl" and names.extension(path) != ".json"
    if _ARRAY_OF_OBJECTS.match(head) or (head.startswith(b"[") and not is_named_as_lines):
        return _as_lines(chunks), "item"
    if _INDENTED_OBJECT.match(head) and not is_named_as_lines:
        raise Unreadable(
            "this object goes on over several lines. Give an array of objects, or one whole object on each line."
        )
    return chunks, "line"
