"""The rule for a folder or a glob: it holds one kind of data, and whatever describes that data is left out."""

from __future__ import annotations

import os

from fastbpe._documents import names
from fastbpe._documents.listing import Found

_TITLES = {
    "text": "plain text", "csv": "tables", "tsv": "tables", "arrow": "Arrow", "jsonl": "JSON", "parquet": "Parquet",
}  # fmt: skip


def has_records(path: str) -> bool:
    return names.kind_by_name(path) not in (None, "text")


def _is_empty(found: Found) -> bool:
    return not (found.entry.size if found.entry else os.path.getsize(found.path))


def _data_files(files: list[Found], input_format: str | None) -> list[Found]:
    """Leaves out the descriptions, unless the user has asked for such files by a glob or as plain text."""
    if input_format == "text":
        return files
    if any(names.kind_by_name(found.path) == "arrow" for found in files):
        files = [found for found in files if not names.belongs_to_datasets(found.path)]
    beside_records = input_format is not None or any(has_records(found.path) for found in files)
    return [found for found in files if not (names.is_description(found.path) and (found.in_folder or beside_records))]


def _refuse_unknown(location: str, unknown: list[Found]) -> None:
    if paths := [found.path for found in unknown if not _is_empty(found)]:
        others = f", and of {len(paths) - 1:,} more," if len(paths) > 1 else ""
        raise ValueError(
            f"In {location}, the format of {paths[0]!r}{others} cannot be told from its name. Leave out such files "
            "with `exclude`, choose files with a glob such as 'FOLDER/**/*.txt', or read every file in one format "
            'with `input_format`, as in `input_format="text"`.'
        )


def _require_one_kind(location: str, chosen: list[tuple[Found, str]]) -> None:
    examples: dict[str, str] = {}
    for found, kind in chosen:
        examples.setdefault(_TITLES[kind], found.path)
    if len(examples) > 1:
        listed = " and ".join(f"{title} ({path!r})" for title, path in examples.items())
        raise ValueError(
            f"{location} holds more than one kind of data: {listed}. Choose with a glob such as 'FOLDER/**/*.jsonl' "
            "for each kind that you want, or leave files out with `exclude`."
        )


def with_kinds(location: str, files: list[Found], input_format: str | None, may_mix: bool) -> list[tuple[Found, str]]:
    """Returns the files to read among those that one input has led to, each with its format."""
    if [found.path for found in files] != [location]:
        files = _data_files(files, input_format)
    beside_records = not may_mix and any(has_records(found.path) for found in files)
    chosen = []
    unknown = []
    for found in files:
        kind = input_format or names.kind_by_name(found.path)
        if kind is None and (found.in_folder or beside_records):
            unknown.append(found)
        else:
            chosen.append((found, kind or "text"))
    _refuse_unknown(location, unknown)
    if not may_mix:
        _require_one_kind(location, chosen)
    return chosen
