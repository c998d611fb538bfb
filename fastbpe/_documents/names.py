"""What a file's name says about it."""

from __future__ import annotations

import os
import re

COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2")
_KINDS = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".jsonlines": "jsonl", ".json": "jsonl",
    ".parquet": "parquet", ".pq": "parquet", ".arrow": "arrow", ".feather": "arrow",
    ".csv": "csv", ".tsv": "tsv", ".txt": "text", ".text": "text",
}  # fmt: skip

# What operating systems, Office, Spark and Hadoop leave beside data. `_temporary` holds second copies of rows.
_LEFT_BY_PROGRAMS = re.compile(
    r"__MACOSX|lost\+found|Thumbs\.db|desktop\.ini|~\$.*"
    r"|_SUCCESS|_temporary|_(task_)?tmp(\..*)?|_(common_|spark_)?metadata|_(started|committed)_.*|.*_\$folder\$"
)
# A name in lower case, such as notice.txt or license_plates.txt, may well be a document.
_DESCRIPTION = re.compile(
    r"((?i:readme|licen[cs]e)|(README|LICEN[CS]E)[-_.][\w-]+|COPYING|NOTICE|CITATION|CHANGELOG|AUTHORS|CONTRIBUTING"
    r"|(?i:(md5|sha\d+|check)sums?))(?i:\.(txt|md|rst|cff|html|pdf))?"
    r"|.*\.(md5|sha\d+|crc)|dataset_infos?\.json"
)
# What `datasets` writes beside its Arrow files: their state, and the results of `map`.
_DATASETS_OWN = re.compile(r"(dataset_dict|state)\.json|cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")


def extension(path: str) -> str:
    """Returns the ending in lower case, apart from that of any compression."""
    stem, last = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSED else last


def kind_by_name(path: str) -> str | None:
    return _KINDS.get(extension(path))


def is_left_by_a_program(name: str) -> bool:
    return _LEFT_BY_PROGRAMS.fullmatch(name) is not None


def is_hidden(name: str) -> bool:
    return name.startswith(".") or is_left_by_a_program(name)


def is_description(path: str) -> bool:
    """Tells whether the file is about the data, as a README, a license or a list of checksums is."""
    name = os.path.basename(path)
    is_data = kind_by_name(name) not in (None, "text") and not name.startswith("dataset_info")
    return not is_data and _DESCRIPTION.fullmatch(name) is not None


def belongs_to_datasets(path: str) -> bool:
    return _DATASETS_OWN.fullmatch(os.path.basename(path)) is not None
