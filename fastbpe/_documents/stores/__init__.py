"""Where a corpus's files are: on a file system, in an object store, or on the Hugging Face Hub.

A location is a plain string, which is a path or a URL. `of` and `remote` give the object that works with it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastbpe._documents.stores import hub, objects
from fastbpe._documents.stores.base import Remote, Store
from fastbpe._documents.stores.local import LocalStore
from fastbpe._util import storage

T = TypeVar("T")
U = TypeVar("U")
_REQUESTS_AT_ONCE = 16
_URLS = ("s3://", "gs://", "az://", "hf://")
# As Hadoop, Spark and fsspec write them.
_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"} | dict.fromkeys(("abfs", "abfss", "wasbs", "azure"), "az")
_LOCAL = LocalStore()


def is_remote(location: str) -> bool:
    return location.startswith(_URLS)


def _azure_container(authority: str) -> str:
    """Hadoop writes CONTAINER@ACCOUNT.dfs.core.windows.net, which becomes CONTAINER@ACCOUNT."""
    return re.sub(r"(@\w+)\.(dfs|blob)\.core\.windows\.net$", r"\1", authority)


def locate(name: str | bytes | os.PathLike[str]) -> str:
    """Returns the location that a user's path or URL stands for. A URL of any other kind is refused."""
    path = os.path.expanduser(os.fsdecode(name))
    scheme = storage.url_scheme(path)
    if not scheme or ("://" not in path and os.path.lexists(path)):
        return path
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    if f"{scheme}://" not in _URLS:
        storage.refuse_url(path, "Only s3://, gs://, az:// and hf://datasets/ are supported. Download the files.")
    bucket, slash, key = path.partition(":")[2].strip("/").partition("/")
    if scheme == "az":
        bucket = _azure_container(bucket)
    is_bucket = re.fullmatch(r"[^:@?]+(@\w+)?" if scheme == "az" else r"[^:@?]+", bucket)
    if not is_bucket or re.search(r"\?[\w-]+=", key):  # any other question mark is a glob's
        raise ValueError(
            f"Write the URL as {scheme}://BUCKET/PATH, with no credentials or query. Credentials are read from the "
            "environment."
        )
    return f"{scheme}://{bucket}{slash}{key}"


def absolute(location: str) -> str:
    return location if is_remote(location) else os.path.abspath(location)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if is_remote(folder) else os.path.join(folder, name)


def of(location: str) -> Store:
    """Returns the store of a folder of shards."""
    if location.startswith("hf://"):
        raise ValueError(f"{location} cannot hold token files, because hf:// is only for inputs. Use another location.")
    return objects.ObjectStore() if is_remote(location) else _LOCAL


def remote(url: str) -> Remote:
    """Returns the store of an input's URL."""
    return hub.Hub() if url.startswith("hf://") else objects.ObjectStore()


def each(location: str, function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`map`, for a function that makes small requests. In a store, several wait for their answers at once."""
    if not is_remote(location):
        return list(map(function, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))
