"""Choosing the files to read, and the format of each."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fastbpe._documents import kinds, listing, names, stores
from fastbpe._documents.listing import Found
from fastbpe._documents.options import COLUMNAR, DELIMITED, InputFile, ReadOptions

Path: TypeAlias = "str | os.PathLike[str]"
# The formats that each option is for, and what a message calls them.
_OPTION_FORMATS = {
    "field": (("jsonl", *COLUMNAR, *DELIMITED), "records; plain text has no fields"),
    "split": (("text",), "plain text"),
    "separator": (("text",), "plain text"),
    "delimiter": (DELIMITED, "CSV and TSV"),
    "quoting": (DELIMITED, "CSV and TSV"),
    "text_encoding": (("text", "jsonl", *DELIMITED), "plain text, JSON and tables"),
}


def _source(found: Found, kind: str) -> tuple[object, InputFile]:
    """Describes a file, with a key that is the same for every link to it."""
    path, _, entry = found
    if entry:
        return path, InputFile(path, kind, entry.size, etag=entry.etag, revision=entry.revision)
    status = None if path == "-" else os.stat(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return os.path.realpath(path), InputFile(path, kind, None)
    # Some mounted stores give every file the same inode number, but none of them has hard links.
    key = (status.st_dev, status.st_ino) if status.st_nlink > 1 and status.st_ino else os.path.realpath(path)
    return key, InputFile(path, kind, status.st_size, status.st_mtime_ns)


def _refuse_unused_options(sources: list[InputFile], reading: ReadOptions) -> None:
    """Any file can be read as plain text, so an option that does not fit it may be the only sign of a mistake."""
    if reading.conditions and (text := next((source for source in sources if source.kind == "text"), None)):
        raise ValueError(
            f"`where` tests the fields of records, and {text.name} is read as plain text. Leave the option out, or "
            "give another format with `input_format`."
        )
    for name, (formats, purpose) in _OPTION_FORMATS.items():
        if name in reading.given and not any(source.kind in formats for source in sources):
            raise ValueError(
                f"`{name}` has no effect, because it is for {purpose}. {sources[0].name} is read as "
                f"{sources[0].kind}. Leave the option out, or give another format with `input_format`."
            )


def _refuse_strays(sources: list[InputFile], locations: list[str]) -> None:
    """A shell turns `data/*` into a list of names, with the README and the scripts among them."""
    if not any(kinds.has_records(source.path) for source in sources):
        return
    named = set(locations)
    for path in (source.path for source in sources if source.path in named):
        if names.is_description(path) or not names.kind_by_name(path):
            raise ValueError(
                f"{path} would be read as a document of plain text, beside files of records. Leave it out, or name "
                "the folder instead. If it is a document, give it a name such as document.txt."
            )


def _without_excluded(locations: list[str], output: str | None, exclude: list[str]) -> list[list[Found]]:
    kept: list[list[Found]] = []
    used = set()
    for location, files in zip(locations, listing.expand(locations, output), strict=True):
        kept.append([])
        for found in files:
            matching = {pattern for pattern in exclude if listing.is_excluded(found.path, location, pattern)}
            used |= matching
            if not matching:
                kept[-1].append(found)
    for pattern in exclude:
        if pattern not in used and not names.is_hidden(os.path.basename(pattern.rstrip("/*"))):
            raise ValueError(f"`exclude` {pattern!r} has no effect, because it matches no file. Correct or remove it.")
    return kept


def _as_list(paths: Path | Iterable[Path]) -> list[Path]:
    if isinstance(paths, Mapping):
        raise TypeError("Expected a path or a list of paths, not a dict. Pass its values.")
    return [paths] if isinstance(paths, (str, bytes, os.PathLike)) else list(paths)


def find_sources(
    inputs: Path | Iterable[Path],
    reading: ReadOptions,
    *,
    exclude: Path | Iterable[Path] = (),
    output: str | None = None,
    may_mix: bool = False,
) -> list[InputFile]:
    """Returns each file once. Nothing is taken from `output`, a folder or a file.

    `may_mix` is for a command that reports on each file apart, so that a folder may hold several kinds of data.
    """
    locations = list(map(stores.locate, _as_list(inputs)))
    if len(locations) > 1:  # as a shell makes of `data/*`
        locations = [path for path in locations if not names.is_left_by_a_program(os.path.basename(path))]
    listed = _without_excluded(locations, output, list(map(stores.locate, _as_list(exclude))))
    unique: dict[object, InputFile] = {}
    for location, files in zip(locations, listed, strict=True):
        for found, kind in kinds.with_kinds(location, files, reading.input_format, may_mix):
            unique.setdefault(*_source(found, kind))
    sources = list(unique.values())
    if not sources:
        hint = ' To read files such as a README, give `input_format="text"`.' if any(listed) else ""
        raise ValueError(f"There are no files to read in {', '.join(locations) or '[]'}.{hint}")
    _refuse_unused_options(sources, reading)
    if not may_mix and not reading.input_format:
        _refuse_strays(sources, locations)
    return sources
