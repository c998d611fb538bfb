"""From files, folders and globs to a list of files, in an order that does not depend on the machine."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from fastbpe._util import storage
from fastbpe._util.arguments import warn
from fastbpe.corpus.input.options import InputFile, ReadOptions

Path: TypeAlias = "str | os.PathLike[str]"
COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_KINDS = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".jsonlines": "jsonl", ".json": "jsonl",
    ".parquet": "parquet", ".pq": "parquet", ".txt": "text", ".text": "text",
}  # fmt: skip
_TABLES = (".csv", ".tsv")
_TITLES = {"jsonl": "JSONL", "parquet": "Parquet", "text": "plain text"}


def _extension(path: str) -> str:
    stem, extension = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSED else extension


def kind_by_name(path: str) -> str | None:
    return _KINDS.get(_extension(path))


def _walk(folder: str, avoided: tuple[str, ...]) -> Iterator[str]:
    """`avoided` holds the folders above, so that a link cannot lead round in a circle."""
    if (real := os.path.realpath(folder)) in avoided:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: os.fsencode(entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "_SUCCESS", "lost+found"):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, (*avoided, real))
        elif entry.is_file() or not os.path.exists(entry.path):  # a broken link must be reported
            yield entry.path


def _expand(name: str, avoided: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Yields each file, and whether it was only found in a folder."""
    if not os.path.lexists(name):
        storage.refuse_url(name)
    matches = [name]
    if not os.path.lexists(name) and glob.escape(name) != name:
        inside = tuple(folder + os.sep for folder in avoided)
        matches = [path for path in glob.glob(name, recursive=True) if not os.path.realpath(path).startswith(inside)]
        matches.sort(key=lambda path: os.fsencode(path).split(b"/"))
        if not matches:
            raise ValueError(f"No file matches {name!r}.")
    for path in matches:
        if path != "-" and os.path.isdir(path):
            yield from ((found, True) for found in _walk(path, avoided))
        else:
            yield path, False


def _source(path: str, kind: str) -> tuple[object, InputFile]:
    """With a key that is the same for every link to the file."""
    status = None if path == "-" else os.stat(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return os.path.realpath(path), InputFile(path, kind, None, 0)
    # Some mounted stores give every file the same inode number, but none of them has hard links.
    key = (status.st_dev, status.st_ino) if status.st_nlink > 1 and status.st_ino else os.path.realpath(path)
    return key, InputFile(path, kind, status.st_size, status.st_mtime_ns)


def _some(paths: list[str]) -> str:
    return f"{paths[0]!r} and {len(paths) - 1:,} more" if len(paths) > 1 else repr(paths[0])


def _check_options(sources: list[InputFile], reading: ReadOptions) -> None:
    """Any file can be read as plain text, so an option that does not fit it is the only sign of a mistake."""
    plain = [source.path for source in sources if source.kind == "text"]
    tables = [] if reading.input_format else [path for path in plain if _extension(path) in _TABLES]
    if tables and reading.field_given:
        raise ValueError(
            f"{tables[0]} would be read as plain text, which has no fields. CSV and TSV are not supported; convert "
            "the table to JSONL or Parquet."
        )
    if len(plain) == len(sources) and reading.field != "text":
        raise ValueError(
            f"{plain[0]} is read as plain text, which has no fields. For JSONL or Parquet, give --input-format."
        )
    if len(plain) == len(sources) and reading.field_given:
        warn("--field has no effect, because every input is read as plain text.")
    if not plain and (reading.split == "line" or reading.separator):
        warn(f"{'--separator' if reading.separator else '--split'} has no effect, because no input is plain text.")
    if tables and len(plain) == len(sources) and reading.split == "file" and not reading.separator:
        warn(f"Reading {_some(tables)} as plain text: the whole table is one document.")


def _check_formats(sources: list[InputFile], named: set[str]) -> None:
    """Files that the user listed one by one, and whose names give their formats, may differ on purpose."""
    by_kind: dict[str, list[str]] = {"text": [], "jsonl": [], "parquet": []}
    for source in sources:
        by_kind[source.kind].append(source.path)
    usual = max(reversed(by_kind), key=lambda kind: len(by_kind[kind]))
    for kind, paths in by_kind.items():
        odd = [path for path in paths if not kind_by_name(path) or (kind != usual and path not in named)]
        if odd and len(paths) < len(sources):
            warn(f"The inputs mix formats: reading {_some(odd)} as {_TITLES[kind]}. To leave files out, use a glob.")


def find_sources(
    inputs: Path | Iterable[Path], reading: ReadOptions, *, output: str | None = None, may_mix: bool = False
) -> list[InputFile]:
    """Each file once. Nothing is taken from `output`, a folder or a file. With `may_mix`, formats may differ."""
    if isinstance(inputs, Mapping):
        raise TypeError("inputs must be a path or a list of paths, not a dict. Pass its values.")
    names = list(map(os.fsdecode, [inputs] if isinstance(inputs, (str, bytes, os.PathLike)) else inputs))
    avoided = () if output is None else (os.path.realpath(output),)
    sources: dict[object, InputFile] = {}
    unknown = []
    for name in names:
        for path, in_folder in _expand(expanded := os.path.expanduser(name), avoided):
            kind = reading.input_format or kind_by_name(path)
            if avoided and os.path.realpath(path) in avoided:
                if path == expanded:
                    raise ValueError(f"{path} is both an input and the output. Choose another name for the output.")
            elif in_folder and not kind:
                unknown.append(path)
            else:
                sources.setdefault(*_source(path, kind or "text"))
    taken = {os.path.realpath(source.path) for source in sources.values()} if unknown else set()
    passed = [path for path in dict.fromkeys(unknown) if os.path.realpath(path) not in taken]
    note = passed and (
        f"Skipped {len(passed):,} {'file' if len(passed) == 1 else 'files'} not named as JSONL, Parquet or text, "
        f"such as {passed[0]!r}. To read such files, name them or give --input-format."
    )
    if not sources:
        raise ValueError(f"There are no files to read in {', '.join(names) or '[]'}. {note or ''}".strip())
    if note:
        warn(note)
    found = list(sources.values())
    _check_options(found, reading)
    _check_formats(found, {source.path for source in found} if may_mix else set(map(os.path.expanduser, names)))
    return found
