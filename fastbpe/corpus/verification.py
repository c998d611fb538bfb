"""Checking a finished folder against its manifest."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe._util import cpus
from fastbpe._util.messages import Lines
from fastbpe._util.progress import Progress
from fastbpe.core import Encoding
from fastbpe.corpus.shards import manifest


def require_tokenizer(folder: str, stored: manifest.Manifest, encoding: Encoding) -> None:
    if manifest.fingerprint(encoding) != (made_with := stored["tokenizer"])["fingerprint"]:
        raise ValueError(
            f"{folder} was made with another tokenizer ({made_with['name']}), not with this {encoding.name}. "
            "If it is the same model, an earlier release of fastbpe may have made the corpus and read the model's "
            "special tokens or EOS incorrectly. In that case, tokenize again, or leave out `encoding`."
        )


def verify(folder: Path, encoding: EncodingOrName | None = None, *, progress: bool = False) -> manifest.Manifest:
    """Checks every byte of a corpus against its manifest, and returns the manifest.

    Args:
        folder: A path, or the URL of a folder in an object store.
        encoding: If given, the corpus must have been made with this tokenizer.

    Raises:
        ValueError: The corpus is damaged, or was made with another tokenizer. The message lists every problem.

    Example:
        >>> _ = Path("in.txt").write_text("hello world")
        >>> _ = fastbpe.corpus.tokenize("in.txt", "tokens", enc)
        >>> fastbpe.corpus.verify("tokens", enc)["documents"]
        1
    """
    place = stores.locate(folder)
    store = stores.of(place)
    stored = manifest.load(place)
    files = manifest.files_of(stored)
    if encoding is not None:
        require_tokenizer(place, stored, as_encoding(encoding))

    stop = threading.Event()

    def on_read(size: int) -> None:
        if stop.is_set():
            raise CancelledError
        bar.advance(size)

    def check(file: manifest.File) -> str | None:
        if fault := manifest.size_fault(place, file):
            return fault
        with store.open(stores.join(place, file["name"])) as opened:
            found = manifest.describe_file(opened, file["name"], on_read)
        return None if found["sha256"] == file["sha256"] else f"{file['name']} has the wrong checksum"

    total = sum(file["bytes"] for file in files)
    with Progress("verifying", total, shown=progress) as bar, ThreadPoolExecutor(cpus.default_threads()) as pool:
        try:
            faults = list(filter(None, pool.map(check, files)))
        finally:
            stop.set()
    # A trainer that finds its shards by a glob would read these too.
    strays = set(filter(manifest.OUR_FILES.fullmatch, store.names(place))) - {file["name"] for file in files}
    faults += [f"{name} is not in the manifest" for name in sorted(strays)]
    if faults:
        title = f"{place} differs from its manifest. Restore these files, or tokenize again:"
        raise ValueError(Lines(title, *(f"  {fault}" for fault in faults)))
    return stored
