"""Typed values. They are named tuples because importing `dataclasses` would double the time to import fastbpe."""

from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


def _equals(self: tuple[Any, ...], other: Any) -> bool:
    return type(self) is type(other) and self[:] == other[:]


def _differs(self: tuple[Any, ...], other: Any) -> bool:
    return not _equals(self, other)


def value(kind: Kind) -> Kind:
    """Makes a NamedTuple equal only to one of its own type."""
    kind.__eq__ = _equals  # type: ignore[assignment]
    kind.__ne__ = _differs  # type: ignore[assignment]
    return kind
