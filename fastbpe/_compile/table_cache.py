"""Compiled tables, shared within the process and kept on disk for a fast start.

The files are disposable: any that is stale, damaged or unwritable only costs compiling again.
"""

from __future__ import annotations

import contextlib
import os
import weakref

from fastbpe import _core
from fastbpe._spec import MergeList, PackedTokens, TokenSource
from fastbpe._util import folders, storage

MIN_STORED_TOKENS = 10_000  # smaller vocabularies compile in a few milliseconds
MAX_FILES = 16

_in_use: weakref.WeakValueDictionary[bytes, _core.Vocabulary] = weakref.WeakValueDictionary()


def folder() -> str:
    return os.path.join(folders.user_cache(), "tables")


def _path(digest: bytes) -> str:
    return os.path.join(folder(), f"{digest.hex()[:32]}.v{_core.TABLE_FORMAT}")


def _read(digest: bytes) -> _core.Vocabulary | None:
    with contextlib.suppress(OSError):
        if os.path.isfile(_path(digest)):
            with open(_path(digest), "rb") as file:
                # Anyone who can write the tables can choose the ids.
                if storage.is_trusted(file):
                    return _core.read_vocabulary(file, digest)
    return None


def _compile(tokens: TokenSource) -> _core.Vocabulary:
    packed = tokens.packed()
    vocabulary = _core.compile_vocabulary(packed.text, packed.lengths, packed.ids, tokens.digest, packed.merge_list)
    if len(vocabulary) >= MIN_STORED_TOKENS:
        with contextlib.suppress(OSError):
            storage.write_atomically(_path(tokens.digest), memoryview(vocabulary), durable=False)
            with os.scandir(folder()) as entries:
                newest_first = sorted(entries, key=lambda entry: -entry.stat().st_mtime)
            for entry in newest_first[MAX_FILES:]:
                os.unlink(entry)
    return vocabulary


def vocabulary_for(tokens: TokenSource) -> _core.Vocabulary:
    vocabulary = _in_use.get(tokens.digest) or _read(tokens.digest) or _compile(tokens)
    _in_use[tokens.digest] = vocabulary
    return vocabulary


def tokens_of(vocabulary: _core.Vocabulary) -> PackedTokens:
    """The reverse of compiling. Merges that can never happen are gone."""
    if not vocabulary.listed:
        return PackedTokens(*vocabulary.packed())
    merge_list = MergeList(vocabulary.merges(), vocabulary.uses(), vocabulary.by_character, vocabulary.whole_pieces)
    return PackedTokens(*vocabulary.packed(), merge_list)
