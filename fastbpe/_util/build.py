"""A digest of this installation's code. Every cache is keyed on it, so that none outlives the code that wrote it."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastbpe._util import lazy

if TYPE_CHECKING:
    import hashlib
else:
    hashlib = lazy.Module("hashlib")

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_CODE_ENDINGS = (".py", ".pyc", ".so", ".pyd", ".txt")  # the last are Unicode's tables
# These hold no code that runs, or only code that comes after a tokenizer is loaded.
_SKIPPED = ("__pycache__", "engine", "include", "chat", "cli", "corpus", "integrations", "training", "viewing")
_IMPORTED_AT = time.time()


def _code_files(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(_CODE_ENDINGS):
                yield entry.path
            elif entry.name not in _SKIPPED and entry.is_dir():
                yield from _code_files(entry.path)


@functools.cache
def digest() -> bytes:
    """Returns a SHA-256 of the path, size and time of each file of code, and of Python's version.

    Reading the files would slow every start. Python checks its own bytecode by the size and the whole seconds too, and
    a container image keeps no finer time.
    """
    paths = [sys.executable] if getattr(sys, "frozen", False) else sorted(_code_files(_PACKAGE))
    statuses = list(map(os.stat, paths))
    facts = [sys.version, *paths, *(f"{status.st_size} {int(status.st_mtime)}" for status in statuses)]
    if any(status.st_mtime > _IMPORTED_AT for status in statuses):
        facts.append(str(_IMPORTED_AT))  # the package was upgraded under this process, which still runs the old code
    return hashlib.sha256(os.fsencode("\0".join(facts))).digest()
