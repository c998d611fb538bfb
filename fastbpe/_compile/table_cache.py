"""Compiled tables, shared within the process and kept on disk for a fast start.

Every key has the digest of the build in it. The files are disposable: any that is stale, damaged or unwritable only
costs compiling again.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from fastbpe import _core
from fastbpe._spec.models import MergeList, PackedTokens, TokenSource
from fastbpe._util import build, folders, lazy, storage

if TYPE_CHECKING:
    import hashlib
else:
    hashlib = lazy.Module("hashlib")

MIN_STORED_TOKENS = 10_000  # smaller vocabularies compile in a few milliseconds
MAX_FILES = 16  # of each kind
MAX_ENTRY_BYTES = 32 << 20
# The files beside the tables.
SPLIT_PLAN, SPEC, TRIE, NORMALIZER = _ENTRY_KINDS = ".split", ".spec", ".trie", ".normalizer"
T = TypeVar("T")

_in_use: weakref.WeakValueDictionary[bytes, _core.Vocabulary] = weakref.WeakValueDictionary()


def folder() -> str:
    return os.path.join(folders.user_cache(), "tables")


def _for_this_build(key: bytes) -> bytes:
    return hashlib.sha256(build.digest() + key).digest()


def _name(key: bytes, kind: str = ".tables") -> str:
    return _for_this_build(key).hex()[:32] + kind


def _read_file(path: str, read: Callable[[BinaryIO], T | None], chosen_folder: str | None = None) -> T | None:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                # Anyone who can write the tables can choose the ids.
                if storage.is_trusted(file, chosen_folder):
                    return read(file)
    return None


def _read(name: str, read: Callable[[BinaryIO], T | None]) -> T | None:
    chosen = folders.fetched()
    found = _read_file(os.path.join(chosen, "tables", name), read, chosen) if chosen else None
    if found is None and not folders.being_filled():
        return _read_file(os.path.join(folder(), name), read)
    return found


def _kind_of(path: str) -> str | None:
    return next((kind for kind in _ENTRY_KINDS if path.endswith(kind)), None)


def _write(name: str, data: bytes | memoryview) -> None:
    if chosen := folders.being_filled():  # a failure counts there, and no file makes room for another
        storage.write_atomically(os.path.join(chosen, "tables", name), data)
        return
    with contextlib.suppress(OSError):
        storage.write_atomically(os.path.join(folder(), name), data, durable=False)
        with os.scandir(folder()) as entries:
            alike = [entry for entry in entries if _kind_of(entry.name) == _kind_of(name)]
        for entry in sorted(alike, key=lambda entry: -entry.stat().st_mtime)[MAX_FILES:]:
            os.unlink(entry)


def _compile(tokens: TokenSource, store: bool) -> _core.Vocabulary:
    packed = tokens.packed()
    digest = _for_this_build(tokens.digest)
    vocabulary = _core.compile_vocabulary(packed.text, packed.lengths, packed.ids, digest, packed.merge_list)
    if store or len(vocabulary) >= MIN_STORED_TOKENS:
        _write(_name(tokens.digest), memoryview(vocabulary))
    return vocabulary


def read_entry(kind: str, key: bytes) -> memoryview | None:
    """A file has the key's digest, a checksum, and the data."""

    def read(file: BinaryIO) -> memoryview | None:
        head = file.read(40)
        data = file.read(min(os.fstat(file.fileno()).st_size, MAX_ENTRY_BYTES))
        return memoryview(data) if head == _for_this_build(key) + _core.checksum_of(data) else None

    return _read(_name(key, kind), read)


def write_entry(kind: str, key: bytes, data: bytes) -> None:
    if len(data) <= MAX_ENTRY_BYTES:
        _write(_name(key, kind), _for_this_build(key) + _core.checksum_of(data) + data)


def remembered(kind: str, key: bytes, compute: Callable[[], T], store: bool) -> T:
    """With `store`, it computes the value only if the cache lacks it. The value is one that `marshal` can hold."""
    if store and (data := read_entry(kind, key)):
        found: T = marshal.loads(data)
        return found
    value = compute()
    if store:
        write_entry(kind, key, marshal.dumps(cast("Any", value)))
    return value


def find_vocabulary(digest: bytes) -> _core.Vocabulary | None:
    vocabulary = None if folders.being_filled() else _in_use.get(digest)
    if vocabulary is None:
        vocabulary = _read(_name(digest), lambda file: _core.read_vocabulary(file, _for_this_build(digest)))
    if vocabulary:
        _in_use[digest] = vocabulary
    return vocabulary


def vocabulary_for(tokens: TokenSource, store: bool = False) -> _core.Vocabulary:
    """With `store`, even a small one is kept on disk."""
    vocabulary = _in_use[tokens.digest] = find_vocabulary(tokens.digest) or _compile(tokens, store)
    return vocabulary


def tokens_of(vocabulary: _core.Vocabulary) -> PackedTokens:
    """Reverses compiling. Merges that can never happen are gone."""
    if not vocabulary.listed:
        return PackedTokens(*vocabulary.packed())
    merge_list = MergeList(vocabulary.merges(), vocabulary.uses(), vocabulary.by_character, vocabulary.whole_pieces)
    return PackedTokens(*vocabulary.packed(), merge_list)
