"""S3, Google Cloud Storage and Azure Blob Storage, through obstore."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from fastbpe._documents.stores import ranges
from fastbpe._documents.stores.base import Entry, Transient, changed, cut_short
from fastbpe._documents.stores.object_client import Conflict, call, split_url

PART_BYTES = 8 << 20  # S3 wants at least 5 MiB
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4


def _entry(bucket: str, meta: Any) -> Entry:
    """Azure puts quotes around an ETag in one kind of answer, and not in another."""
    return Entry(f"{bucket}/{meta['path']}", meta["size"], (meta["e_tag"] or "").strip('"'))


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(size), b"")


class ObjectStore:
    """Both a `Remote` and a `Store`."""

    def _call_on_file(self, url: str, operation: Callable[[Any, str], Any]) -> Any:
        """Under a policy that lets only some prefixes be listed, S3 answers 403 for a key that does not exist."""
        try:
            return call(url, operation)
        except PermissionError:
            folder, _, name = url.rpartition("/")
            with contextlib.suppress(PermissionError):
                if name not in self.names(folder):
                    raise FileNotFoundError(errno.ENOENT, "There is no such object", url) from None
            raise

    def stat(self, url: str) -> Entry | None:
        bucket, key = split_url(url)
        with contextlib.suppress(FileNotFoundError):
            return _entry(bucket, self._call_on_file(url, lambda client, key: client.head(key))) if key else None
        return None

    def walk(self, url: str) -> list[Entry]:
        found = call(url, lambda client, key: client.list(key or None).collect())
        entries = [_entry(split_url(url)[0], meta) for meta in found]
        # Consoles make an empty object for each folder.
        folders = {url} | {entry.url.rpartition("/")[0] for entry in entries}
        return [entry for entry in entries if entry.size or entry.url not in folders]

    def ranges(self, entry: Entry) -> Callable[[int, int], memoryview]:
        def get(start: int, end: int, client: Any, key: str) -> memoryview:
            condition = {"if_match": f'"{entry.etag}"'} if entry.etag else {}
            answer = client.get(key, options={"range": (start, end)} | condition)
            found = _entry("", answer.meta)
            if (found.size, found.etag) != (entry.size, entry.etag):
                raise Conflict
            data = memoryview(answer.bytes())
            if len(data) != end - start:
                raise Transient("The store sent only part of the data")
            return data

        def fetch(start: int, end: int) -> memoryview:
            try:
                return call(entry.url, functools.partial(get, start, end))
            except Conflict:
                raise changed(entry.url) from None

        return fetch

    def names(self, folder: str) -> list[str]:
        found = call(folder, lambda client, key: client.list_with_delimiter(key or None))
        paths = {meta["path"] for meta in found["objects"]} | set(found["common_prefixes"])
        return [path.rpartition("/")[2] for path in paths - {split_url(folder)[1]}]

    def size(self, path: str) -> int | None:
        entry = self.stat(path)
        return None if entry is None else entry.size

    def read_version(self, path: str) -> tuple[bytes, dict[str, Any]]:
        """Returns the content, and the version that `write_if` needs to replace it."""

        def get(client: Any, key: str) -> tuple[bytes, dict[str, Any]]:
            answer = client.get(key)
            version = {name: answer.meta[name] for name in ("e_tag", "version") if answer.meta[name]}
            return bytes(answer.bytes()), version

        content: tuple[bytes, dict[str, Any]] = self._call_on_file(path, get)
        return content

    def read(self, path: str) -> bytes:
        return self.read_version(path)[0]

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if entry is None:
            raise FileNotFoundError(errno.ENOENT, "There is no such object", path)
        return ranges.open_ranges(self.ranges(entry), entry.size)

    def read_into(self, path: str, start: int, buffer: memoryview, *, once: bool = False) -> None:
        def fill(at: int) -> None:
            part = buffer[at : at + ranges.RANGE_BYTES]
            data = call(path, lambda client, key: client.get_range(key, start=start + at, length=len(part)))
            if len(data) != len(part):
                raise cut_short(path)
            part[:] = memoryview(data)

        with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            list(pool.map(fill, range(0, len(buffer), ranges.RANGE_BYTES)))

    def write(self, path: str, data: bytes) -> None:
        call(path, lambda client, key: client.put(key, data, use_multipart=False))

    def write_if(self, path: str, data: bytes, version: dict[str, Any] | None) -> bool:
        """Replaces that version, or with None, creates the object.

        False if the condition failed. That may be because an earlier attempt succeeded, and its answer was lost.
        """
        try:
            call(path, lambda client, key: client.put(key, data, mode=version or "create", use_multipart=False))
        except Conflict:
            return False
        return True

    def remove(self, paths: list[str]) -> None:
        # Azure and Google stop at an object that is already gone.
        with contextlib.suppress(FileNotFoundError):
            if len(paths) > 1:
                call(paths[0], lambda client, _: client.delete([split_url(path)[1] for path in paths]))
                return
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                call(path, lambda client, key: client.delete(key))

    def stage(self, scratch: str, name: str) -> BinaryIO:
        """It has no name, so a killed job leaves nothing on the local disk."""
        return tempfile.TemporaryFile()

    def flush(self, staged: BinaryIO) -> None:
        pass

    def publish(self, files: Sequence[tuple[BinaryIO, str]], folder: str) -> None:
        for staged, name in files:
            call(f"{folder}/{name}", functools.partial(self._upload, staged))

    def _upload(self, file: BinaryIO, client: Any, key: str) -> None:
        size = file.seek(0, os.SEEK_END)
        part = max(PART_BYTES, -(-size // _MOST_PARTS))
        if size <= part:
            client.put(key, b"".join(_chunks(file, part)), use_multipart=False)
            return
        try:
            client.put(key, _chunks(file, part), chunk_size=part, max_concurrency=_PARTS_AT_ONCE)
        except FileNotFoundError:  # as when the upload was completed, but the answer was lost
            raise Transient("The store no longer knows the upload") from None

    def discard(self, staged: BinaryIO) -> None:
        with contextlib.suppress(OSError):
            staged.close()
