"""The arguments of the commands that read documents from files."""

from __future__ import annotations

import argparse
import decimal
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastbpe._encoding.outputs import count_each
from fastbpe._util import lazy
from fastbpe.core import Encoding, engine_of

if TYPE_CHECKING:
    from fastbpe._documents import documents as input_documents
    from fastbpe._documents import options as read_options
    from fastbpe._documents import sources as input_files
    from fastbpe._documents.options import InputFile, ReadOptions
else:
    read_options = lazy.Module("fastbpe._documents.options")
    input_files = lazy.Module("fastbpe._documents.sources")
    input_documents = lazy.Module("fastbpe._documents.documents")

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "0": "\0", "\\": "\\"}


def amount(text: str) -> int:
    """Reads a count such as 100000, 1e5, 100k or 64MB."""
    match = re.fullmatch(r"([0-9][0-9_]{0,30}(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?(?:([kmg]i?|t)b?)?", text.lower())
    value = decimal.Decimal(match[1]) * _SCALES[match[2] or ""] if match else 0
    if value < 1 or value != int(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, such as 5000, 100M or 2G")
    return int(value)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nrtf0\\])", lambda match: _ESCAPES[match[1]], text)


def add_reading(parser: argparse.ArgumentParser, *, max_record_bytes: str = "4GB") -> None:
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--input-format",
        choices=("jsonl", "json", "text", "parquet", "arrow", "csv", "tsv"),
        help="default: chosen by each file's name",
    )
    group.add_argument("--field", help="the JSON field or the column; doc.body is a nested one (default: text)")
    group.add_argument(
        "--delimiter", type=_unescaped, metavar="CHAR", help="of CSV and TSV (default: the header decides)"
    )
    group.add_argument("--quoting", choices=("none", "excel"), help="whether quotes enclose the cells of a table")
    group.add_argument("--text-encoding", metavar="CODEC", help="such as cp1252 (default: UTF-8)")
    group.add_argument(
        "--exclude", action="append", metavar="GLOB", help="files or folders to leave out; may be repeated"
    )
    group.add_argument(
        "--skip-empty", action="store_true", help="leave out documents that are null or have no characters"
    )
    group.add_argument(
        "--where",
        action="append",
        metavar="CONDITION",
        help="keep only the records that meet it, as in 'meta.score>=3'; may be repeated",
    )
    division = group.add_mutually_exclusive_group()
    division.add_argument(
        "--split",
        choices=("file", "line"),
        help="what counts as one document of plain text (default: file)",
    )
    division.add_argument(
        "--separator",
        type=_unescaped,
        metavar="TEXT",
        help=r"the text between documents of plain text, such as '\n\n'",
    )
    group.add_argument(
        "--max-record-bytes", type=amount, default=max_record_bytes, metavar="N", help="default: %(default)s"
    )
    group.add_argument(
        "--on-error", choices=("stop", "skip"), default="stop", help="what to do at a bad record (default: stop)"
    )


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in read_options.ReadOptions.__dataclass_fields__}


def find(names: list[str], arguments: argparse.Namespace, **options: Any) -> tuple[list[InputFile], ReadOptions]:

    reading = read_options.ReadOptions.of(**reading_options(arguments))
    return input_files.find_sources(names, reading, exclude=arguments.exclude or (), **options), reading


def batches(source: InputFile, reading: ReadOptions) -> Iterator[list[str]]:
    return (texts.decoded() for texts, _ in input_documents.read_batches(source, reading))


def count_tokens(source: InputFile, reading: ReadOptions, encoding: Encoding, allowed_special: Any) -> int:
    found = input_documents.read_batches(source, reading, as_utf8=True)
    documents = (input_documents.as_documents([texts]) for texts, _ in found if len(texts.records))
    return sum(int(count_each(engine_of(encoding), some, allowed_special, None).sum()) for some in documents)
