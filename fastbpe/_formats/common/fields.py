"""Reading JSON that may be damaged. Errors name the fault, and the caller adds the file."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NoReturn

from fastbpe._formats.common import json_floats, limits
from fastbpe._util.text_files import as_utf8

REQUIRED: Any = object()
_KINDS = {dict: "an object", list: "a list", str: "a string", int: "a whole number", bool: "true or false"}


def damaged(fault: str) -> NoReturn:
    raise ValueError(f"{fault}. The file is damaged or truncated; download it again.")


def unsupported(what: str) -> NoReturn:
    raise ValueError(f"{what} is not supported, and fastbpe never approximates. Use the model's own tokenizer.")


def check_keys(holder: dict[str, Any], known: Collection[str], where: str) -> None:
    """A key from a later version of a format could change the ids. A null counts as missing."""
    for key, value in holder.items():
        if key not in known and value is not None:
            unsupported(f"the unknown key {key!r:.60} in {where}")


def check_not_a_pointer(data: bytes) -> None:
    if data[:4096].lstrip().startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def parse_json(data: bytes) -> dict[str, Any]:
    check_not_a_pointer(data)
    try:
        content = limits.load_json(as_utf8(data, "the file"), parse_float=json_floats.parse)
    except limits.OverLimit:
        raise
    except ValueError as error:
        damaged(f"it is not valid JSON ({error})")
    if not isinstance(content, dict):
        damaged("its JSON is not an object")
    return content


def field(holder: Any, name: str, kind: type, default: Any = REQUIRED) -> Any:
    """A null counts as missing."""
    if not isinstance(holder, dict):
        damaged(f'expected an object with "{name}", but found {holder!r:.60}')
    value = holder.get(name)
    if value is None and default is REQUIRED:
        damaged(f'"{name}" is missing')
    if value is not None and type(value) is not kind:
        damaged(f'"{name}" is {value!r:.60}, and must be {_KINDS[kind]}')
    return default if value is None else value
