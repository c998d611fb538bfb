"""Finding OpenAI's published rank files. Wherever one comes from, its SHA-256 is checked."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastbpe._formats.tiktoken.rank_file import RankFile
from fastbpe._util import folders, lazy, storage
from fastbpe._util.messages import Lines

if TYPE_CHECKING:
    from fastbpe._util import download as downloading
else:
    downloading = lazy.Module("fastbpe._util.download")

BASE_URL = "https://openaipublic.blob.core.windows.net/encodings/"
PUBLISHED = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}


def file_name(name: str) -> str:
    return f"{name}.tiktoken"


def url_of(name: str) -> str:
    return BASE_URL + file_name(name)


def _places(name: str) -> Iterator[str]:
    if own := folders.fetched():
        yield os.path.join(own, file_name(name))
    yield os.path.join(folders.PACKAGE_DATA, file_name(name))
    cached_name = folders.name_in_tiktoken_cache(url_of(name))
    if chosen := folders.chosen_tiktoken_cache():
        yield os.path.join(chosen, cached_name)
    yield os.path.join(folders.default_tiktoken_cache(), cached_name)
    yield os.path.join(folders.user_cache(), file_name(name))


def _is_published(name: str, file: RankFile) -> bool:
    return file.digest.hex() == PUBLISHED[name]


def read_checked(name: str, path: str) -> RankFile | None:
    """Returns None if the file is missing or is not the published one."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and _is_published(name, file := RankFile(path)):
            return file
    return None


def find(name: str) -> RankFile | None:
    return next(filter(None, (read_checked(name, path) for path in _places(name))), None)


def _download(name: str) -> RankFile:
    try:
        file = RankFile(url_of(name), downloading.download(url_of(name)))
    except downloading.DownloadError as error:
        damaged = [path for path in _places(name) if os.path.exists(path)]
        message = Lines(
            f"{name} is not on this machine. {error}",
            *(f"{path} was skipped: it is unreadable or has the wrong SHA-256." for path in damaged),
            f"On a machine with a network, run: fastbpe fetch {name} --dir FOLDER",
            "Then copy that folder here, and set FASTBPE_DIR to it.",
        )
        raise downloading.DownloadError(message) from None
    if not _is_published(name, file):
        raise ValueError(
            f"Hash mismatch for {file.source}: its SHA-256 is {file.digest.hex()}, not {PUBLISHED[name]}. "
            "A proxy may have changed it. Try again, or put the file in the folder that FASTBPE_DIR names."
        )
    return file


def obtain(name: str) -> RankFile:
    if file := find(name):
        return file
    file = _download(name)
    with contextlib.suppress(OSError):  # a read-only home costs only another download
        storage.write_atomically(os.path.join(folders.user_cache(), file_name(name)), file.read())
    return file


def fetch(name: str, folder: str) -> str:
    """Puts the file in a folder, and returns its path."""
    path = os.path.join(folder, file_name(name))
    if not read_checked(name, path):
        storage.write_atomically(path, (find(name) or _download(name)).read())
    return path
