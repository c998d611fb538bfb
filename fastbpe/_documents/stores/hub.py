"""Datasets on the Hugging Face Hub, as a `Remote`. A URL is hf://datasets/OWNER/NAME[@REVISION]/PATH."""

from __future__ import annotations

import errno
import functools
import re
import threading
import urllib.parse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fastbpe._documents.stores.base import Entry, Transient, changed, failure, retrying
from fastbpe._util import download, lazy

if TYPE_CHECKING:
    import requests
    from huggingface_hub import constants, utils
else:
    requests = lazy.Module("requests")
    constants = lazy.Module("huggingface_hub.constants")
    utils = lazy.Module("huggingface_hub.utils")

_TIMEOUT = 60.0  # to connect, and between bytes
_LONGEST_WAIT = 300  # the Hub counts requests in windows of this many seconds
_MOST_REDIRECTS = 5
_THREAD = threading.local()
lazy.reset_in_child(lambda: vars(_THREAD).clear())


def _parts(url: str) -> tuple[str, str, str, str]:
    """Returns the URL of the repository, its name, the revision and the path."""
    match = re.fullmatch(r"(hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?)(?:/(.*))?", url)
    if not match:
        raise ValueError("Write a URL on the Hub as hf://datasets/OWNER/NAME/PATH, or with NAME@REVISION.")
    return match[1], match[2], urllib.parse.unquote(match[3] or "main"), match[4] or ""


def _wait(answer: requests.Response) -> int:
    asked = re.match(r"(\d+)$", answer.headers.get("Retry-After", ""))
    if answer.status_code == 429:
        asked = asked or re.search(r"\bt=(\d+)", answer.headers.get("RateLimit", ""))
    return min(int(asked[1]), _LONGEST_WAIT) if asked else 0


def _hub_headers() -> dict[str, str]:
    """Returns the headers of a request, with the user's token if there is one."""
    return utils.build_hf_headers(library_name="fastbpe")  # type: ignore[attr-defined]


def _is_on_hub(address: str) -> bool:
    return address.startswith(f"{constants.ENDPOINT}/")


def _get(url: str, address: str, headers: dict[str, str] | None = None, **options: Any) -> requests.Response:
    """Makes one attempt. No address is shown in an error, because those that the Hub redirects to are signed."""
    if download.is_offline() or constants.HF_HUB_OFFLINE:
        raise failure(url, "FASTBPE_OFFLINE or HF_HUB_OFFLINE is set. Unset it to read from the Hub.")
    headers = (_hub_headers() if _is_on_hub(address) else {}) | (headers or {})
    if not hasattr(_THREAD, "session"):
        _THREAD.session = requests.Session()
    try:
        answer: requests.Response = _THREAD.session.get(address, headers=headers, timeout=_TIMEOUT, **options)
    except requests.RequestException as error:
        raise Transient(f"The request failed: {download.describe(error)}") from None
    if answer.status_code in download.PASSING_STATUSES:
        raise Transient(f"The Hub answered {answer.status_code}", _wait(answer))
    return answer


def _check(url: str, answer: requests.Response) -> None:
    if not answer.ok:
        advice = "Check the name and the revision; for a gated or private dataset, log in with `hf auth login`."
        number = errno.ENOENT if answer.status_code == 404 else errno.EACCES
        raise OSError(number, f"The Hub answered {answer.status_code}. {advice}", url)


def _ask(url: str, address: str) -> tuple[Any, str | None]:
    """Returns the answer of the Hub's API, and the address of its next page."""
    answer = _get(url, address)
    _check(url, answer)
    try:
        return answer.json(), answer.links.get("next", {}).get("url")
    except ValueError:
        raise Transient("The Hub's answer is not JSON") from None


def _resolve(url: str, address: str) -> str:
    """Returns where the Hub keeps a file. It asks for no range, or the address might be signed for that one alone."""
    for _ in range(_MOST_REDIRECTS):
        with _get(url, address, stream=True, allow_redirects=False) as answer:
            _check(url, answer)
        if not answer.is_redirect:
            break
        address = urllib.parse.urljoin(address, answer.headers["Location"])
        if not _is_on_hub(address):
            break
    return address


class _Download:
    """Where one file is read from. The Hub limits the rate of requests, and the server that it names does not."""

    def __init__(self, url: str, first: str) -> None:
        self._url = url
        self._first = first
        self._address: str | None = None
        self._resolving = threading.Lock()  # so that the threads that read this file share one request

    def _current(self, expired: str | None = None) -> str:
        with self._resolving:
            if self._address is None or self._address == expired:
                self._address = _resolve(self._url, self._first)
            return self._address

    def get(self, headers: dict[str, str]) -> requests.Response:
        address = self._current()
        answer = _get(self._url, address, headers)
        if not answer.ok:  # a signature expires
            answer = _get(self._url, self._current(address), headers)
        if answer.status_code == 403 and not _is_on_hub(answer.url):
            raise Transient("The server that the Hub names for this file answered 403")
        _check(self._url, answer)
        return answer


_download = functools.lru_cache(1024)(_Download)  # a Parquet file is opened once for each of its parts
lazy.reset_in_child(_download.cache_clear)


class Hub:
    """It remembers commits and listings, because the Hub allows few calls to its API."""

    def __init__(self) -> None:
        self._commits: dict[str, str] = {}
        self._folders: dict[str, dict[str, Entry]] = {}

    def _list(self, url: str, *, recursive: bool) -> list[Entry]:
        root, name, revision, path = _parts(url)
        api = f"{constants.ENDPOINT}/api/datasets/{name}"
        about = f"{api}/revision/{urllib.parse.quote(revision, safe='')}"
        if about not in self._commits:
            self._commits[about] = retrying(url, functools.partial(_ask, url, about))[0]["sha"]
        commit = self._commits[about]
        folder = f"{api}/tree/{commit}/{urllib.parse.quote(path)}".rstrip("/")
        address: str | None = f"{folder}?recursive={str(recursive).lower()}"
        files: list[Any] = []
        while address:
            try:
                page, address = retrying(url, functools.partial(_ask, url, address))
            except FileNotFoundError:
                if files or not path:
                    raise
                return []
            files += page
        # The object id depends on the content alone, so a commit to other files does not stop a job from resuming.
        return [
            Entry(f"{root}/{file['path']}", file["size"], file["oid"], commit)
            for file in files
            if file["type"] == "file"
        ]

    def stat(self, url: str) -> Entry | None:
        if not _parts(url)[3]:
            return None
        folder = url.rpartition("/")[0]
        if folder not in self._folders:
            self._folders[folder] = {entry.url: entry for entry in self._list(folder, recursive=False)}
        return self._folders[folder].get(url)

    def walk(self, url: str) -> list[Entry]:
        return self._list(url, recursive=True)

    def ranges(self, entry: Entry) -> Callable[[int, int], memoryview]:
        _, name, _, path = _parts(entry.url)
        first = f"{constants.ENDPOINT}/datasets/{name}/resolve/{entry.revision}/{urllib.parse.quote(path)}"

        def get(start: int, end: int) -> memoryview:
            headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
            answer = _download(entry.url, first).get(headers)
            data = memoryview(answer.content)
            if answer.status_code == 206 and not answer.headers.get("Content-Range", "").endswith(f"/{entry.size}"):
                raise changed(entry.url)
            if len(data) != (end - start if answer.status_code == 206 else entry.size):
                raise Transient("The Hub sent only part of the data")
            return data if answer.status_code == 206 else data[start:end]

        return lambda start, end: retrying(entry.url, functools.partial(get, start, end))
