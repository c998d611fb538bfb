"""From records to the documents' texts."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents.options import (
    COLUMNAR,
    MAX_RECORD_BYTES,
    InputFile,
    Problem,
    ReadOptions,
    RecordBlock,
    Unreadable,
    missing_field,
    null_record,
)
from fastbpe._documents.packed import Packed
from fastbpe._documents.records import Divide, read_blocks
from fastbpe._documents.sources import Path, find_sources
from fastbpe._encoding.inputs import replace_surrogates
from fastbpe._formats.common import limits
from fastbpe._util.arrays import as_array

_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "true or false", type(None): "null"}
_WHOLE, _SEPARATED, _LINE, _JSON = range(4)  # the forms of record, as in `engine/records/records.pxi`


class Texts(NamedTuple):
    parts: list[Packed]
    records: npt.NDArray[np.int64]  # the record that each text came from
    problems: list[Problem]

    def decoded(self) -> list[str]:
        return [text for part in self.parts for text in part.decoded()]


def as_documents(texts: Iterable[Texts]) -> _core.Documents:
    return _core.BufferDocuments([(part.data, part.offsets) for one in texts for part in one.parts])


def _load_json(record: bytes) -> Any:
    """Files that were joined may have a byte-order mark on any line."""
    try:
        return limits.load_json(record.rstrip(b"\r\n"), parse_int=float)
    except limits.OverLimit as error:
        raise Unreadable(str(error)) from None
    except json.JSONDecodeError as error:
        if record.count(0, 0, 64) > 4:
            raise Unreadable(
                "the record is binary, or UTF-16 without a byte-order mark. Give `text_encoding`."
            ) from None
        if error.doc[error.pos - 1 : error.pos] == "\r":
            raise Unreadable("the lines end in a bare carriage return. Save the file with LF or CRLF.") from None
        raise Unreadable(
            f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). JSONL has one whole object on "
            'each line; to read a file as plain text, give `input_format="text"`.'
        ) from None


def _json_field(value: dict[str, Any], field: str, skip_empty: bool) -> str:
    rest = field
    while rest not in value:
        outer, dot, rest = rest.partition(".")
        if not dot or type(value.get(outer)) is not dict:
            found = field.removesuffix(outer + dot + rest)
            raise Unreadable(missing_field(field, [found + name for name in value]))
        value = value[outer]
    text = value[rest]
    if type(text) is str:
        return text
    if text is None:
        null = null_record(f"the field {field!r} is null, not a string", skip_empty)
        if isinstance(null, Unreadable):
            raise null
        return ""
    hint = f' For a field inside it, give `field="{field}.NAME"`.' if type(text) is dict else ""
    raise Unreadable(f"the field {field!r} is {_JSON_TYPES.get(type(text), 'a number')}, not a string.{hint}")


def parse_json(record: bytes, field: str, skip_empty: bool = False) -> str | None:
    """Parses a record in Python, as the ground truth for the native scanner. It returns None for a blank line."""
    if record[:1] == b"[":  # it may be a whole corpus, so it is not parsed
        raise Unreadable(f"the record is an array. It must be an object with a field {field!r}.")
    if not record.removeprefix(b"\xef\xbb\xbf").strip():
        return None
    value = _load_json(record)
    if type(value) is not dict:
        kind = _JSON_TYPES.get(type(value), "a number")
        raise Unreadable(f"the record is {kind}. It must be an object with a field {field!r}.")
    return _json_field(value, field, skip_empty)


def _undecodable(error: UnicodeDecodeError, kind: str, reading: ReadOptions) -> str:
    if reading.text_encoding and kind not in COLUMNAR:
        return f"not valid {reading.text_encoding.upper()}. Give another `text_encoding`."
    cause = f"not valid UTF-8 ({error.reason}: 0x{error.object[error.start]:02X})."
    if kind in (*COLUMNAR, "texts"):
        return f"{cause} If it is text, save it as UTF-8."
    return f'{cause} Name the encoding that it was saved in, as in `text_encoding="cp1252"` for Excel on Windows.'


def _parse_in_python(block: RecordBlock, index: int, kind: str, reading: ReadOptions) -> str | Problem | None:
    """Parses a record that the native code has left. Unless it is JSON, there is something wrong with it."""
    record = block.records[index]
    number = block.first + index
    if isinstance(record, Unreadable):
        return block.problem(number, str(record))
    if len(record) > reading.max_record_bytes:
        return block.problem(number, reading.too_long(kind))
    try:
        return parse_json(record, reading.field, reading.skip_empty) if kind == "jsonl" else record.decode()
    except Unreadable as cause:
        return block.problem(number, str(cause))
    except UnicodeDecodeError as error:
        problem = block.problem(number, _undecodable(error, kind, reading))
        if block.unit != "line":
            return problem
        return problem._replace(line=problem.line + error.object.count(b"\n", 0, error.start))


def _form(kind: str, reading: ReadOptions) -> int:
    if kind == "text":
        return _LINE if reading.split == "line" else _SEPARATED if reading.separator else _WHOLE
    return _JSON if kind == "jsonl" else _WHOLE


def parse_block(block: RecordBlock, kind: str, reading: ReadOptions, *, as_utf8: bool = False) -> Texts:
    """With `as_utf8`, a lone surrogate becomes U+FFFD. Otherwise the texts are only fit for `Texts.decoded`."""
    packed = block.records
    if not isinstance(packed, Packed):
        packed = Packed.of([b"\xff" if isinstance(record, Unreadable) else record for record in packed])  # not UTF-8
    field = reading.field.encode(errors="surrogatepass")
    limit = min(reading.max_record_bytes, 2**62)
    data, offsets, numbers, left = _core.extract_texts(
        packed.data, packed.offsets, _form(kind, reading), field, limit, reading.skip_empty, as_utf8
    )
    usual = Packed(memoryview(data), as_array(offsets, "i8"))
    records = as_array(numbers, "i8")
    parts = []
    added = []
    problems = []
    done = 0
    for index in left:
        text = _parse_in_python(block, index, kind, reading)
        if isinstance(text, Problem):
            problems.append(text)
        elif text is not None and (text or not reading.skip_empty):
            start = done
            done = int(records.searchsorted(index))
            text = replace_surrogates(text) if as_utf8 else text
            parts += [usual[start:done], Packed.of([text.encode(errors="surrogatepass")])]
            added.append(index)
    if added:
        usual = usual[done:]
        records = np.sort(np.append(records, added))
    return Texts([*parts, usual], records + block.first, problems)


def read_batches(
    source: InputFile, reading: ReadOptions, divide: Divide | None = None, *, as_utf8: bool = False
) -> Iterator[tuple[Texts, RecordBlock]]:
    """Yields some documents at a time, with their block. A bad record raises ValueError, unless it is to be skipped."""
    skipped = 0
    first = ""
    for block in read_blocks(source, reading, divide=divide):
        texts = parse_block(block, source.kind, reading, as_utf8=as_utf8)
        if texts.problems:
            first = first or texts.problems[0].describe(source)
            if reading.on_error == "stop":
                raise ValueError(first)
            skipped += len(texts.problems)
        yield texts, block
    if skipped:  # there is no folder here to list them in
        warnings.warn(f"Skipped {skipped:,} of the records. The first is at {first}", stacklevel=3)


def read_documents(
    inputs: Path | Iterable[Path],
    *,
    input_format: str | None = None,
    field: str | None = None,
    split: str | None = None,
    separator: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
    delimiter: str | None = None,
    quoting: str | None = None,
    text_encoding: str | None = None,
    skip_empty: bool = False,
    exclude: str | Iterable[str] = (),
    on_error: str = "stop",
) -> Iterator[str]:
    """Yields the documents that `tokenize` would read from these files, folders, globs and URLs, in the same order.

    Args:
        input_format: "jsonl", "json", "parquet", "arrow", "csv", "tsv" or "text". By default, each name decides.
        field: The JSON field or the column that has the text, by default "text". "doc.body" names a nested field.
        split: What one document of plain text is: a "file", which is the default, or a "line".
        separator: The text between documents of plain text.
        max_record_bytes: The size limit of a record.
        delimiter: The character between the cells of a CSV or TSV file. By default, the header decides.
        quoting: "excel" if quotes enclose a table's cells, or "none" if they are plain text.
        text_encoding: The codec of files that are not UTF-8 and have no byte-order mark, such as "cp1252".
        skip_empty: Whether to leave out the documents that are null or have no characters.
        exclude: Globs for the files and folders to leave out.
        on_error: What to do at a bad record: "stop", or "skip", which warns once for each such file.

    Raises:
        ValueError: A record is invalid, a folder holds several kinds of data, or an option has no effect.

    Example:
        >>> _ = Path("in.jsonl").write_text('{"text": "hello"}')
        >>> list(fastbpe.corpus.read_documents("in.jsonl"))
        ['hello']
    """
    reading = ReadOptions.of(
        input_format=input_format,
        field=field,
        split=split,
        separator=separator,
        max_record_bytes=max_record_bytes,
        delimiter=delimiter,
        quoting=quoting,
        text_encoding=text_encoding,
        skip_empty=skip_empty,
        on_error=on_error,
    )
    sources = find_sources(inputs, reading, exclude=exclude)
    return (text for source in sources for texts, _ in read_batches(source, reading) for text in texts.decoded())
