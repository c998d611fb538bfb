"""One column of a Parquet file, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from fastbpe._util import lazy
from fastbpe.corpus.input import mistakes
from fastbpe.corpus.input.options import BLOCK_BYTES, RecordBlock, Unreadable, missing_field, raise_if_out_of_memory

if TYPE_CHECKING:
    import pyarrow
    from pyarrow import parquet
else:
    pyarrow = lazy.Module("pyarrow")
    parquet = lazy.Module("pyarrow.parquet")

_NULL = Unreadable("the text is null.")
_MOST_ROWS = 64  # a dictionary-encoded column's stored size says little of its rows' sizes


def _column_index(table: Any, field: str) -> int:
    schema = table.schema_arrow
    if field not in schema.names:
        raise Unreadable(missing_field(field, schema.names))
    kind = schema.field(schema.names.index(field)).type
    stored = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    if str(stored).removeprefix("large_").removesuffix("_view") not in ("string", "binary"):
        raise Unreadable(f"the field {field!r} holds {kind}, not text. Choose another with --field.")
    return [table.schema.column(index).path for index in range(len(table.schema))].index(field)


def _records(column: Any) -> list[bytes | Unreadable]:
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    # As bytes, since nothing has checked that they are UTF-8.
    return [_NULL if text is None else text for text in column.cast(pyarrow.large_binary()).to_pylist()]


def _damage(error: Exception, loss: str) -> Unreadable:
    if getattr(error, "errno", None) or isinstance(error, MemoryError):
        raise error
    raise_if_out_of_memory(error)
    return Unreadable(f"{loss} ({str(error).strip()}). Download or copy the file again.")


def read_blocks(file: BinaryIO, field: str, span: tuple[int, int] | None) -> Iterator[RecordBlock]:
    faults = (pyarrow.ArrowException, OSError, UnicodeDecodeError)
    try:
        if file.seekable() and file.read(len(mistakes.LFS_POINTER)) == mistakes.LFS_POINTER:
            raise Unreadable(mistakes.LFS_MESSAGE)
        table = parquet.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True)
        index = _column_index(table, field)
    except (Unreadable, *faults) as error:
        cause = (
            error
            if isinstance(error, Unreadable)
            else _damage(error, "this is not a complete Parquet file, or it has been compressed")
        )
        if not span or not span[0]:
            yield RecordBlock([cause], 0, None, 0)
        return
    end = 0
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        column = group.column(index)
        row, end = end, end + group.num_rows
        # Whatever a damaged file says, exactly one span must take the group.
        position = max(min(column.data_page_offset, file.seek(0, 2) - 1), 0)
        if row == end or (span and not span[0] <= position < span[1]):
            continue
        stored = sum(group.column(other).total_compressed_size for other in range(group.num_columns))
        rows = min(1 + BLOCK_BYTES * group.num_rows // max(column.total_uncompressed_size, 1), _MOST_ROWS)
        try:
            for batch in table.iter_batches(rows, [number], [field], use_threads=False):
                yield RecordBlock(_records(batch.column(0)), row, None, stored * len(batch) // group.num_rows)
                row += len(batch)
        except faults as error:
            yield RecordBlock([_damage(error, f"the rows from here to {end} are damaged")], row, None, 0)
