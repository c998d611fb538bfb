"""Downloads, through `requests` as in tiktoken, so that the same proxy and CA variables apply."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from fastbpe._util import lazy

if TYPE_CHECKING:
    import threading

    import requests
    import urllib3
else:
    threading = lazy.Module("threading")
    requests = lazy.Module("requests")
    urllib3 = lazy.Module("urllib3")

TIMEOUT = 10.0  # to connect, and between bytes
DEADLINE = 300.0  # for one attempt, since a server can drip bytes for ever
RETRIES = 2
BACKOFF = 1.0  # urllib3 retries at once, and then after twice this many seconds
PASSING_STATUSES = (408, 429, *range(500, 600))
MAX_BYTES = 256 << 20


class DownloadError(OSError):
    """An OSError, as the errors of `requests` are."""


def is_offline() -> bool:
    return os.environ.get("FASTBPE_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


def _attempt(url: str) -> bytes:

    outcome: list[bytes | Exception] = []
    abandoned = threading.Event()

    def get() -> None:
        try:
            with requests.get(url, timeout=TIMEOUT, stream=True) as response:
                response.raise_for_status()
                data = bytearray()
                for chunk in response.iter_content(1 << 16):
                    data += chunk
                    if len(data) > MAX_BYTES or abandoned.is_set():
                        raise DownloadError(f"the file is over {MAX_BYTES >> 20} MiB")
            outcome.append(bytes(data))
        except Exception as error:
            outcome.append(error)

    # `requests` has no limit on the whole time, so another thread does the waiting.
    thread = threading.Thread(target=get, daemon=True)
    thread.start()
    try:
        thread.join(DEADLINE)
    finally:
        abandoned.set()
    result = outcome[0] if outcome else requests.Timeout()
    if isinstance(result, Exception):
        raise result
    return result


def describe(error: OSError) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted; REQUESTS_CA_BUNDLE can name your own"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy could not be reached, or refused the connection"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "the connection timed out"
    if isinstance(error, (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)):
        return "the connection could not be made, or was dropped"
    return str(error)


def _may_pass(error: OSError, retry: urllib3.Retry) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return retry.is_retry("GET", error.response.status_code)
    passing = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
    return isinstance(error, passing) and not isinstance(error, requests.exceptions.SSLError)


def download(url: str) -> bytes:
    if is_offline():
        raise DownloadError(f"FASTBPE_OFFLINE is set, so {url} was not downloaded.")
    # On an adapter, Retry would not cover a connection that breaks in the middle of the body.
    retry = urllib3.Retry(RETRIES, backoff_factor=BACKOFF, status_forcelist=PASSING_STATUSES)
    while True:
        try:
            return _attempt(url)
        except OSError as error:
            if not (retry.total and _may_pass(error, retry)):
                raise DownloadError(f"Could not download {url}: {describe(error)}.") from None
        retry = retry.increment("GET", url)
        retry.sleep()
