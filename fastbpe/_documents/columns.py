"""One column of a Parquet or Arrow file, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastbpe._documents import mistakes
from fastbpe._documents.options import (
    BLOCK_BYTES,
    ReadOptions,
    RecordBlock,
    Unreadable,
    missing_field,
    null_record,
    raise_if_out_of_memory,
)
from fastbpe._documents.packed import Packed
from fastbpe._util import lazy

if TYPE_CHECKING:
    import pyarrow
    from pyarrow import ipc, parquet
else:
    pyarrow = lazy.Module("pyarrow")
    ipc = lazy.Module("pyarrow.ipc")
    parquet = lazy.Module("pyarrow.parquet")

_FEW_ROWS = 64  # for a column whose stored size says little of its rows' sizes
_ARROW_FILE = b"ARROW1"


def _names(schema: Any, field: str) -> list[str]:
    """Returns the name at each level of a field that may be nested, by the same rule as in JSON."""
    names: list[str] = []
    level = {one.name: one.type for one in reversed(list(schema))}
    rest = field
    while rest not in level:
        outer, dot, rest = rest.partition(".")
        if not dot or outer not in level or not pyarrow.types.is_struct(level[outer]):
            raise Unreadable(missing_field(field, [".".join([*names, name]) for name in reversed(level)]))
        level = {one.name: one.type for one in reversed(list(level[outer]))}
        names.append(outer)
    kind = level[rest]
    stored = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    if str(stored).removeprefix("large_").removesuffix("_view") not in ("string", "binary"):
        raise Unreadable(f"the field {field!r} holds {kind}, not text. Choose another with `field`.")
    return [*names, rest]


def _column(batch: Any, names: list[str]) -> Any:
    column = batch.column(batch.schema.names.index(names[0]))
    for name in names[1:]:
        column = column.flatten()[[one.name for one in column.type].index(name)]  # which keeps the parent's nulls
    return column


def _records(column: Any, skip_empty: bool) -> Sequence[bytes | Unreadable]:
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    column = column.cast(pyarrow.large_binary())  # nothing has checked that it is UTF-8
    if column.null_count or not len(column):
        null = null_record("the text is null", skip_empty)
        return [null if text is None else text for text in column.to_pylist()]
    _, offsets, data = column.buffers()
    return Packed(memoryview(data or b""), np.frombuffer(offsets, "i8", len(column) + 1, 8 * column.offset))


def _row_sizes(column: Any) -> Any:
    """Returns the bytes in each row. With a dictionary or views, many rows may share the same stored bytes."""
    if pyarrow.types.is_dictionary(column.type):
        sizes = np.append(_row_sizes(column.dictionary), 0)  # the last is for a column of nulls alone
        return sizes[np.asarray(column.indices.fill_null(0))]
    if not len(column):
        return np.zeros(0, np.int64)
    name = str(column.type)
    layout = column.buffers()[1]
    if name.endswith("_view"):  # each view has 16 bytes, and starts with the length
        return np.frombuffer(layout, "u4", 4 * len(column), 16 * column.offset)[::4]
    width = 8 if name.startswith("large_") else 4
    return np.diff(np.frombuffer(layout, f"i{width}", len(column) + 1, width * column.offset))


def _in_parts(column: Any) -> Iterator[Any]:
    """Yields slices that each take about half a block once their rows are copied out."""
    ends = np.cumsum(_row_sizes(column), dtype=np.int64)
    start = 0
    while start < len(column):
        end = int(ends.searchsorted(ends[start] + BLOCK_BYTES // 2, "right"))
        yield column[start:end]
        start = end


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


def _block(records: Sequence[bytes | Unreadable], row: int, consumed: int = 0) -> RecordBlock:
    return RecordBlock(records, row, None, consumed, "row")


def _group_batches(table: Any, number: int, index: int, path: str) -> Iterator[Any]:
    """Yields the rows of one group, in batches of about half a block."""
    group = table.metadata.row_group(number)
    column = group.column(index)
    rows = 1 + BLOCK_BYTES // 2 * group.num_rows // max(column.total_uncompressed_size, 1)
    if not column.has_dictionary_page and "DELTA_BYTE_ARRAY" not in column.encodings:
        yield from table.iter_batches(rows, [number], [path], use_threads=False)
        return
    # These encodings store a repeated text once, so only the rows that have been read show how large rows are.
    for batch in table.iter_batches(1, [number], [path], use_threads=False):
        fitting = 1 + BLOCK_BYTES // 2 * len(batch) // max(batch.get_total_buffer_size(), 1)
        table.reader.set_batch_size(min(rows, fitting, 4 * len(batch), _FEW_ROWS))
        yield batch


def _group_blocks(
    table: Any, number: int, index: int, names: list[str], row: int, skip_empty: bool
) -> Iterator[RecordBlock]:
    group = table.metadata.row_group(number)
    end = row + group.num_rows
    stored = sum(group.column(other).total_compressed_size for other in range(group.num_columns))
    try:
        for batch in _group_batches(table, number, index, ".".join(names)):
            for part in _in_parts(_column(batch, names)):
                yield _block(_records(part, skip_empty), row, stored * len(part) // group.num_rows)
                row += len(part)
    except _faults() as error:
        yield _block([_damage(error, f"the rows from here to {end} are damaged")], row)


def parquet_blocks(file: BinaryIO, reading: ReadOptions, span: tuple[int, int] | None) -> Iterator[RecordBlock]:
    field = reading.field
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
            yield _block([cause], 0)
        return
    index = [table.schema.column(index).path for index in range(len(table.schema))].index(field)
    end = 0
    last = file.seek(0, 2) - 1
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        row = end
        end = end + group.num_rows
        # Whatever a damaged file says, exactly one span must take the group.
        position = max(min(group.column(index).data_page_offset, last), 0)
        if row != end and (not span or span[0] <= position < span[1]):
            yield from _group_blocks(table, number, index, names, row, reading.skip_empty)


class _WatchedFile:
    """Notes when a read finds nothing. Arrow takes that for the end of a stream, even with no end marker."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.ran_out = False

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.ran_out = size > 0 and not data
        return data


