"""The corpora that a mix is made from."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe.corpus.mixing.markers import MarkerChange, Markers, reconcile
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import Layout


class Source(NamedTuple):
    folder: str
    content: manifest.Manifest
    first_file: int  # the mix's number for this source's first origin file
    change: MarkerChange = MarkerChange()

    @property
    def markers(self) -> Markers:
        return Markers.of(self.content)

    @property
    def tokens(self) -> int:
        """The number that it has with the markers of the mix."""
        return self.content["tokens"] + self.change.growth * self.content["documents"]

    @property
    def has_uneven_markers(self) -> bool:
        """Whether it is a stored mix in which only some documents have a BOS or an EOS, with no record of which."""
        return bool(self.content.get("mix", {}).get("uneven_markers"))

    @property
    def has_masks(self) -> bool:
        return manifest.has_masks(self.content)

    def text_files(self) -> list[int]:
        """Returns the mix's numbers for those of its origin files that held plain text."""
        own = manifest.text_files(self.content) if self.has_masks else range(len(manifest.origin_files(self.content)))
        return [self.first_file + number for number in own]

    def describe(self) -> dict[str, Any]:
        files = manifest.files_of(self.content)
        checksum = hashlib.sha256(json.dumps([file["sha256"] for file in files]).encode()).hexdigest()
        return {"path": self.folder, "format": "corpus", "bytes": sum(f["bytes"] for f in files), "sha256": checksum}


def identity(location: str) -> str:
    return location if stores.is_remote(location) else os.path.realpath(location)


def _require_one_tokenizer(sources: list[Source]) -> None:
    first = sources[0].content["tokenizer"]
    for source in sources:
        other = source.content["tokenizer"]
        if other["fingerprint"] != first["fingerprint"]:
            different = "a different " if other["name"] == first["name"] else ""
            raise ValueError(
                f"{sources[0].folder} was made with the tokenizer {first['name']}, and {source.folder} with "
                f"{different}{other['name']}. Their ids cannot be mixed; tokenize both with the same one."
            )


def _matches(location: str) -> list[str]:
    """No shell expands a glob on Windows."""
    if stores.is_remote(location) or os.path.lexists(location):
        return [location]
    return sorted(glob.glob(location)) or [location]


def open_sources(folders: Path | Iterable[Path], output: str) -> list[Source]:
    if isinstance(folders, Mapping):
        raise TypeError("Expected a list of folders, not a dict. Pass the weights in `weights`.")
    sources: dict[str, Source] = {}
    files = 0
    names = [folders] if isinstance(folders, (str, bytes, os.PathLike)) else folders
    for folder in (stores.absolute(match) for name in names for match in _matches(stores.locate(name))):
        if identity(folder) in sources:
            raise ValueError(f"{folder} is given twice. To repeat a corpus, give `weights` and `tokens`.")
        if identity(folder) == identity(output):
            raise ValueError(f"{folder} is both a source and the output. Choose another folder for the output.")
        content = manifest.load(folder)
        if faults := manifest.size_faults(folder, manifest.files_of(content)):
            raise ValueError(f"In {folder}, {faults[0]}. Restore it, or tokenize again into an empty folder.")
        sources[identity(folder)] = Source(folder, content, files)
        files += len(manifest.origin_files(content))
    if not sources:
        raise ValueError("There is nothing to mix. Give at least one folder that `fastbpe tokenize` wrote.")
    found = list(sources.values())
    _require_one_tokenizer(found)
    return found


def with_common_markers(sources: list[Source], layout: Layout, holdout: float) -> tuple[Markers, list[Source]]:
    """Returns the markers of the mix, and the sources with the change that each needs."""
    for source in sources:
        if source.has_uneven_markers and (holdout or len(sources) > 1):
            raise ValueError(
                f"The documents of {source.folder} do not all have the same BOS and EOS, so it cannot be combined "
                "with others or give a hold-out. Use the corpora that it was mixed from."
            )
    # A conversation has the markers that its template writes, and gets no others.
    common, changes = reconcile([source.markers for source in sources if not source.has_masks], layout)
    text_changes = iter(changes)
    changed = [source if source.has_masks else source._replace(change=next(text_changes)) for source in sources]
    return Markers(None, None) if layout.has_masks else common, changed
