"""Parsing a line of JSON in Python. This is the ground truth for the native scanner, and words its errors."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from fastbpe._documents.conditions import Condition, as_number
from fastbpe._documents.options import Excluded, Unreadable, missing_field, null_record, obstacle_to
from fastbpe._formats.common import limits

_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "true or false", type(None): "null"}
_DECODER = json.JSONDecoder(parse_int=as_number)  # `int` alone refuses a very long number


def _type_of(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "a number")


def is_blank(record: bytes) -> bool:
    """Files that were joined may have a byte-order mark on any line."""
    return not record.removeprefix(b"\xef\xbb\xbf").strip()


def load(record: bytes) -> Any:
    try:
        return limits.load_json(record.rstrip(b"\r\n"), cls=lambda: _DECODER)
    except limits.OverLimit as error:
        raise Unreadable(str(error)) from None
    except json.JSONDecodeError as error:
        if record.count(0, 0, 64) > 4:
            raise Unreadable(
                "the record is binary, or UTF-16 without a byte-order mark. Give `text_encoding`."
            ) from None
        if error.doc[error.pos - 1 : error.pos] == "\r":
            raise Unreadable("the lines end in a bare carriage return. Save the file with LF or CRLF.") from None
        raise Unreadable(
            f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). JSONL has one whole object on "
            'each line; to read a file as plain text, give `input_format="text"`.'
        ) from None


def value_at(record: Any, field: str, option: str = "field") -> Any:
    """In "a.b", the part after the first dot is looked for in the object under "a", unless there is a key "a.b"."""
    if type(record) is not dict:
        raise Unreadable(f"the record is {_type_of(record)}. It must be an object with a field {field!r}.")
    rest = field
    while rest not in record:
        outer, dot, rest = rest.partition(".")
        if not dot or type(record.get(outer)) is not dict:
            found = field.removesuffix(outer + dot + rest)
            raise Unreadable(missing_field(field, [found + name for name in record], option))
        record = record[outer]
    return record[rest]


def require_conditions(record: Any, conditions: Sequence[Condition]) -> None:
    """Raises Excluded if the record does not meet them."""
    obstacle = obstacle_to(conditions, [value_at(record, one.field, "where") for one in conditions])
    if obstacle:
        raise Excluded if isinstance(obstacle, Excluded) else obstacle  # a shared one would gather tracebacks


def parse_json(record: bytes, field: str, skip_empty: bool = False, conditions: Sequence[Condition] = ()) -> str | None:
    """Returns the text in a record's field, or None for a blank line."""
    if record[:1] == b"[":  # it may be a whole corpus, so it is not parsed
        raise Unreadable(f"the record is an array. It must be an object with a field {field!r}.")
    if is_blank(record):
        return None
    value = load(record)
    require_conditions(value, conditions)
    text = value_at(value, field)
    if type(text) is str:
        return text
    if text is None:
        null = null_record(f"the field {field!r} is null, not a string", skip_empty)
        if isinstance(null, Unreadable):
            raise null
        return ""
    hint = f' For a field inside it, give `field="{field}.NAME"`.' if type(text) is dict else ""
    raise Unreadable(f"the field {field!r} is {_type_of(text)}, not a string.{hint}")
