"""A file system as a `Store`."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from fastbpe._documents.stores.base import cut_short
from fastbpe._util import storage


class LocalStore:
    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def size(self, path: str) -> int | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read_into(self, path: str, start: int, buffer: memoryview, *, once: bool = False) -> None:
        with open(path, "rb") as file:
            file.seek(start)
            if file.readinto(buffer) < len(buffer):
                raise cut_short(path)
            if once:
                storage.drop_from_cache(file, start, len(buffer))

    def write(self, path: str, data: bytes) -> None:
        storage.write_atomically(path, data, durable=bool(data))

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            Path(path).unlink(missing_ok=True)

    def stage(self, scratch: str, name: str) -> BinaryIO:
        return open(os.path.join(scratch, f"{name}.{os.urandom(6).hex()}.tmp"), "w+b")

    def flush(self, staged: BinaryIO) -> None:
        storage.sync(staged.name)

    def publish(self, files: Sequence[tuple[BinaryIO, str]], folder: str) -> None:
        for staged, name in files:
            staged.close()
            storage.publish(staged.name, os.path.join(folder, name), durable=False)
        storage.sync(folder)

    def discard(self, staged: BinaryIO) -> None:
        with contextlib.suppress(OSError):
            staged.close()
        with contextlib.suppress(OSError):
            os.unlink(staged.name)
