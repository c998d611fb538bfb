"""The rows of a Parquet or Arrow file, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from fastbpe._documents import mistakes
from fastbpe._documents.column_records import Selection
from fastbpe._documents.options import (
    BLOCK_BYTES,
    ReadOptions,
    RecordBlock,
    Unreadable,
    raise_if_out_of_memory,
)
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


def _group_batches(table: Any, number: int, leaves: list[int], paths: list[str]) -> Iterator[Any]:
    """Yields the rows of one group, in batches of about half a block."""
    group = table.metadata.row_group(number)
    columns = list(map(group.column, leaves))
    rows = 1 + BLOCK_BYTES // 2 * group.num_rows // max(sum(one.total_uncompressed_size for one in columns), 1)
    if not any(one.has_dictionary_page or "DELTA_BYTE_ARRAY" in one.encodings for one in columns):
        yield from table.iter_batches(rows, [number], paths, use_threads=False)
        return
    # These encodings store a repeated text once, so only the rows that have been read show how large rows are.
    for batch in table.iter_batches(1, [number], paths, use_threads=False):
        fitting = 1 + BLOCK_BYTES // 2 * len(batch) // max(batch.get_total_buffer_size(), 1)
        table.reader.set_batch_size(min(rows, fitting, 4 * len(batch), _FEW_ROWS))
        yield batch


def _group_blocks(table: Any, number: int, leaves: list[int], selection: Selection, row: int) -> Iterator[RecordBlock]:
    group = table.metadata.row_group(number)
    end = row + group.num_rows
    stored = sum(group.column(other).total_compressed_size for other in range(group.num_columns))
    try:
        for batch in _group_batches(table, number, leaves, selection.all_paths):
            for records in selection.records(batch):
                yield _block(records, row, stored * len(records) // group.num_rows)
                row += len(records)
    except _faults() as error:
        yield _block([_damage(error, f"the rows from here to {end} are damaged")], row)


def _leaves(table: Any, paths: list[str]) -> list[int]:
    """Returns the numbers of the stored columns that hold these fields."""
    stored = [table.schema.column(index).path for index in range(len(table.schema))]
    exact = [stored.index(path) for path in paths if path in stored]
    prefixes = tuple(f"{path}." for path in paths if path not in stored)
    return exact + [index for index, path in enumerate(stored) if path.startswith(prefixes)]


def parquet_blocks(file: BinaryIO, reading: ReadOptions, span: tuple[int, int] | None) -> Iterator[RecordBlock]:
    try:
        if not file.seekable():
            raise Unreadable("Parquet cannot be read from a pipe. Save it to a file.")
        try:
            _head(file)
            table = parquet.ParquetFile(
                file, buffer_size=2 * BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            selection = Selection(table.schema_arrow, reading)
        except _faults() as error:
            raise _damage(error, "this is not a complete Parquet file, or it has been compressed") from None
    except Unreadable as cause:
        if not span or not span[0]:
            yield _block([cause], 0)
        return
    leaves = _leaves(table, selection.paths)
    end = 0
    last = file.seek(0, 2) - 1
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        row = end
        end = end + group.num_rows
        # Whatever a damaged file says, exactly one span must take the group.
        position = max(min(group.column(leaves[0]).data_page_offset, last), 0)
        if row != end and (not span or span[0] <= position < span[1]):
            yield from _group_blocks(table, number, leaves, selection, row)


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


def _arrow_records(file: BinaryIO, reading: ReadOptions) -> Iterator[Sequence[bytes | Unreadable]]:
    for schema, batches in _arrow_tables(file):
        selection = Selection(schema, reading)
        for batch in batches:
            selection.validate(batch)
            yield from selection.records(batch)


def arrow_blocks(file: BinaryIO, reading: ReadOptions) -> Iterator[RecordBlock]:
    row = position = 0
    try:
        for records in _arrow_records(file, reading):
            consumed = max(file.tell() - position, 0) if file.seekable() else 0
            yield _block(records, row, consumed)
            row += len(records)
            position += consumed
    except Unreadable as cause:
        yield _block([cause], row)
    except _faults() as error:
        yield _block([_damage(error, "this is not Arrow data, or it is truncated or damaged from here on")], row)
