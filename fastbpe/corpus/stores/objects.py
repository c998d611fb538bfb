"""S3, Google Cloud Storage and Azure Blob Storage, through obstore."""

from __future__ import annotations

import contextlib
import datetime
import errno
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from fastbpe._util import lazy
from fastbpe.corpus.stores import ranges
from fastbpe.corpus.stores.base import Entry, Transient, changed, cut_short, failure, retrying

if TYPE_CHECKING:
    from obstore import exceptions, store
else:
    store = lazy.Module("obstore.store")
    exceptions = lazy.Module("obstore.exceptions")

T = TypeVar("T")
PART_BYTES = 8 << 20  # S3 wants at least 5 MiB
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4
# obstore retries single requests, such as one part of an upload. `retrying` then repeats the whole operation,
# because obstore does not repeat a listing that was cut, or a conditional write whose answer was lost.
REQUEST_RETRIES = 3
_VARIABLES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_CLIENT_OPTIONS = """allow_http allow_invalid_certificates connect_timeout default_content_type http1_only http2_only
    http2_keep_alive_interval http2_keep_alive_timeout http2_keep_alive_while_idle http2_max_frame_size
    pool_idle_timeout pool_max_idle_per_host proxy_ca_certificate proxy_excludes proxy_url randomize_addresses
    read_timeout timeout user_agent"""
_CREDENTIALS = {
    "s3": "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION. Profiles are not read; "
    "`aws configure export-credentials --format env` prints a profile's keys. For a public bucket, set "
    "AWS_SKIP_SIGNATURE=true.",
    "gs": "Check GOOGLE_APPLICATION_CREDENTIALS. For a public bucket, set GOOGLE_SKIP_SIGNATURE=true.",
    "az": "Check AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_KEY.",
}


class Conflict(Exception):
    """The object is not the version that a request asked for."""


@functools.lru_cache(16)
def _client(bucket: str, process: int, variables: tuple[tuple[str, str], ...]) -> Any:
    """`process` only says when a new client is needed."""
    # Given any client option, obstore reads none from the environment, so the user's are passed on here.
    given = {name.partition("_")[2].lower(): value for name, value in variables}
    options: Any = {"timeout": "10m", "read_timeout": "2m"} | {
        name: given[name] for name in _CLIENT_OPTIONS.split() if name in given
    }
    retries: Any = {"max_retries": REQUEST_RETRIES, "retry_timeout": datetime.timedelta(minutes=3)}
    return store.from_url(bucket, client_options=options, retry_config=retries)


def _parts(url: str) -> tuple[str, str]:
    bucket, _, key = url[5:].partition("/")
    return url[:5] + bucket, key


def _without_secrets(text: str) -> str:
    text = re.sub(r"(https?://)[^\s/]*@", r"\1", re.sub(r"\?\S+", "", text))
    for name, value in os.environ.items():
        if name.startswith(tuple(_VARIABLES.values())) and re.search("KEY|SECRET|TOKEN", name) and len(value) > 3:
            text = text.replace(value, "...")
    return text


def _translated(url: str, error: Exception) -> Exception:
    """obstore's own message is not shown whole, because a request's URL and a store's answer may hold credentials."""
    text, advice = str(error), _CREDENTIALS[url[:2]]
    answer = re.search(r"status code: (\d{3})", text)
    status, code = int(answer[1]) if answer else 0, re.search(r"<Code>(\w{1,60})</Code>", text)
    cause = f"The store answered {status}" if status else _without_secrets(text.partition("\n")[0])[:300]
    cause += f" ({code[1]})" if code and status else ""
    if isinstance(error, (exceptions.PreconditionError, exceptions.AlreadyExistsError)):
        return Conflict()
    if code and code[1] in ("NoSuchBucket", "ContainerNotFound"):
        return failure(url, "There is no such bucket. Check its name, or create it.")
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "There is no such object", url)
    if status in (401, 403):
        return PermissionError(errno.EACCES, f"{cause}. {advice}", url)
    if "empty path segment" in text:
        return failure(url, f"{cause}. A name with // in it cannot be listed. Rename it, or give a narrower folder.")
    if "builder error" in text:
        variable = f"{_VARIABLES[url[:2]]}ALLOW_HTTP"
        return failure(url, f"The endpoint is not a valid HTTPS URL. If it is plain HTTP, set {variable}=true.")
    if re.search(r"169\.254\.169\.254|metadata\.google\.internal", text):
        return PermissionError(errno.EACCES, f"No credentials were found. {advice}", url)
    if status in (408, 429) or (code and code[1] == "RequestTimeout") or (status >= 500 and status != 501):
        return Transient(cause)
    if not status and re.search("HTTP error|response body", text):
        return Transient(f"The connection failed ({cause})")
    return failure(url, f"{cause}. {advice}")


