"""One column of a Parquet or Arrow file, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastbpe._util import lazy
from fastbpe.corpus.input import mistakes
from fastbpe.corpus.input.options import BLOCK_BYTES, RecordBlock, Unreadable, missing_field, raise_if_out_of_memory
from fastbpe.corpus.input.packed import Packed

if TYPE_CHECKING:
    import pyarrow
    from pyarrow import ipc, parquet
else:
    pyarrow = lazy.Module("pyarrow")
    ipc = lazy.Module("pyarrow.ipc")
    parquet = lazy.Module("pyarrow.parquet")

_NULL = Unreadable("the text is null.")
_FEW_ROWS = 64  # a dictionary-encoded column's stored size says little of its rows' sizes
_ARROW_FILE = b"ARROW1"


def _names(schema: Any, field: str) -> list[str]:
    """The name at each level of a field that may be nested, by the same rule as in JSON."""
    names: list[str] = []
    level, rest = {one.name: one.type for one in reversed(list(schema))}, field
    while rest not in level:
        outer, dot, rest = rest.partition(".")
        if not dot or outer not in level or not pyarrow.types.is_struct(level[outer]):
            raise Unreadable(missing_field(field, [".".join([*names, name]) for name in reversed(level)]))
        level = {one.name: one.type for one in reversed(list(level[outer]))}
        names.append(outer)
    kind = level[rest]
    stored = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    if str(stored).removeprefix("large_").removesuffix("_view") not in ("string", "binary"):
        raise Unreadable(f"the field {field!r} holds {kind}, not text. Choose another with --field.")
    return [*names, rest]


def _column(batch: Any, names: list[str]) -> Any:
    column = batch.column(batch.schema.names.index(names[0]))
    for name in names[1:]:
        column = column.flatten()[[one.name for one in column.type].index(name)]  # which keeps the parent's nulls
    return column


def _records(column: Any) -> Sequence[bytes | Unreadable]:
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    column = column.cast(pyarrow.large_binary())  # nothing has checked that it is UTF-8
    if column.null_count or not len(column):
        return [_NULL if text is None else text for text in column.to_pylist()]
    _, offsets, data = column.buffers()
    return Packed(memoryview(data or b""), np.frombuffer(offsets, "i8", len(column) + 1, 8 * column.offset))


def _damage(error: Exception, loss: str) -> Unreadable:
    if getattr(error, "errno", None) or isinstance(error, MemoryError):
        raise error
    raise_if_out_of_memory(error)
    return Unreadable(f"{loss} ({str(error).strip()}). Download or copy the file again.")


def _faults() -> tuple[type[Exception], ...]:
    return pyarrow.ArrowException, OSError, UnicodeDecodeError


def _head(file: BinaryIO) -> bytes:
    head: bytes = file.peek(mistakes.HEAD_BYTES)  # type: ignore[attr-defined]
    if head.startswith(mistakes.LFS_POINTER):
        raise Unreadable(mistakes.LFS_MESSAGE)
    return head


def _group_blocks(table: Any, number: int, index: int, names: list[str], row: int) -> Iterator[RecordBlock]:
    group = table.metadata.row_group(number)
    column, end = group.column(index), row + group.num_rows
    stored = sum(group.column(other).total_compressed_size for other in range(group.num_columns))
    rows = 1 + BLOCK_BYTES // 2 * group.num_rows // max(column.total_uncompressed_size, 1)
    rows = min(rows, _FEW_ROWS) if column.has_dictionary_page else rows
    try:
        for batch in table.iter_batches(rows, [number], [".".join(names)], use_threads=False):
            yield RecordBlock(_records(_column(batch, names)), row, None, stored * len(batch) // group.num_rows)
            row += len(batch)
    except _faults() as error:
        yield RecordBlock([_damage(error, f"the rows from here to {end} are damaged")], row, None, 0)


def parquet_blocks(file: BinaryIO, field: str, span: tuple[int, int] | None) -> Iterator[RecordBlock]:
    try:
        if not file.seekable():
            raise Unreadable("Parquet cannot be read from a pipe. Save it to a file.")
        try:
            _head(file)
            table = parquet.ParquetFile(
                file, buffer_size=2 * BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            names = _names(table.schema_arrow, field)
        except _faults() as error:
            raise _damage(error, "this is not a complete Parquet file, or it has been compressed") from None
    except Unreadable as cause:
        if not span or not span[0]:
            yield RecordBlock([cause], 0, None, 0)
        return
    index = [table.schema.column(index).path for index in range(len(table.schema))].index(field)
    end, last = 0, file.seek(0, 2) - 1
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        row, end = end, end + group.num_rows
        # Whatever a damaged file says, exactly one span must take the group.
        position = max(min(group.column(index).data_page_offset, last), 0)
        if row != end and (not span or span[0] <= position < span[1]):
            yield from _group_blocks(table, number, index, names, row)


def _arrow_tables(file: BinaryIO) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Each one's schema and batches. `datasets` writes Arrow's stream format, and Feather is its file format."""
    if _head(file).startswith(_ARROW_FILE):
        if not file.seekable():
            raise Unreadable("Arrow's file format cannot be read from a pipe. Save it to a file.")
        reader = ipc.open_file(file)
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        return
    while True:  # streams may have been joined, as by cat
        stream = ipc.open_stream(file)
        yield stream.schema, iter(stream)
        if not _head(file):
            return


def _arrow_columns(file: BinaryIO, field: str) -> Iterator[Any]:
    for schema, batches in _arrow_tables(file):
        names = _names(schema, field)
        for batch in batches:
            batch.validate()
            yield _column(batch, names)


def arrow_blocks(file: BinaryIO, field: str) -> Iterator[RecordBlock]:
    row = position = 0
    try:
        for column in _arrow_columns(file, field):
            if str(column.type).endswith("string"):  # invalid UTF-8 is a fault of its own row
                column = column.view(pyarrow.large_binary() if str(column.type)[0] == "l" else pyarrow.binary())
            column.validate(full=True)  # Arrow trusts the offsets in a file
            is_dictionary = pyarrow.types.is_dictionary(column.type)
            rows = _FEW_ROWS if is_dictionary else 1 + BLOCK_BYTES // 2 * len(column) // max(column.nbytes, 1)
            for start in range(0, len(column), rows):
                consumed = max(file.tell() - position, 0) if file.seekable() else 0
                yield RecordBlock(records := _records(column[start : start + rows]), row, None, consumed)
                row, position = row + len(records), position + consumed
    except Unreadable as cause:
        yield RecordBlock([cause], row, None, 0)
    except _faults() as error:
        yield RecordBlock([_damage(error, "this is not Arrow data, or it is damaged from here on")], row, None, 0)
