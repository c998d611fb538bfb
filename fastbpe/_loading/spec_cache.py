"""The Spec that a model's files gave, kept beside its compiled tables so that a later load parses nothing.

An entry's key has the SHA-256 of every file that the Spec can depend on, so a changed file is always noticed.
"""

from __future__ import annotations

import contextlib
import hashlib
import os

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._formats.common import limits
from fastbpe._formats.folder import settings
from fastbpe._spec import Spec
from fastbpe._spec.models import NO_TOKENS, Bpe, PackedTokens
from fastbpe._spec.stored import version_2
from fastbpe._util import storage


class _CompiledTokens:
    def __init__(self, digest: bytes, vocabulary: _core.Vocabulary) -> None:
        self.digest = digest
        self._vocabulary = vocabulary

    def packed(self) -> PackedTokens:
        return table_cache.tokens_of(self._vocabulary)


def _digest_of(path: str) -> bytes | None:
    if not storage.is_file(path):
        return None
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        limits.check_size(file)
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.digest()


def _is_worth_hashing(path: str) -> bool:
    """Rules out a pipe, which can be read only once, and a GGUF file, most of which is never read."""
    if not storage.is_file(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) != b"GGUF"


def key_for(path: str, whole_folder: bool) -> bytes | None:
    """Returns None if the file is not one to cache. Whatever is wrong with it, reading it will say."""
    folder, name = os.path.split(path)
    beside = [*settings.FILE_NAMES, *settings.CHAT_FILE_NAMES]
    if whole_folder and name != "tekken.json":
        beside.append("tekken.json")
    with contextlib.suppress(OSError, ValueError):
        if _is_worth_hashing(path):
            names = [name, *beside, *settings.more_template_files(folder)]
            digests = {one: _digest_of(os.path.join(folder, one)) for one in names}
            return ascii((whole_folder, digests)).encode()
    return None


def read(key: bytes) -> Spec | None:
    data = table_cache.read_entry(table_cache.SPEC, key)
    if data is None:
        return None
    digest = bytes(data[:32])
    spec = version_2.deserialize(data[32:])
    if not isinstance(spec.model, Bpe):
        vars(spec.model.tokens)["digest"] = digest  # it need not be worked out again
        return spec
    vocabulary = table_cache.find_vocabulary(digest)
    return spec._replace(model=Bpe(_CompiledTokens(digest, vocabulary))) if vocabulary else None


def write(key: bytes, spec: Spec) -> None:
    """BPE's tokens are left out, since the compiled tables have them."""
    stored = spec._replace(model=Bpe(NO_TOKENS)) if isinstance(spec.model, Bpe) else spec
    table_cache.write_entry(table_cache.SPEC, key, spec.model.tokens.digest + version_2.serialize(stored))
