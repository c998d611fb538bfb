"""Imports and values that are put off until first use, in ways that are safe with `fork`."""

from __future__ import annotations

import importlib
import os
import sys
from _thread import RLock  # `threading` takes milliseconds to import
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_CAN_FORK = hasattr(os, "register_at_fork")

# What each optional package is for, and the extra that installs it.
_OPTIONAL = {
    "blobfile": ("A tiktoken file in cloud storage", None),
    "huggingface_hub": ("Loading from the Hugging Face Hub", "hub"),
    "matplotlib": ("Drawing a chart", "plot"),
    "mistral_common": ("Checking a Tekken model", None),
    "obstore": ("Using an object store", "stores"),
    "pyarrow": ("Parquet and Arrow support", "arrow"),
    "ray": ("Running on Ray", "ray"),
    "sentencepiece": ("Checking a SentencePiece model", None),
    "tiktoken": ("Checking this encoding", None),
    "tokenizers": ("Checking a tokenizer.json", None),
    "torch": ('Returning tensors with return_tensors="pt"', None),
    "transformers": ("Checking a model's folder", None),
}


def fork_safe_lock() -> RLock:
    """Returns a lock that `fork` waits for, so that a child never inherits it from a thread that no longer exists."""
    lock = RLock()
    if _CAN_FORK:
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def reset_in_child(reset: Callable[[], object]) -> None:
    if _CAN_FORK:
        os.register_at_fork(after_in_child=reset)


# A child that was forked in the middle of an import would wait for that import forever.
import_lock = fork_safe_lock()


def load(name: str) -> ModuleType:
    """Imports a module now. If an optional package is missing, the error says how to install it."""
    try:
        with import_lock:
            return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        if package not in _OPTIONAL:
            raise
        purpose, extra = _OPTIONAL[package]
        also = f", or install fastbpe's {extra!r} extra" if extra else ""
        raise ImportError(f"{purpose} needs {package}. Run `pip install {package}`{also}. ({error})") from error


class Module:
    """A module that is imported when one of its attributes is first used. Declare one like this:

    if TYPE_CHECKING:
        import numpy as np
    else:
        np = lazy.Module("numpy")
    """

    def __init__(self, name: str) -> None:
        self.__name = name
        self.__module: ModuleType | None = None

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools such as doctest probe every global
            raise AttributeError(attribute)
        module = self.__module
        if module is None or sys.modules.get(self.__name) is not module:
            module = self.__module = load(self.__name)
        return getattr(module, attribute)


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
