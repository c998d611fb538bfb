"""The two interfaces that stores offer, and the retries that they share."""

from __future__ import annotations

import errno
import random
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

T = TypeVar("T")
PAUSES: Sequence[float] = (0.2, 1, 2, 4, 8, 16)  # seconds, before each further attempt


class Entry(NamedTuple):
    """One version of a remote file."""

    url: str
    size: int
    etag: str
    revision: str = ""  # the commit that it was listed in, on the Hub


class Remote(Protocol):
    """Finding and reading inputs. A failure raises OSError, and is never reported as an absence."""

    def stat(self, url: str) -> Entry | None: ...

    def walk(self, url: str) -> list[Entry]:
        """Yields every file under a folder, at any depth."""

    def ranges(self, entry: Entry) -> Callable[[int, int], memoryview]:
        """Returns a function from a start and an end to those bytes. It raises `changed` for another version."""


class Store(Protocol):
    """The files of a corpus. Each appears whole or not at all."""

    def names(self, folder: str) -> list[str]:
        """Lists the names of files and folders. A folder that does not exist has none."""

    def size(self, path: str) -> int | None:
        """Returns a file's size, or None if there is no such file."""

    def read(self, path: str) -> bytes: ...

    def open(self, path: str) -> BinaryIO:
        """Opens a large file to read it from start to end."""

    def read_into(self, path: str, start: int, buffer: memoryview, *, once: bool = False) -> None:
        """Fills a buffer of bytes from a position. If the file ends first, it raises `cut_short`.

        `once` says that these bytes will not be read again.
        """

    def write(self, path: str, data: bytes) -> None: ...

    def remove(self, paths: list[str]) -> None: ...

    def stage(self, scratch: str, name: str) -> BinaryIO:
        """Returns a local file, for `publish` or `discard`."""

    def flush(self, staged: BinaryIO) -> None:
        """Does what it can of `publish` in advance, while another thread reads the file."""

    def publish(self, files: Sequence[tuple[BinaryIO, str]], folder: str) -> None:
        """Gives staged and flushed files their names in a folder."""

    def discard(self, staged: BinaryIO) -> None: ...


class Transient(Exception):
    """A failure that may pass, such as throttling or a dropped connection."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def failure(url: str, message: str) -> OSError:
    """Returns an error with an errno, by which readers tell it from the OSError of a damaged file."""
    return OSError(errno.EIO, message, url)


def changed(path: str) -> ValueError:
    return ValueError(f"{path} has changed since the job began. Start again, once it is complete, in an empty folder.")


def cut_short(path: str) -> ValueError:
    return ValueError(f"{path} is shorter than it should be. Restore it, or make its corpus again.")


def retrying(url: str, attempt: Callable[[], T]) -> T:
    for pause in PAUSES:
        try:
            return attempt()
        except Transient as cause:
            wait = cause.wait
        time.sleep(max(wait, pause * random.SystemRandom().uniform(0.5, 1)))
    try:
        return attempt()
    except Transient as cause:
        remedy = "Check the network and the endpoint, and run the same command again."
        raise failure(url, f"{cause}, after {len(PAUSES) + 1} attempts. {remedy}") from None
