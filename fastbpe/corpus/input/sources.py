"""Choosing the files to read, and the format of each."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fastbpe._util.arguments import warn
from fastbpe.corpus import stores
from fastbpe.corpus.input import listing
from fastbpe.corpus.input.listing import Found
from fastbpe.corpus.input.names import kind_by_name, table_by_name
from fastbpe.corpus.input.options import DELIMITED, InputFile, ReadOptions

Path: TypeAlias = "str | os.PathLike[str]"
_TITLES = {"text": "plain text", "csv": "CSV", "tsv": "TSV", "arrow": "Arrow", "jsonl": "JSONL", "parquet": "Parquet"}
# What `datasets` writes beside its data: descriptions, and the results of `map`.
_DATASETS_OWN = re.compile(r"(dataset_infos?|dataset_dict|state)\.json|cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")


def _kind(path: str, reading: ReadOptions) -> str | None:
    as_table = reading.field_given or reading.delimiter
    return reading.input_format or kind_by_name(path) or (table_by_name(path) if as_table else None)


def _source(found: Found, kind: str) -> tuple[object, InputFile]:
    """With a key that is the same for every link to the file."""
    path, _, entry = found
    if entry:
        return path, InputFile(path, kind, entry.size, etag=entry.etag, revision=entry.revision)
    status = None if path == "-" else os.stat(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return os.path.realpath(path), InputFile(path, kind, None)
    # Some mounted stores give every file the same inode number, but none of them has hard links.
    key = (status.st_dev, status.st_ino) if status.st_nlink > 1 and status.st_ino else os.path.realpath(path)
    return key, InputFile(path, kind, status.st_size, status.st_mtime_ns)


def _with_kinds(files: list[Found], reading: ReadOptions) -> list[tuple[Found, str | None]]:
    """The files of one input. Those of a folder that are to be skipped get None."""
    kinds = [(found, _kind(found.path, reading)) for found in files]
    if any(kind == "arrow" for _, kind in kinds) and len(files) > 1:
        kinds = [(found, kind) for found, kind in kinds if not _DATASETS_OWN.fullmatch(os.path.basename(found.path))]
    # A table beside other data is more often an index or a cache than a part of the corpus.
    wanted = {kind for _, kind in kinds} & {"jsonl", "parquet", "text"}
    if not wanted:
        wanted = {"arrow"} if any(kind == "arrow" for _, kind in kinds) else set(DELIMITED)
    return [
        (found, (kind or "text") if not found.in_folder or reading.input_format else kind if kind in wanted else None)
        for found, kind in kinds
    ]


def _some(paths: list[str]) -> str:
    return f"{paths[0]!r} and {len(paths) - 1:,} more" if len(paths) > 1 else repr(paths[0])


def _check_options(sources: list[InputFile], reading: ReadOptions) -> None:
    """Any file can be read as plain text, so an option that does not fit it is the only sign of a mistake."""
    plain = [source.path for source in sources if source.kind == "text"]
    tables = [] if reading.input_format else list(filter(table_by_name, plain))
    if reading.delimiter and not any(source.kind in DELIMITED for source in sources):
        raise ValueError(
            "--delimiter is for CSV and TSV, but no input is read as a table. Name the tables, or give "
            "--input-format csv."
        )
    if len(plain) == len(sources) and reading.field != "text":
        raise ValueError(f"{plain[0]} is read as plain text, which has no fields. Give its format with --input-format.")
    if len(plain) == len(sources) and reading.field_given:
        warn("--field has no effect, because every input is read as plain text.")
    if not plain and (reading.split == "line" or reading.separator):
        warn(f"{'--separator' if reading.separator else '--split'} has no effect, because no input is plain text.")
    if tables and len(plain) == len(sources) and reading.split == "file" and not reading.separator:
        warn(f"Reading {_some(tables)} as plain text: the whole table is one document. For a column, give --field.")


def _check_formats(sources: list[InputFile], named: set[str]) -> None:
    """Files that the user listed one by one, and whose names give their formats, may differ on purpose."""
    by_kind: dict[str, list[str]] = {kind: [] for kind in _TITLES}
    for source in sources:
        by_kind[source.kind].append(source.path)
    usual = max(reversed(by_kind), key=lambda kind: len(by_kind[kind]))
    for kind, paths in by_kind.items():
        odd = [p for p in paths if (kind == "text" and not kind_by_name(p)) or (kind != usual and p not in named)]
        if odd and len(paths) < len(sources):
            warn(f"The inputs mix formats: reading {_some(odd)} as {_TITLES[kind]}. To leave files out, use --exclude.")


def _files(locations: list[str], output: str | None, exclude: list[str]) -> list[list[Found]]:
    files: list[list[Found]] = []
    used = set()
    for location in locations:
        files.append([])
        for found in listing.expand(location, output):
            if matching := {pattern for pattern in exclude if listing.is_excluded(found.path, location, pattern)}:
                used |= matching
            else:
                files[-1].append(found)
    for pattern in exclude:
        if pattern not in used:
            warn(f"--exclude {pattern!r} has no effect, because it matches no file.")
    return files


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
    """Each file once. Nothing is taken from `output`, a folder or a file. With `may_mix`, formats may differ."""
    locations = list(map(stores.locate, _as_list(inputs)))
    sources: dict[object, InputFile] = {}
    unknown = []
    for files in _files(locations, output, list(map(os.fsdecode, _as_list(exclude)))):
        for one, kind in _with_kinds(files, reading):
            if kind:
                sources.setdefault(*_source(one, kind))
            else:
                unknown.append(one.path)
    taken = {os.path.realpath(source.path) for source in sources.values()} if unknown else set()
    passed = [path for path in dict.fromkeys(unknown) if os.path.realpath(path) not in taken]
    note = passed and (
        f"Skipped {len(passed):,} {'file' if len(passed) == 1 else 'files'} not named as JSONL, Parquet or text, "
        f"such as {passed[0]!r}. To read such files, name them or give --input-format."
    )
    if not sources:
        raise ValueError(f"There are no files to read in {', '.join(locations) or '[]'}. {note or ''}".strip())
    if note:
        warn(note)
    found = list(sources.values())
    _check_options(found, reading)
    _check_formats(found, {source.path for source in found} if may_mix else set(locations))
    return found
