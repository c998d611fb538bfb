"""From records to the documents' texts."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._documents.conditions import EXCLUDED, KEPT
from fastbpe._documents.json_records import parse_json
from fastbpe._documents.options import (
    COLUMNAR,
    MAX_RECORD_BYTES,
    Excluded,
    InputFile,
    Problem,
    ReadOptions,
    RecordBlock,
    Unreadable,
)
from fastbpe._documents.packed import Packed
from fastbpe._documents.records import Divide, read_blocks
from fastbpe._documents.sources import Path, find_sources
from fastbpe._encoding.inputs import replace_surrogates
from fastbpe._util.arrays import as_array

T = TypeVar("T")
_WHOLE, _SEPARATED, _LINE, _JSON = range(4)  # the forms of record, as in `engine/records/records.pxi`


class Texts(NamedTuple):
    parts: list[Packed]
    records: npt.NDArray[np.int64]  # the record that each text came from
    problems: list[Problem]
    excluded: npt.NDArray[np.int64]  # the records that `where` has left out

    def decoded(self) -> list[str]:
        return [text for part in self.parts for text in part.decoded()]


def as_documents(texts: Iterable[Texts]) -> _core.Documents:
    return _core.BufferDocuments([(part.data, part.offsets) for one in texts for part in one.parts])


def _undecodable(error: UnicodeDecodeError, kind: str, reading: ReadOptions) -> str:
    if reading.text_encoding and kind not in COLUMNAR:
        return f"not valid {reading.text_encoding.upper()}. Give another `text_encoding`."
    cause = f"not valid UTF-8 ({error.reason}: 0x{error.object[error.start]:02X})."
    if kind in (*COLUMNAR, "texts"):
        return f"{cause} If it is text, save it as UTF-8."
    return f'{cause} Name the encoding that it was saved in, as in `text_encoding="cp1252"` for Excel on Windows.'


def parse_in_python(
    block: RecordBlock, index: int, kind: str, reading: ReadOptions, parse: Callable[[bytes], T]
) -> T | Problem | Excluded:
    """Returns what `parse` makes of one record, or why it cannot."""
    record = block.records[index]
    number = block.first + index
    if isinstance(record, Unreadable):
        return record if isinstance(record, Excluded) else block.problem(number, str(record))
    if len(record) > reading.max_record_bytes:
        return block.problem(number, reading.too_long(kind))
    try:
        return parse(record)
    except Excluded:
        return Excluded()
    except Unreadable as cause:
        return block.problem(number, str(cause))
    except UnicodeDecodeError as error:
        problem = block.problem(number, _undecodable(error, kind, reading))
        if block.unit != "line":
            return problem
        return problem._replace(line=problem.line + error.object.count(b"\n", 0, error.start))


def _text_of(kind: str, reading: ReadOptions, record: bytes) -> str | None:
    """Parses a record that the native code has left. Unless it is JSON, there is something wrong with it."""
    if kind != "jsonl":
        return record.decode()
    return parse_json(record, reading.field, reading.skip_empty, reading.conditions)


def _verdicts(block: RecordBlock, packed: Packed, kind: str, reading: ReadOptions) -> npt.NDArray[np.uint8]:
    """The readers of tables have tested the conditions already."""
    if not reading.conditions:
        return np.zeros(len(packed), np.uint8)
    if kind != "jsonl":
        return np.array([EXCLUDED if isinstance(one, Excluded) else KEPT for one in block.records], np.uint8)
    conditions = tuple(condition.for_engine() for condition in reading.conditions)
    limit = min(reading.max_record_bytes, 2**62)
    return as_array(_core.judge_records(packed.data, packed.offsets, conditions, limit), "u1")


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
    verdicts = _verdicts(block, packed, kind, reading)
    data, offsets, numbers, left = _core.extract_texts(
        packed.data, packed.offsets, _form(kind, reading), field, limit, reading.skip_empty, as_utf8, verdicts
    )
    usual = Packed(memoryview(data), as_array(offsets, "i8"))
    records = as_array(numbers, "i8")
    parts = []
    added = []
    problems = []
    done = 0
    for index in left:
        text = parse_in_python(block, index, kind, reading, functools.partial(_text_of, kind, reading))
        if isinstance(text, Excluded):
            verdicts[index] = EXCLUDED
        elif isinstance(text, Problem):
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
    return Texts([*parts, usual], records + block.first, problems, np.flatnonzero(verdicts == EXCLUDED) + block.first)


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
    where: str | Iterable[str] = (),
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
        where: Conditions that a record must meet, such as "meta.score>=3".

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
        where=where,
    )
    sources = find_sources(inputs, reading, exclude=exclude)
    return (text for source in sources for texts, _ in read_batches(source, reading) for text in texts.decoded())