def _call(url: str, operation: Callable[[Any, str], T]) -> T:
    """Calls `operation` with the client and the key."""
    bucket, key = _parts(url)
    variables = tuple(item for item in os.environ.items() if item[0].startswith(_VARIABLES[url[:2]]))

    def attempt() -> T:
        try:
            return operation(_client(bucket, os.getpid(), variables), key)
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            translated = _translated(url, error)
        raise translated  # outside the handler, so that no traceback shows obstore's message

    return retrying(url, attempt)


def _entry(bucket: str, meta: Any) -> Entry:
    return Entry(f"{bucket}/{meta['path']}", meta["size"], meta["e_tag"] or "")


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(size), b"")


class ObjectStore:
    """Both a `Remote` and a `Store`."""

    def stat(self, url: str) -> Entry | None:
        bucket, key = _parts(url)
        with contextlib.suppress(FileNotFoundError):
            return _entry(bucket, _call(url, lambda client, key: client.head(key))) if key else None
        return None

    def walk(self, url: str) -> list[Entry]:
        found = _call(url, lambda client, key: client.list(key or None).collect())
        entries = [_entry(_parts(url)[0], meta) for meta in found]
        # Consoles make an empty object for each folder.
        folders = {url} | {entry.url.rpartition("/")[0] for entry in entries}
        return [entry for entry in entries if entry.size or entry.url not in folders]

    def ranges(self, entry: Entry) -> Callable[[int, int], memoryview]:
        def get(start: int, end: int, client: Any, key: str) -> memoryview:
            answer = client.get(key, options={"range": (start, end)} | ({"if_match": entry.etag} if entry.etag else {}))
            if (answer.meta["size"], (answer.meta["e_tag"] or "").strip('"')) != (entry.size, entry.etag.strip('"')):
                raise Conflict
            if len(data := memoryview(answer.bytes())) != end - start:
                raise Transient("The store sent only part of the data")
            return data

        def fetch(start: int, end: int) -> memoryview:
            try:
                return _call(entry.url, functools.partial(get, start, end))
            except Conflict:
                raise changed(entry.url) from None

        return fetch

    def names(self, folder: str) -> list[str]:
        found = _call(folder, lambda client, key: client.list_with_delimiter(key or None))
        paths = {meta["path"] for meta in found["objects"]} | set(found["common_prefixes"])
        return [path.rpartition("/")[2] for path in paths - {_parts(folder)[1]}]

    def size(self, path: str) -> int | None:
        entry = self.stat(path)
        return None if entry is None else entry.size

    def read_version(self, path: str) -> tuple[bytes, dict[str, Any]]:
        """The content, and the version that `write_if` needs to replace it."""

        def get(client: Any, key: str) -> tuple[bytes, dict[str, Any]]:
            answer = client.get(key)
            version = {name: answer.meta[name] for name in ("e_tag", "version") if answer.meta[name]}
            return bytes(answer.bytes()), version

        return _call(path, get)

    def read(self, path: str) -> bytes:
        return self.read_version(path)[0]

    def open(self, path: str) -> BinaryIO:
        if (entry := self.stat(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "There is no such object", path)
        return ranges.open_ranges(self.ranges(entry), entry.size)

    def read_into(self, path: str, start: int, buffer: memoryview, *, once: bool = False) -> None:
        def fill(at: int) -> None:
            part = buffer[at : at + ranges.RANGE_BYTES]
            data = _call(path, lambda client, key: client.get_range(key, start=start + at, length=len(part)))
            if len(data) != len(part):
                raise cut_short(path)
            part[:] = memoryview(data)

        with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            list(pool.map(fill, range(0, len(buffer), ranges.RANGE_BYTES)))

    def write(self, path: str, data: bytes) -> None:
        _call(path, lambda client, key: client.put(key, data, use_multipart=False))

    def write_if(self, path: str, data: bytes, version: dict[str, Any] | None) -> bool:
        """Replaces that version, or with None, creates the object.

        False if the condition failed. That may be because an earlier attempt succeeded, and its answer was lost.
        """
        try:
            _call(path, lambda client, key: client.put(key, data, mode=version or "create", use_multipart=False))
        except Conflict:
            return False
        return True

    def remove(self, paths: list[str]) -> None:
        # Azure and Google stop at an object that is already gone.
        with contextlib.suppress(FileNotFoundError):
            if len(paths) > 1:
                _call(paths[0], lambda client, _: client.delete([_parts(path)[1] for path in paths]))
                return
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                _call(path, lambda client, key: client.delete(key))

    def stage(self, scratch: str, name: str) -> BinaryIO:
        """It has no name, so a killed job leaves nothing on the local disk."""
        return tempfile.TemporaryFile()

    def flush(self, staged: BinaryIO) -> None:
        pass

    def publish(self, files: Sequence[tuple[BinaryIO, str]], folder: str) -> None:
        for staged, name in files:
            _call(f"{folder}/{name}", functools.partial(self._upload, staged))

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
