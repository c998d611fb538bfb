"""Where caches and data are kept. Environment variables are read at each call."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from fastbpe._util import lazy

if TYPE_CHECKING:
    import hashlib
    import tempfile

    import platformdirs
else:
    platformdirs = lazy.Module("platformdirs")
    tempfile = lazy.Module("tempfile")
    hashlib = lazy.Module("hashlib")

PACKAGE_DATA = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")


def user_cache() -> str:

    # A cache that an earlier release made stays in use. Finding it also saves importing platformdirs.
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    folder = os.path.join(base, "fastbpe")
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        folder = platformdirs.user_cache_dir("fastbpe", appauthor=False)
    # With no home folder, the path is relative. One that cannot exist turns caching off.
    return folder if os.path.isabs(folder) else os.path.join(os.devnull, "fastbpe")


def chosen_tiktoken_cache() -> str | None:
    """The folder that tiktoken's variables name. An empty name turns its cache off."""
    return os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))


def default_tiktoken_cache() -> str:

    try:
        return os.path.join(tempfile.gettempdir(), "data-gym-cache")
    except OSError:  # no folder is writable
        return "/tmp/data-gym-cache"


def name_in_tiktoken_cache(url: str) -> str:
    return hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
