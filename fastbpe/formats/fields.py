"""Reading JSON that may be damaged. Errors name the fault, and the caller adds the file."""

from __future__ import annotations

from typing import Any, NoReturn

from fastbpe import limits
from fastbpe.text_files import as_utf8

REQUIRED: Any = object()
_KINDS = {dict: "an object", list: "a list", str: "a string", int: "a whole number", bool: "true or false"}


def damaged(fault: str) -> NoReturn:
    raise ValueError(f"{fault}. The file is damaged or cut short; get it again.")


def unsupported(what: str) -> NoReturn:
    raise ValueError(f"{what} is not supported, and fastbpe never approximates. Use the model's own tokenizer.")


def parse_json(data: bytes) -> dict[str, Any]:
    try:
        content = limits.load_json(as_utf8(data, "the file"))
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
        damaged(f'{holder!r:.60} stands where an object with "{name}" should')
    value = holder.get(name)
    if value is None and default is REQUIRED:
        damaged(f'"{name}" is missing')
    if value is not None and type(value) is not kind:
        damaged(f'"{name}" is {value!r:.60}, and must be {_KINDS[kind]}')
    return default if value is None else value
