"""From records to the documents' texts."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe import _core
from fastbpe._formats import limits
from fastbpe._util import lazy
from fastbpe.corpus.input.options import (
    BLOCK_BYTES,
    DEFAULT_FIELD,
    MAX_RECORD_BYTES,
    InputFile,
    Problem,
    ReadOptions,
    RecordBlock,
    Unreadable,
    missing_field,
)
from fastbpe.corpus.input.records import Divide, read_blocks
from fastbpe.corpus.input.sources import Path, find_sources

if TYPE_CHECKING:
    import orjson
else:
    orjson = lazy.Module("orjson")

_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "true or false", type(None): "null"}


class Texts(NamedTuple):
    texts: list[Any]  # str; or with `as_utf8`, bytes for a large record
    records: list[int]  # the record that each came from
    problems: list[Problem]


def _lenient_json(record: bytes) -> Any:
    """What orjson refuses and Python writes: lone surrogates and NaN. Joined files also have a mark on a later line."""
    try:
        return limits.load_json(record.rstrip(b"\r\n"), parse_int=float)
    except limits.OverLimit as error:
        raise Unreadable(str(error)) from None
    except json.JSONDecodeError as error:
        if record.count(0, 0, 64) > 4:
            raise Unreadable("the record is binary, or UTF-16 without a byte-order mark. Save it as UTF-8.") from None
        if error.doc[error.pos - 1 : error.pos] == "\r":
            raise Unreadable("the lines end in a bare carriage return. Save the file with LF or CRLF.") from None
        raise Unreadable(
            f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). JSONL has one whole object on "
            "each line; to read a file as plain text, give --input-format text."
        ) from None


def _json_parser(field: str) -> Callable[[bytes], str | None]:

    loads, JSONDecodeError = orjson.loads, orjson.JSONDecodeError

    def parse(record: bytes) -> str | None:
        if record[:1] == b"[":  # it may be a whole corpus, so it is not parsed
            raise Unreadable("the record is an array. JSONL has one object on each line; `jq -c '.[]'` writes that.")
        try:
            value = loads(record)
        except JSONDecodeError:
            if not record.removeprefix(b"\xef\xbb\xbf").strip():
                return None
            value = _lenient_json(record)
        if type(value) is not dict:
            kind = _JSON_TYPES.get(type(value), "a number")
            raise Unreadable(f"the record is {kind}. JSONL has one object on each line, with a field {field!r}.")
        text = value.get(field)
        if type(text) is str:
            return text
        if field not in value:
            raise Unreadable(missing_field(field, value))
        raise Unreadable(f"the field {field!r} is {_JSON_TYPES.get(type(text), 'a number')}, not a string.")

    return parse


def _line(record: bytes) -> str | None:
    return None if record.isspace() else record.removesuffix(b"\n").removesuffix(b"\r").decode()


def _separated(record: bytes) -> str | None:
    return None if not record or record.isspace() else record.decode()


def _parser(kind: str, reading: ReadOptions) -> Callable[[bytes], str | None]:
    """It gives None for a record that is only a gap between documents."""
    if kind == "jsonl":
        return _json_parser(reading.field)
    if reading.by_line(kind):
        return _line
    return _separated if kind == "text" and reading.separator else bytes.decode


def _large_text(record: bytes, kind: str, reading: ReadOptions, as_utf8: bool) -> str | bytes | None:
    """Saves memory: a str can take four times the text's size, and a JSON record's other values thirty times.

    None leaves the record to the usual parser.
    """
    if kind == "jsonl":
        text = _core.json_field(record, reading.field.encode(errors="surrogatepass"))
        if as_utf8 or text is None:
            return text
        return None if "\ufffd".encode() in text else text.decode()  # a str keeps its lone surrogates
    if not as_utf8 or not _core.is_utf8_bytes(record) or record.isspace():
        return None
    return record.removesuffix(b"\n").removesuffix(b"\r") if reading.by_line(kind) else record


def parse_block(block: RecordBlock, kind: str, reading: ReadOptions, *, as_utf8: bool = False) -> Texts:
    parse, limit = _parser(kind, reading), reading.max_record_bytes
    text: str | bytes | None
    texts, records, problems = result = Texts([], [], [])
    for number, record in enumerate(block.records, block.first):
        try:
            if not isinstance(record, bytes):
                problems.append(Problem(number, block.line(number), str(record)))
            elif len(record) > limit:
                raise Unreadable(reading.too_long(kind))
            else:
                text = _large_text(record, kind, reading, as_utf8) if len(record) > BLOCK_BYTES else None
                if text is not None or (text := parse(record)) is not None:
                    texts.append(text)
                    records.append(number)
        except Unreadable as cause:
            problems.append(Problem(number, block.line(number), str(cause)))
        except UnicodeDecodeError as error:
            line = block.line(number) + (kind != "parquet") * error.object.count(b"\n", 0, error.start)
            cause_text = (
                f"not valid UTF-8 ({error.reason}: 0x{error.object[error.start]:02X}). If it is text, save it as UTF-8."
            )
            problems.append(Problem(number, line, cause_text))
    return result


def read_batches(
    source: InputFile, reading: ReadOptions, divide: Divide | None = None, *, as_utf8: bool = False
) -> Iterator[tuple[list[Any], int]]:
    """Yields some documents at a time, with the stored bytes that they took. A bad record raises ValueError."""
    for block in read_blocks(source, reading, divide=divide):
        texts, _, problems = parse_block(block, source.kind, reading, as_utf8=as_utf8)
        if problems:
            raise ValueError(problems[0].describe(source))
        yield texts, block.consumed


def read_documents(
    inputs: Path | Iterable[Path],
    *,
    input_format: str | None = None,
    field: str = DEFAULT_FIELD,
    split: str = "file",
    separator: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Iterator[str]:
    """Yields the documents that `tokenize` would read from these files, folders and globs, in the same order.

    Args:
        input_format: "jsonl", "parquet" or "text". By default, each file's name decides.
        field: The JSON field or Parquet column that has the text.
        split: What one document of plain text is: a "file" or a "line".
        separator: The text between documents of plain text.
        max_record_bytes: The size limit of a record.

    Raises:
        ValueError: A record is invalid. The message names its file and line.

    Example:
        >>> _ = Path("in.jsonl").write_text('{"text": "hello"}')
        >>> list(fastbpe.corpus.read_documents("in.jsonl"))
        ['hello']
    """
    reading = ReadOptions(input_format, field, split, separator, max_record_bytes)
    sources = find_sources(inputs, reading)
    return (text for source in sources for texts, _ in read_batches(source, reading) for text in texts)
