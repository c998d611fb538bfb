"""The corpora that a mix is made from."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fastbpe._util.arguments import warn
from fastbpe.corpus import manifest, stores
from fastbpe.corpus.input.sources import Path


class Source(NamedTuple):
    folder: str
    content: manifest.Manifest
    first_file: int  # the mix's number for this source's first origin file

    @property
    def markers(self) -> tuple[bool, bool]:
        """Whether every document has a BOS, and an EOS."""
        return self.content["options"].get("bos") is not None, self.content["options"].get("eos") is not None

    @property
    def has_uneven_markers(self) -> bool:
        return bool(self.content.get("mix", {}).get("uneven_markers"))

    def describe(self) -> dict[str, Any]:
        files = manifest.files_of(self.content)
        checksum = hashlib.sha256(json.dumps([file["sha256"] for file in files]).encode()).hexdigest()
        return {"path": self.folder, "format": "corpus", "bytes": sum(f["bytes"] for f in files), "sha256": checksum}


def identity(location: str) -> str:
    return location if stores.is_remote(location) else os.path.realpath(location)


def _require_one_tokenizer(sources: list[Source]) -> None:
    first = sources[0].content["tokenizer"]
    for source in sources:
        if (other := source.content["tokenizer"])["fingerprint"] != first["fingerprint"]:
            different = "a different " if other["name"] == first["name"] else ""
            raise ValueError(
                f"{sources[0].folder} was made with the tokenizer {first['name']}, and {source.folder} with "
                f"{different}{other['name']}. Their ids cannot be mixed; tokenize both with the same one."
            )


def _matches(location: str) -> list[str]:
    """No shell expands a glob on Windows."""
    return ([] if stores.is_remote(location) or os.path.lexists(location) else sorted(glob.glob(location))) or [
        location
    ]


def open_sources(folders: Path | Iterable[Path], output: str) -> list[Source]:
    if isinstance(folders, Mapping):
        raise TypeError("Expected a list of folders, not a dict. Pass the weights in `weights`.")
    sources: dict[str, Source] = {}
    files = 0
    names = [folders] if isinstance(folders, (str, bytes, os.PathLike)) else folders
    for folder in (stores.absolute(match) for name in names for match in _matches(stores.locate(name))):
        if identity(folder) in sources:
            raise ValueError(f"{folder} is given twice. To repeat a corpus, give --weights and --tokens.")
        if identity(folder) == identity(output):
            raise ValueError(f"{folder} is both a source and the output. Choose another folder for the output.")
        content = manifest.load(folder)
        if faults := manifest.size_faults(folder, manifest.files_of(content)):
            raise ValueError(f"In {folder}, {faults[0]}. Restore it, or tokenize again into an empty folder.")
        sources[identity(folder)] = Source(folder, content, files)
        files += len(manifest.origin_files(content))
    if not sources:
        raise ValueError("There is nothing to mix. Give at least one folder that `fastbpe tokenize` wrote.")
    _require_one_tokenizer(found := list(sources.values()))
    return found


def common_markers(sources: list[Source]) -> dict[str, Any]:
    """The BOS and the EOS, each None unless all the sources have the same."""
    markers = {}
    for name in ("bos", "eos"):
        first, *others = (source.content["options"].get(name) for source in sources)
        markers[name] = first if others.count(first) == len(others) else None
        if others.count(first) < len(others):
            warn(f"The sources do not all have the same {name.upper()}. Each document keeps the markers that it has.")
    return markers


def have_uneven_markers(sources: list[Source]) -> bool:
    """Whether a mix of them could not record which of its documents have a BOS or an EOS."""
    markers = {(source.content["options"].get("bos"), source.content["options"].get("eos")) for source in sources}
    return len(markers) > 1 or any(source.has_uneven_markers for source in sources)
