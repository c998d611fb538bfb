"""One request to an object store through obstore: the client for a bucket, and what each failure means."""

from __future__ import annotations

import datetime
import errno
import functools
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from fastbpe._documents.stores.base import Transient, failure, retrying
from fastbpe._util import lazy

if TYPE_CHECKING:
    import requests
    from obstore import exceptions, store
else:
    requests = lazy.Module("requests")
    store = lazy.Module("obstore.store")
    exceptions = lazy.Module("obstore.exceptions")

T = TypeVar("T")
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


# Values that go into a request's headers or URL. A service account's key is JSON, which may have line breaks.
_ONE_LINE_VARIABLE = re.compile(r"(?!.*SERVICE_ACCOUNT).*(KEY|KEY_ID|TOKEN|REGION|ENDPOINT|URL|ACCOUNT_NAME)")
_AWS_IDENTITIES = ("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_CREDENTIALS_")
_PASSING_CONFLICTS = ("", "ConditionalRequestConflict", "OperationAborted")  # the codes of a 409 that is worth a retry
_REGIONS: dict[str, str] = {}  # of the S3 buckets that are not where the environment says
Variables = tuple[tuple[str, str], ...]


class Conflict(OSError):
    """The object is not the version that a request asked for."""


def _check_variables(bucket: str, variables: Variables) -> None:
    for name, value in variables:
        if _ONE_LINE_VARIABLE.fullmatch(name) and not value.isprintable():
            raise failure(bucket, f"{name} contains a line break or another control character. Set it again.")
    names = [name for name, value in variables if value]
    # obstore would go on as the machine's own identity, which is not the one that was asked for.
    if "AWS_PROFILE" in names and not any(name.startswith(_AWS_IDENTITIES) for name in names):
        raise PermissionError(errno.EACCES, f"AWS_PROFILE is set. {_CREDENTIALS['s3']}", bucket)


@functools.lru_cache(16)
def _client(bucket: str, region: str | None, process: int, variables: Variables) -> Any:
    """Makes the client for a bucket. `process` only says when a new one is needed."""
    _check_variables(bucket, variables)
    # Given any client option, obstore reads none from the environment, so the user's are passed on here.
    given = {name.partition("_")[2].lower(): value for name, value in variables}
    options: Any = {"timeout": "10m", "read_timeout": "2m"} | {
        name: given[name] for name in _CLIENT_OPTIONS.split() if name in given
    }
    retries: Any = {"max_retries": REQUEST_RETRIES, "retry_timeout": datetime.timedelta(minutes=3)}
    url, _, account = bucket.partition("@")
    settings: Any = {"region": region} if region else {"account_name": account} if account else {}
    return store.from_url(url, client_options=options, retry_config=retries, **settings)


def split_url(url: str) -> tuple[str, str]:
    """Returns the URL of the bucket, and the key."""
    bucket, _, key = url[5:].partition("/")
    return url[:5] + bucket, key


def _ask_region(bucket: str) -> str | None:
    """S3 names a bucket's region in a header of any answer, even a refusal. obstore does not pass it on."""
    names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    endpoint = next(filter(None, map(os.environ.get, names)), "https://s3.amazonaws.com")
    try:
        answer = requests.head(f"{endpoint.rstrip('/')}/{bucket[5:]}", timeout=30)
    except requests.RequestException:
        return None
    region = answer.headers.get("x-amz-bucket-region", "")
    return region if re.fullmatch(r"[\w-]+", region) else None


def _is_in_another_region(url: str, error: BaseException) -> bool:
    signs = "redirect without LOCATION|status code: (301|400)"
    return url.startswith("s3:") and re.search(signs, str(error)) is not None


def _without_secrets(text: str) -> str:
    text = re.sub(r"(https?://)[^\s/]*@", r"\1", re.sub(r"\?\S+", "", text))
    for name, value in os.environ.items():
        if name.startswith(tuple(_VARIABLES.values())) and re.search("KEY|SECRET|TOKEN", name) and len(value) > 3:
            text = text.replace(value, "...")
    return text


def _translated(url: str, error: BaseException) -> Exception:
    """obstore's own message is not shown whole, because a request's URL and a store's answer may hold credentials."""
    text = str(error)
    advice = _CREDENTIALS[url[:2]]
    status = int(match[1]) if (match := re.search(r"status code: (\d{3})", text)) else 0
    code = match[1] if (match := re.search(r"<Code>(\w{1,60})</Code>", text)) else ""
    cause = f"The store answered {status}" if status else _without_secrets(text.partition("\n")[0])[:300]
    if code and status:
        cause += f" ({code})"
    if status == 409 and code != "BlobAlreadyExists":  # obstore calls every 409 AlreadyExistsError
        return Transient(cause) if code in _PASSING_CONFLICTS else failure(url, f"{cause}. Check the object's state.")
    if isinstance(error, (exceptions.PreconditionError, exceptions.AlreadyExistsError)):
        return Conflict(errno.EIO, "Another program has written this object meanwhile", url)
    if code in ("NoSuchBucket", "ContainerNotFound"):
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
    if status in (408, 429) or code == "RequestTimeout" or (status >= 500 and status != 501):
        return Transient(cause)
    if not status and re.search("HTTP error|response body", text):
        return Transient(f"The connection failed ({cause})")
    return failure(url, f"{cause}. {advice}")


def call(url: str, operation: Callable[[Any, str], T]) -> T:
    """Calls `operation` with the client and the key, and again after a failure that may pass."""
    bucket, key = split_url(url)
    variables = tuple(item for item in os.environ.items() if item[0].startswith(_VARIABLES[url[:2]]))

    def attempt(may_move: bool = True) -> T:
        try:
            return operation(_client(bucket, _REGIONS.get(bucket), os.getpid(), variables), key)
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            translated = _translated(url, error)
            is_elsewhere = may_move and _is_in_another_region(url, error)
        if is_elsewhere and (region := _ask_region(bucket)):
            _REGIONS[bucket] = region
            return attempt(may_move=False)
        raise translated  # outside the handler, so that no traceback shows obstore's message

    return retrying(url, attempt)
