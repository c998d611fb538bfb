"""Compiled tables, shared within the process and kept on disk for a fast start.

The files are disposable: any that is stale, damaged or unwritable only costs compiling again.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from fastbpe import _core
from fastbpe._spec import MergeList, PackedTokens, TokenSource
from fastbpe._util import folders, lazy, storage

if TYPE_CHECKING:
    import hashlib
else:
    hashlib = lazy.Module("hashlib")

MIN_STORED_TOKENS = 10_000  # smaller vocabularies compile in a few milliseconds
MAX_FILES = 16  # of each kind
MAX_PLAN_BYTES = 16 << 20
_PLAN = ".split"
T = TypeVar("T")

_in_use: weakref.WeakValueDictionary[bytes, _core.Vocabulary] = weakref.WeakValueDictionary()


def folder() -> str:
    return os.path.join(folders.user_cache(), "tables")


def _path(digest: bytes) -> str:
    return os.path.join(folder(), f"{digest.hex()[:32]}.v{_core.TABLE_FORMAT}")


def _read(path: str, read: Callable[[BinaryIO], T | None]) -> T | None:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                # Anyone who can write the tables can choose the ids.
                if storage.is_trusted(file):
                    return read(file)
    return None


def _write(path: str, data: bytes | memoryview) -> None:
    with contextlib.suppress(OSError):
        storage.write_atomically(path, data, durable=False)
        with os.scandir(folder()) as entries:
            alike = [entry for entry in entries if entry.name.endswith(_PLAN) == path.endswith(_PLAN)]
        for entry in sorted(alike, key=lambda entry: -entry.stat().st_mtime)[MAX_FILES:]:
            os.unlink(entry)


def _compile(tokens: TokenSource) -> _core.Vocabulary:
    packed = tokens.packed()
    vocabulary = _core.compile_vocabulary(packed.text, packed.lengths, packed.ids, tokens.digest, packed.merge_list)
    if len(vocabulary) >= MIN_STORED_TOKENS:
        _write(_path(tokens.digest), memoryview(vocabulary))
    return vocabulary


def _plan_path(key: bytes) -> str:
    return os.path.join(folder(), hashlib.sha256(key).hexdigest()[:32] + _PLAN)


def read_plan(key: bytes) -> bytes | None:
    """A compiled split pattern."""
    data = _read(_plan_path(key), lambda file: file.read(MAX_PLAN_BYTES)) or b""
    return data[32:] if data[:32] == hashlib.sha256(key + data[32:]).digest() else None


def write_plan(key: bytes, plan: bytes) -> None:
    _write(_plan_path(key), hashlib.sha256(key + plan).digest() + plan)


def vocabulary_for(tokens: TokenSource) -> _core.Vocabulary:
    digest = tokens.digest
    vocabulary = _in_use.get(digest) or _read(_path(digest), lambda file: _core.read_vocabulary(file, digest))
    vocabulary = _in_use[digest] = vocabulary or _compile(tokens)
    return vocabulary


def tokens_of(vocabulary: _core.Vocabulary) -> PackedTokens:
    """The reverse of compiling. Merges that can never happen are gone."""
    if not vocabulary.listed:
        return PackedTokens(*vocabulary.packed())
    merge_list = MergeList(vocabulary.merges(), vocabulary.uses(), vocabulary.by_character, vocabulary.whole_pieces)
    return PackedTokens(*vocabulary.packed(), merge_list)
