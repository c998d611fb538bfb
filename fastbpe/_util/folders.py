"""Where files are kept, and how they are written. Variables are read at each call."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys

PACKAGE_DATA = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")


def user_cache() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    # With no home folder, `base` is still relative; a path that cannot exist turns caching off.
    return os.path.join(base if os.path.isabs(base) else os.devnull, "fastbpe")


def chosen_tiktoken_cache() -> str | None:
    """The folder that tiktoken's variables name. An empty name turns its cache off."""
    return os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))


def default_tiktoken_cache() -> str:
    import tempfile

    try:
        return os.path.join(tempfile.gettempdir(), "data-gym-cache")
    except OSError:  # no folder is writable
        return "/tmp/data-gym-cache"


def name_in_tiktoken_cache(url: str) -> str:
    return hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()


def read_if_present(path: str) -> bytes | None:
    try:
        # Opening a pipe would wait for a writer.
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return file.read()
    except OSError:
        pass
    return None


def write_atomically(path: str, data: bytes | memoryview, *, sync: bool = True) -> None:
    """Readers see the old file or the whole new one, even if several processes write at once."""
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    temporary = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            error.filename = path
        raise


def refuse_url(path: str) -> None:
    """pathlib writes "s3://bucket" as "s3:/bucket", so one slash is enough."""
    scheme, slash, _ = path.partition(":/")
    if slash and len(scheme) > 1 and scheme[0].isalpha() and scheme.replace("+", "").replace("-", "").isalnum():
        raise ValueError(f"{path} is a URL, and only local paths are supported. Copy the files, or mount the store.")


def _is_stream(path: str) -> bool:
    """A pipe, a device, or a name for a file that is already open, such as /dev/stdout."""
    if os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


def write_output(path: str, data: bytes) -> None:
    """Writes a file that the user named: through a link or a pipe, and otherwise atomically."""
    refuse_url(path)
    if _is_stream(path):
        with open(path, "ab") as file:
            file.write(data)
    else:
        write_atomically(os.path.realpath(path) if os.path.islink(path) else path, data)


def check_output(path: str) -> None:
    """Raises now, before long work, what `write_output` would raise after it."""
    refuse_url(path)
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a folder. Name a file.")
    if not _is_stream(path):
        trial = f"{os.path.realpath(path)}.{os.getpid()}"
        try:
            write_atomically(trial, b"", sync=False)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, path) from None
        os.unlink(trial)
