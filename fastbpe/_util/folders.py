"""Where caches and data are kept. Environment variables are read at each call."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastbpe._util import lazy

if TYPE_CHECKING:
    import hashlib
    import tempfile
else:
    tempfile = lazy.Module("tempfile")
    hashlib = lazy.Module("hashlib")

PACKAGE_DATA = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")
_being_filled: str | None = None


def user_cache() -> str:
    """Returns the folder for downloads and compiled tables. With no home folder, it is one that cannot exist."""
    if sys.platform == "win32":
        usual = os.path.join(os.environ.get("LOCALAPPDATA", ""), "fastbpe", "Cache")
    else:
        usual = os.path.expanduser("~/Library/Caches/fastbpe" if sys.platform == "darwin" else "~/.cache/fastbpe")
    chosen = os.path.join(os.environ.get("XDG_CACHE_HOME", ""), "fastbpe")
    return next(filter(os.path.isabs, (chosen, usual)), os.path.join(os.devnull, "fastbpe"))


def fetched() -> str | None:
    """Returns the folder that `fastbpe fetch` has filled, if the user names one."""
    return _being_filled or os.path.expanduser(os.environ.get("FASTBPE_DIR", "")) or None


def being_filled() -> str | None:
    return _being_filled


@contextlib.contextmanager
def filling(folder: str | None) -> Iterator[None]:
    """Within the block, the folder stands for FASTBPE_DIR, and compiled tables are stored in it."""
    global _being_filled
    _being_filled = folder
    try:
        yield
    finally:
        _being_filled = None


def chosen_tiktoken_cache() -> str | None:
    """Returns the folder that tiktoken's variables name. An empty name turns its cache off."""
    return os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))


def default_tiktoken_cache() -> str:
    try:
        return os.path.join(tempfile.gettempdir(), "data-gym-cache")
    except OSError:  # no folder is writable
        return "/tmp/data-gym-cache"


def name_in_tiktoken_cache(url: str) -> str:
    return hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
