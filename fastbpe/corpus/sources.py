"""From files, folders and globs to a list of files, in an order that does not depend on the machine."""

from __future__ import annotations

import glob
import logging
import os
import stat
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from fastbpe.corpus.reading import Reading, Source

Path: TypeAlias = "str | os.PathLike[str]"
COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_KINDS = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".jsonlines": "jsonl", ".json": "jsonl",
    ".parquet": "parquet", ".pq": "parquet", ".txt": "text", ".text": "text",
}  # fmt: skip


def _kind_by_name(path: str) -> str | None:
    stem, extension = os.path.splitext(path.lower())
    return _KINDS.get(os.path.splitext(stem)[1] if extension in COMPRESSED else extension)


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


def _source(path: str, kind: str) -> Source:
    status = None if path == "-" else os.stat(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return Source(path, kind, None, 0)
    return Source(path, kind, status.st_size, status.st_mtime_ns)


def _check_plain_text(sources: list[Source], reading: Reading) -> None:
    """Any file can be read as text, so a README or a table may pass for a document."""
    plain = [source.path for source in sources if source.kind == "text"]
    if len(plain) == len(sources) and reading.field != "text":
        raise ValueError(
            f"{plain[0]} is read as plain text, which has no fields. For JSONL or Parquet, give --input-format."
        )
    if len(plain) < len(sources) and (odd := [path for path in plain if not _kind_by_name(path)]):
        logging.getLogger("fastbpe").warning(
            f"Reading {odd[0]!r}{f' and {len(odd) - 1:,} more' * (len(odd) > 1)} as plain text."
        )


def find_sources(inputs: Path | Iterable[Path], reading: Reading, *, output: str | None = None) -> list[Source]:
    """Each file once. Nothing is taken from the folder `output`."""
    names = [inputs] if isinstance(inputs, (str, bytes, os.PathLike)) else list(inputs)
    avoided = () if output is None else (os.path.realpath(output),)
    sources: dict[str, Source] = {}
    unknown = []
    for name in names:
        for path, in_folder in _expand(os.path.expanduser(os.fsdecode(name)), avoided):
            kind = reading.input_format or _kind_by_name(path)
            if in_folder and not kind:
                unknown.append(path)
            else:
                sources.setdefault(os.path.realpath(path), _source(path, kind or "text"))
    passed = [path for path in dict.fromkeys(unknown) if os.path.realpath(path) not in sources]
    note = passed and (
        f"Passed over {len(passed):,} {'file' if len(passed) == 1 else 'files'} not named as JSONL, Parquet or text, "
        f"such as {passed[0]!r}. To read such files, name them or give --input-format."
    )
    if not sources:
        raise ValueError(
            f"There are no files to read in {', '.join(map(os.fsdecode, names)) or '[]'}. {note or ''}".strip()
        )
    if note:
        logging.getLogger("fastbpe").warning(note)
    _check_plain_text(list(sources.values()), reading)
    return list(sources.values())