def _arrow_tables(file: BinaryIO) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Yields each table's schema and batches.

    `datasets` writes Arrow's stream format, and Feather is its file format.
    """
    if _head(file).startswith(_ARROW_FILE):
        if not file.seekable():
            raise Unreadable("Arrow's file format cannot be read from a pipe. Save it to a file.")
        reader = ipc.open_file(file)
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        return
    while True:  # streams may have been joined, as by cat
        watched = _WatchedFile(file)
        stream = ipc.open_stream(watched)
        yield stream.schema, iter(stream)
        if watched.ran_out:
            raise Unreadable("the Arrow stream is truncated here: it has no end marker. Write or copy it again.")
        if not _head(file):
            return


def _arrow_columns(file: BinaryIO, field: str) -> Iterator[Any]:
    for schema, batches in _arrow_tables(file):
        names = _names(schema, field)
        for batch in batches:
            batch.validate()
            yield _column(batch, names)


def _as_binary(column: Any) -> Any:
    """Validation then leaves invalid UTF-8 to be a fault of its own row."""
    name = str(column.type)
    if name not in ("string", "large_string", "string_view"):
        return column
    return column.view(getattr(pyarrow, name.replace("string", "binary"))())


def arrow_blocks(file: BinaryIO, reading: ReadOptions) -> Iterator[RecordBlock]:
    row = position = 0
    try:
        for column in map(_as_binary, _arrow_columns(file, reading.field)):
            column.validate(full=True)  # Arrow trusts the offsets in a file
            for part in _in_parts(column):
                consumed = max(file.tell() - position, 0) if file.seekable() else 0
                yield _block(_records(part, reading.skip_empty), row, consumed)
                row += len(part)
                position += consumed
    except Unreadable as cause:
        yield _block([cause], row)
    except _faults() as error:
        yield _block([_damage(error, "this is not Arrow data, or it is truncated or damaged from here on")], row)
