"""Files and locks. Every call that depends on the operating system's file semantics is here."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, BinaryIO

from fastbpe._util import lazy

if TYPE_CHECKING:
    import portalocker
else:
    portalocker = lazy.Module("portalocker")

_ON_WINDOWS = sys.platform == "win32"
_PAUSES = (0.001, 0.003, 0.01, 0.03, 0.1)  # seconds


def is_file(path: str) -> bool:
    """Unlike `os.path.isfile`, it raises for a broken link or an I/O error: neither means that the file is absent."""
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        if os.path.islink(path):
            raise
        return False


def read_if_present(path: str) -> bytes | None:
    """Reads a cache or a system file. One that cannot be read is as good as absent."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):  # opening a pipe would wait for a writer
            with open(path, "rb", buffering=0) as file:
                return file.read()
    return None


def is_trusted(file: IO[Any], chosen_folder: str | None = None) -> bool:
    """Tells whether an open file belongs to this user, to root, or to the owner of a folder that the user chose.

    On Windows, a user's folders are private by default.
    """
    if _ON_WINDOWS:
        return True
    owner = os.fstat(file.fileno()).st_uid
    return owner in (os.geteuid(), 0) or (chosen_folder is not None and owner == os.stat(chosen_folder).st_uid)


def system_handle(file: IO[Any]) -> int:
    return int(lazy.load("msvcrt").get_osfhandle(file.fileno())) if _ON_WINDOWS else file.fileno()


def url_scheme(path: str) -> str | None:
    """Returns what precedes "://", such as "s3" or fsspec's "simplecache::s3", or None for a local path."""
    scheme, slash, rest = path.partition(":/")
    if not slash or len(scheme) < 2:
        return None
    # pathlib writes "s3://bucket" as "s3:/bucket", so after a plain name one slash is enough.
    is_name = scheme[0].isalpha() and all(character.isalnum() or character in "+-:" for character in scheme)
    is_windows_path = scheme.startswith("\\\\")
    return scheme.lower() if is_name or (rest.startswith("/") and not is_windows_path) else None


def refuse_url(path: str, remedy: str = "Only a local path is supported here.") -> None:
    if scheme := url_scheme(path):
        shown = f"{scheme}://..." if "@" in path or "?" in path else path  # these may mark a password or a token
        raise ValueError(f"{shown} is a URL. {remedy}")


def sync(path: str) -> None:
    """Waits until a closed file, or a folder's list of names, is on the disk."""
    if _ON_WINDOWS and os.path.isdir(path):  # it cannot be opened
        return
    # Windows syncs only a file that is open for writing, and in text mode would cut off a last byte of 0x1A.
    descriptor = os.open(path, os.O_RDWR | vars(os)["O_BINARY"] if _ON_WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def drop_from_cache(file: IO[Any], start: int, size: int) -> None:
    """Hints that the system should reuse this memory instead of evicting other files."""
    with contextlib.suppress(AttributeError, OSError):
        os.posix_fadvise(file.fileno(), start, size, os.POSIX_FADV_DONTNEED)


def publish(temporary: str, path: str, *, durable: bool = True) -> None:
    """Gives a closed file its final name. Readers see the old file or the whole new one, even after a crash."""
    if durable:
        sync(temporary)
    # Windows refuses while either file is open, as it briefly is in another process or in a virus scanner.
    for pause in _PAUSES * 20 * _ON_WINDOWS:
        with contextlib.suppress(PermissionError):
            return os.replace(temporary, path)
        time.sleep(pause)
    os.replace(temporary, path)


@contextlib.contextmanager
def atomic_file(path: str, *, durable: bool = True, scratch: str | None = None) -> Iterator[BinaryIO]:
    """Opens a file that is published when the block ends, or else removed.

    It is written in `scratch`, or beside `path`.
    """
    folder, name = os.path.split(os.path.abspath(path))
    temporary = os.path.join(scratch or folder, f"{name}.{os.urandom(8).hex()}.tmp")
    try:
        os.makedirs(folder, exist_ok=True)
        with open(temporary, "xb") as file:
            yield file
        publish(temporary, path, durable=durable)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary, folder):
            error.filename = path
        raise


def write_atomically(path: str, data: bytes | memoryview, *, durable: bool = True) -> None:
    with atomic_file(path, durable=durable) as file:
        file.write(data)


def write_together(files: Mapping[str, bytes]) -> None:
    """Writes every file before it publishes any, so that a full disk leaves the old ones as they were."""
    with contextlib.ExitStack() as stack:
        for path, data in files.items():
            file = stack.enter_context(atomic_file(path))
            file.write(data)
            file.flush()


def _is_stream(path: str) -> bool:
    """Tells whether it is a pipe, a device, or a name for a file that is already open, such as /dev/stdout."""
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
            write_atomically(trial, b"", durable=False)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, path) from None
        os.unlink(trial)


def try_lock(file: IO[Any]) -> bool:
    """Locks an open, empty file until it is closed or the process ends. False if it is already locked."""
    try:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return False
    except portalocker.LockException as error:
        raise OSError(
            f"Cannot lock {file.name} ({error.__cause__}). Write to a file system that supports locks; mount Lustre "
            "with the flock option."
        ) from None
    return True


def lock(file: IO[Any]) -> None:
    """It asks again and again, because on Windows a wait for a lock gives up after ten seconds."""
    pauses = itertools.chain(_PAUSES, itertools.repeat(_PAUSES[-1]))
    while not try_lock(file):
        time.sleep(next(pauses))
