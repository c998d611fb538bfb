"""Encodings by name: OpenAI's, and those that packages register in the `tiktoken_ext` namespace."""

from __future__ import annotations

import importlib
import os
from _thread import RLock  # `threading` takes milliseconds to import
from collections.abc import Callable
from typing import Any

from fastbpe._loading import openai_encodings
from fastbpe.core import Encoding

Constructor = Callable[[], dict[str, Any]]

ENCODINGS: dict[str, Encoding] = {}
ENCODING_CONSTRUCTORS: dict[str, Constructor] | None = None

# One lock for each name, so that a slow download holds up no other encoding.
_locks: dict[str, RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def _constructor_for(name: str) -> Constructor:
    def construct() -> dict[str, Any]:
        encoding = Encoding._from_spec(openai_encodings.spec_for(name))
        return {
            "name": name,
            "pat_str": encoding._pat_str,
            "mergeable_ranks": encoding._mergeable_ranks,
            "special_tokens": encoding._special_tokens,
        }

    return construct


_BUILT_IN = {name: _constructor_for(name) for name in openai_encodings.DEFINITIONS}


def _available_plugin_modules() -> list[str]:
    import pkgutil

    try:
        namespace = importlib.import_module("tiktoken_ext")
    except ImportError:
        return []
    names = (module.name for module in pkgutil.iter_modules(namespace.__path__, "tiktoken_ext."))
    # tiktoken's own plugin holds the encodings that are built in here.
    return [name for name in names if name != "tiktoken_ext.openai_public"]


def _find_constructors() -> dict[str, Constructor]:
    global ENCODING_CONSTRUCTORS
    if ENCODING_CONSTRUCTORS is None:
        found = dict(_BUILT_IN)
        for module in _available_plugin_modules():
            offered = getattr(importlib.import_module(module), "ENCODING_CONSTRUCTORS", None)
            if offered is None:
                raise ValueError(f"The plugin {module} does not define ENCODING_CONSTRUCTORS. Fix or uninstall it.")
            if taken := sorted(found.keys() & offered.keys()):
                raise ValueError(f"Duplicate encoding name {taken[0]} in the plugin {module}. Rename it there.")
            found.update(offered)
        ENCODING_CONSTRUCTORS = found
    return ENCODING_CONSTRUCTORS


def get_encoding(encoding_name: str) -> Encoding:
    """Returns the encoding of that name, loading it once. An unknown name raises ValueError."""
    if not isinstance(encoding_name, str):
        raise ValueError(f"An encoding's name must be str, not {type(encoding_name).__name__}.")
    if encoding_name in ENCODINGS:
        return ENCODINGS[encoding_name]

    # Looking for plugins is slow, and a built-in name cannot be theirs.
    constructor = (ENCODING_CONSTRUCTORS or _BUILT_IN).get(encoding_name) or _find_constructors().get(encoding_name)
    if constructor is None:
        raise ValueError(
            f"Unknown encoding {encoding_name!r}. Use one of: {', '.join(list_encoding_names())}. "
            "For a model's name, use encoding_for_model."
        )
    with _locks.setdefault(encoding_name, RLock()):
        if encoding_name not in ENCODINGS:
            if constructor is _BUILT_IN.get(encoding_name):
                ENCODINGS[encoding_name] = Encoding._from_spec(openai_encodings.spec_for(encoding_name))
            else:
                ENCODINGS[encoding_name] = Encoding(**constructor())
        return ENCODINGS[encoding_name]


Encoding._registered = get_encoding


def list_encoding_names() -> list[str]:
    """Returns the names that `get_encoding` knows."""
    return list(_find_constructors())
