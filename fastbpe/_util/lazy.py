"""Putting work off until it is needed, in ways that are safe to fork in."""

from __future__ import annotations

import importlib
import os
from _thread import RLock
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Held around each late import. A child forked in the middle of one would wait for it for ever.
importing = RLock()
os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)


class Module:
    """Stands for a module until it is used. Each one left out of the start saves about 1% of it."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        with importing:
            return vars(self).setdefault(attribute, getattr(importlib.import_module(self.__name), attribute))


class cached(Generic[T]):
    """`functools.cached_property`, without the lock that it holds before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
