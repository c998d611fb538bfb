"""Turning a caller's objects into JSON's types, which are all that a template may see."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from fastbpe import _core

_SCALARS = (str, int, float, bool, type(None))


def _too_deep() -> ValueError:
    return ValueError(
        f"The conversation is nested over {_core.RENDER_DEPTH_LIMIT} levels deep, which is the limit, or it contains "
        "itself."
    )


def _contents(value: Any) -> Any:
    """Returns a built-in value with the same content, one level deep. As in transformers, media become a label."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, (list, tuple)):
        return list(value) if isinstance(value, list) else tuple(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(getattr(value, "model_dump", None)):  # pydantic, as in OpenAI's client
        return value.model_dump()
    # NumPy's scalars, and the arrays of objects that pandas makes of a column of lists
    if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
        is_array = type(value).__name__ == "ndarray"
        if not is_array or (value.dtype == object and value.ndim == 1):
            return value.tolist()
    return f"<{type(value).__name__}>"


def _converted(value: Any, depth: int, meter: _core.Meter) -> Any:
    meter.spend(20)
    if type(value) in _SCALARS:
        return value
    if depth > _core.RENDER_DEPTH_LIMIT:
        raise _too_deep()
    if type(value) is dict:
        return {_converted(key, depth + 1, meter): _converted(item, depth + 1, meter) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_converted(item, depth + 1, meter) for item in value])
    return _converted(_contents(value), depth + 1, meter)


def plain(value: Any) -> Any:
    """Returns the value itself if it is plain already. A template cannot change it."""
    meter = _core.Meter()
    try:
        return _converted(value, 0, meter) if meter.measure(value)[1] & _core.OTHER_OBJECT else value
    except _core.RenderLimitError:
        raise _too_deep() from None
