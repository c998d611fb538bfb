"""Encodings by name: OpenAI's, and those that packages register in the `tiktoken_ext` namespace."""

from __future__ import annotations

from _thread import RLock  # `threading` takes milliseconds to import

from fastbpe._formats.tiktoken import names
from fastbpe._formats.tiktoken.names import Constructor
from fastbpe._spec import Spec
from fastbpe._util import lazy
from fastbpe.core import Encoding, from_spec

ENCODINGS: dict[str, Encoding] = names.loaded
ENCODING_CONSTRUCTORS: dict[str, Constructor] | None = None

# One lock for each name, so that a slow download does not delay any other encoding.
_locks: dict[str, RLock] = {}
lazy.reset_in_child(_locks.clear)
_available_plugin_modules = names.plugin_modules  # tiktoken has this name


def _find_constructors() -> dict[str, Constructor]:
    global ENCODING_CONSTRUCTORS
    if ENCODING_CONSTRUCTORS is None:
        ENCODING_CONSTRUCTORS = names.find_constructors()
    return ENCODING_CONSTRUCTORS


def get_encoding(encoding_name: str) -> Encoding:
    """Returns the encoding of that name. Each encoding is loaded once and then reused.

    Raises:
        ValueError: The name is unknown.
        OSError: The vocabulary is not available locally and could not be downloaded.

    Example:
        >>> fastbpe.get_encoding("gpt2")
        <Encoding 'gpt2'>
    """
    if not isinstance(encoding_name, str):
        raise ValueError(f"An encoding's name must be str, not {type(encoding_name).__name__}.")
    if encoding_name in ENCODINGS:
        return ENCODINGS[encoding_name]

    # Looking for plugins is slow, and a built-in name cannot be theirs.
    constructors = ENCODING_CONSTRUCTORS or names.BUILT_IN
    if encoding_name not in constructors:
        constructors = _find_constructors()
    with _locks.setdefault(encoding_name, RLock()) if encoding_name in constructors else RLock():
        if encoding_name not in ENCODINGS:
            found = names.definition(encoding_name, constructors)
            ENCODINGS[encoding_name] = from_spec(found) if isinstance(found, Spec) else Encoding(**found)
        return ENCODINGS[encoding_name]


def list_encoding_names() -> list[str]:
    """Returns the names that `get_encoding` accepts, including those of plugins.

    Example:
        >>> "o200k_base" in fastbpe.list_encoding_names()
        True
    """
    return list(_find_constructors())
