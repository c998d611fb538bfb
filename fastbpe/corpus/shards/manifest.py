"""manifest.json: what a finished folder of shards holds, and what it was made from."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, TypedDict

from fastbpe._documents import stores
from fastbpe._formats.common import limits
from fastbpe._spec import stored
from fastbpe.core import Encoding, spec_of
from fastbpe.corpus.shards.layouts import LAYOUTS
from fastbpe.corpus.shards.layouts.base import MASK_ENDING, Layout

VERSION = 1
MASKS_VERSION = 2  # so that a release that knows no masks refuses the corpus
NAME = "manifest.json"
SKIPPED = "skipped.jsonl"
ORIGINS = "manifest.origins"
WORK = ".unfinished"
SINGLE_STEM = "tokens"
_ALL_ENDINGS = [MASK_ENDING, *(ending for layout in LAYOUTS.values() for ending in layout.endings.values())]
_ENDINGS = "|".join(map(re.escape, _ALL_ENDINGS))
OUR_FILES = re.compile(rf"(shard-\d+-\d+|{SINGLE_STEM})({_ENDINGS})|{re.escape(SKIPPED)}|{re.escape(ORIGINS)}")
# The tokens whose mask is true, the conversations that lost reasoning, and the documents that each filter left out.
COUNTS = ("trained_tokens", "lost_reasoning", "filtered_out", "too_short", "too_long")
_MIXED_SOURCE = {"path": str, "documents": int, "tokens": int, "passes": float}


class File(TypedDict):
    name: str
    bytes: int
    sha256: str


class Shard(TypedDict):
    documents: int
    tokens: int
    files: list[File]  # in the order of the layout's roles


class _Additions(TypedDict, total=False):
    origins: File  # a stored corpus may have none
    mix: dict[str, Any]  # only in a corpus that `mix` made
    counts: dict[str, int]  # of those in COUNTS that are not 0


class Manifest(_Additions):
    fastbpe_corpus: int
    tokenizer: dict[str, Any]
    options: dict[str, Any]
    documents: int
    tokens: int
    skipped: int
    skipped_list: File | None
    inputs: list[dict[str, Any]]
    shards: list[Shard]


def fingerprint(encoding: Encoding) -> str:
    return stored.fingerprint(spec_of(encoding))


def describe_file(file: BinaryIO, name: str, on_read: Callable[[int], None] = lambda size: None) -> File:
    digest = hashlib.sha256()
    buffer = memoryview(bytearray(1 << 20))
    size = 0
    file.seek(0)
    while count := file.readinto(buffer):  # type: ignore[attr-defined]
        digest.update(buffer[:count])
        size += count
        on_read(count)
    return File(name=name, bytes=size, sha256=digest.hexdigest())


def has_masks(manifest: Manifest) -> bool:
    return manifest["fastbpe_corpus"] == MASKS_VERSION


def all_counts(counts: Mapping[str, int], tokens: int, with_masks: bool) -> dict[str, int]:
    """Returns each of COUNTS. With no masks, every token is trained on."""
    found = {name: counts.get(name, 0) for name in COUNTS}
    return found if with_masks else found | {"trained_tokens": tokens}


def layout_of(manifest: Manifest) -> Layout:
    options = manifest["options"]
    return LAYOUTS[options["format"]](options["dtype"], manifest["tokenizer"]["name"], has_masks(manifest))


def files_by_role(layout: Layout, shard: Shard) -> dict[str, File]:
    return dict(zip(layout.files, shard["files"], strict=True))


def files_of(manifest: Manifest) -> list[File]:
    others = manifest["skipped_list"], manifest.get("origins")
    return [file for shard in manifest["shards"] for file in shard["files"]] + [file for file in others if file]


def origin_files(manifest: Manifest) -> list[str | None]:
    """Returns the files that the origins number. None stands for the documents whose origins were not recorded."""
    if "mix" in manifest:
        return list(manifest["mix"]["origin_files"])
    return [None, *(source["path"] for source in manifest["inputs"])]


def text_files(manifest: Manifest) -> list[int]:
    """Returns the numbers of the origin files whose documents are plain text, in a corpus with masks."""
    return list(manifest.get("mix", {}).get("text_files", []))


def size_fault(folder: str, file: File) -> str | None:
    size = stores.of(folder).size(stores.join(folder, file["name"]))
    if size is None:
        return f"{file['name']} is missing"
    return None if size == file["bytes"] else f"{file['name']} has {size:,} bytes instead of {file['bytes']:,}"


def size_faults(folder: str, files: list[File]) -> list[str]:
    return list(filter(None, stores.each(folder, lambda file: size_fault(folder, file), files)))


def _has_right_sizes(layout: Layout, shard: Shard) -> bool:
    sizes = {role: file["bytes"] for role, file in files_by_role(layout, shard).items()}
    return sizes == layout.file_sizes(shard["documents"], shard["tokens"])


def _has_right_types(manifest: Manifest) -> bool:
    counts = [manifest["skipped"], *manifest.get("counts", {}).values()]
    for shard in manifest["shards"]:
        counts += [shard["documents"], shard["tokens"]]
    mixed = manifest["mix"]["sources"] if "mix" in manifest else []
    return (
        all(type(count) is int and count >= 0 for count in counts)
        and all(isinstance(file["sha256"], str) and type(file["bytes"]) is int for file in files_of(manifest))
        and all(isinstance(manifest["tokenizer"][key], str) for key in ("name", "fingerprint"))
        and all(isinstance(source["path"], str) for source in manifest["inputs"])
        and all(isinstance(path, (str, type(None))) for path in origin_files(manifest))
        and type(manifest["tokenizer"]["n_vocab"]) is int
        and all(type(number) is int for number in text_files(manifest))
        and all({name: type(value) for name, value in source.items()} == _MIXED_SOURCE for source in mixed)
    )


def _adds_up(manifest: Manifest) -> bool:
    layout = layout_of(manifest)
    shards = manifest["shards"]
    names = [file["name"] for file in files_of(manifest)]
    return (
        _has_right_types(manifest)
        and layout.dtype_name in layout.dtypes
        and (layout.holds_masks or not layout.has_masks)
        and manifest["documents"] == sum(shard["documents"] for shard in shards)
        and manifest["tokens"] == sum(shard["tokens"] for shard in shards)
        and all(_has_right_sizes(layout, shard) for shard in shards)
        and all(map(OUR_FILES.fullmatch, names))
        and len(set(names)) == len(names)
    )


def load(folder: str) -> Manifest:
    store = stores.of(folder)
    path = stores.join(folder, NAME)
    if store.size(path) is None:
        if store.names(stores.join(folder, WORK)):
            raise ValueError(f"The job in {folder} is not finished. Wait for it, or run its command again to resume.")
        if store.names(stores.join(folder, "train")) and store.names(stores.join(folder, "validation")):
            raise FileNotFoundError(f"{folder} holds two corpora. Give its folder train, or validation.")
        raise FileNotFoundError(f"There is no {path}. Give the folder that `fastbpe tokenize` wrote.")
    data = store.read(path)
    try:
        manifest: Manifest = limits.load_json(data, most_values=math.inf)
        version = manifest["fastbpe_corpus"]
        if version in (VERSION, MASKS_VERSION) and _adds_up(manifest):
            return manifest
    except (ValueError, LookupError, TypeError, AttributeError):
        version = VERSION
    if version not in (VERSION, MASKS_VERSION):
        raise ValueError(
            f"{path} is in format {version!r}, and this release reads formats up to {MASKS_VERSION}. Upgrade fastbpe."
        )
    raise ValueError(f"{path} is damaged, or is not fastbpe's. Restore it, or use another folder.")
