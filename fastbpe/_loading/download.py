"""Downloads, through `requests` as in tiktoken, so that the same proxy and CA variables apply."""

from __future__ import annotations

import os
import time

TIMEOUT = 10.0  # to connect, and between bytes
DEADLINE = 300.0  # for one attempt, since a server can drip bytes for ever
RETRY_PAUSES = (0.5, 1.5)
MAX_BYTES = 256 << 20


class DownloadError(OSError):
    """An OSError, as the errors of `requests` are."""


def is_offline() -> bool:
    return os.environ.get("FASTBPE_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


def _attempt(url: str) -> bytes:
    import threading

    import requests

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


def _describe(error: OSError) -> tuple[str, bool]:
    """The cause in a few words, and whether another attempt could go better."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered {status}", status >= 500 or status in (408, 429)
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted; REQUESTS_CA_BUNDLE can name your own", False
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy could not be reached, or refused", True
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "the connection timed out", True
    if isinstance(error, (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)):
        return "the connection could not be made, or broke", True
    return str(error), False


def download(url: str) -> bytes:
    if is_offline():
        raise DownloadError(f"FASTBPE_OFFLINE is set, so {url} was not downloaded.")
    pauses = list(RETRY_PAUSES)
    while True:
        try:
            return _attempt(url)
        except OSError as error:
            cause, may_pass = _describe(error)
        if not (may_pass and pauses):
            raise DownloadError(f"Could not download {url}: {cause}.")
        time.sleep(pauses.pop(0))
