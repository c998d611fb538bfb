"""From the rows of an Arrow table to records: the texts in one column, or each row as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbpe._documents import json_records
from fastbpe._documents.options import (
    BLOCK_BYTES,
    ReadOptions,
    Unreadable,
    missing_field,
    null_record,
    obstacle_to,
)
from fastbpe._documents.packed import Packed
from fastbpe._util import lazy

if TYPE_CHECKING:
    import pyarrow
else:
    pyarrow = lazy.Module("pyarrow")

Records = Sequence[bytes | Unreadable]
_MOST_WHOLE_ROWS = 256  # that become Python's objects at once


def _find(schema: Any, field: str, option: str = "field") -> tuple[list[str], Any]:
    """Returns the name at each level of a field that may be nested, by the same rule as in JSON, and its type."""
    names: list[str] = []
    level = {one.name: one.type for one in reversed(list(schema))}
    rest = field
    while rest not in level:
        outer, dot, rest = rest.partition(".")
        if not dot or outer not in level or not pyarrow.types.is_struct(level[outer]):
            raise Unreadable(missing_field(field, [".".join([*names, name]) for name in reversed(level)], option))
        level = {one.name: one.type for one in reversed(list(level[outer]))}
        names.append(outer)
    kind = level[rest]
    return [*names, rest], kind.value_type if pyarrow.types.is_dictionary(kind) else kind


def _text_column(schema: Any, field: str) -> list[str]:
    names, kind = _find(schema, field)
    if str(kind).removeprefix("large_").removesuffix("_view") not in ("string", "binary"):
        raise Unreadable(f"the field {field!r} holds {kind}, not text. Choose another with `field`.")
    return names


def _record_columns(schema: Any, reading: ReadOptions) -> list[list[str]]:
    names = [name for name in dict.fromkeys(schema.names) if name.strip().lower() in reading.record_fields]
    if "field" in reading.given:
        names.append(_find(schema, reading.field)[0][0])
    if not names:
        raise Unreadable(missing_field(reading.record_fields[0], schema.names))
    return [[name] for name in dict.fromkeys(names)]


def _column(batch: Any, names: list[str]) -> Any:
    column = batch.column(batch.schema.names.index(names[0]))
    for name in names[1:]:
        column = column.flatten()[[one.name for one in column.type].index(name)]  # which keeps the parent's nulls
    return column


def _as_binary(column: Any) -> Any:
    """Validation then leaves invalid UTF-8 to be a fault of its own row."""
    name = str(column.type)
    if name not in ("string", "large_string", "string_view"):
        return column
    return column.view(getattr(pyarrow, name.replace("string", "binary"))())


def _texts(column: Any, skip_empty: bool) -> Records:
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


def _tested_values(column: Any) -> list[Any]:
    """A date, a decimal or a short float is tested as it is written: 0.7 in 32 bits is less than Python's 0.7."""
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    kind = column.type
    if pyarrow.types.is_temporal(kind) or pyarrow.types.is_decimal(kind) or kind == pyarrow.float32():
        column = column.cast(pyarrow.string())
    values: list[Any] = column.to_pylist()
    return values


def _as_json_value(kind: Any) -> Callable[[Any], Any]:
    """Returns what makes JSON's value of one that is not null. A struct has null for each key that a row lacks."""
    if getattr(kind, "extension_name", "") == "arrow.json":
        return lambda text: json_records.load(text.encode())
    if pyarrow.types.is_struct(kind):
        keys = {one.name: _as_json_value(one.type) for one in kind}
        return lambda row: {key: keys[key](value) for key, value in row.items() if value is not None}
    if pyarrow.types.is_map(kind):
        item = _as_json_value(kind.item_type)
        return lambda pairs: {str(key): None if value is None else item(value) for key, value in pairs}
    if "list" in str(kind).partition("<")[0]:
        element = _as_json_value(kind.value_type)
        return lambda values: [None if value is None else element(value) for value in values]
    return lambda value: value


def _as_text(value: Any) -> str:
    """Bytes that are not UTF-8 stay as they are, to be a fault of their own row."""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _json_rows(rows: Any) -> Records:
    convert = _as_json_value(rows.type)
    records: list[bytes | Unreadable] = []
    for row in rows.to_pylist():
        try:
            text = json.dumps(convert(row), ensure_ascii=False, default=_as_text)
            records.append(text.encode(errors="surrogateescape"))
        except Unreadable as cause:
            records.append(cause)
        except (UnicodeError, RecursionError) as error:
            records.append(Unreadable(f"the row cannot be read as JSON ({error}). Correct it."))
    return records


class Selection:
    """What to read of a table with one schema. It raises Unreadable if the table lacks that."""

    def __init__(self, schema: Any, reading: ReadOptions) -> None:
        self._reading = reading
        self._read = (
            _record_columns(schema, reading) if reading.record_fields else [_text_column(schema, reading.field)]
        )
        self._tested = [_find(schema, condition.field, "where")[0] for condition in reading.conditions]
        self.paths = [".".join(names) for names in self._read]
        self.all_paths = list(dict.fromkeys(".".join(names) for names in self._read + self._tested))

    def validate(self, batch: Any) -> None:
        """Arrow trusts the offsets in a file."""
        batch.validate()
        for names in self._read + self._tested:
            _as_binary(_column(batch, names)).validate(full=True)

    def _parts(self, batch: Any) -> Iterator[Records]:
        columns = [_column(batch, names) for names in self._read]
        if not self._reading.record_fields:
            yield from (_texts(part, self._reading.skip_empty) for part in _in_parts(_as_binary(columns[0])))
            return
        rows = pyarrow.StructArray.from_arrays(columns, self.paths)
        step = min(1 + BLOCK_BYTES // 2 * len(rows) // max(rows.get_total_buffer_size(), 1), _MOST_WHOLE_ROWS)
        yield from (_json_rows(rows[start : start + step]) for start in range(0, len(rows), step))

    def records(self, batch: Any) -> Iterator[Records]:
        """Yields a record for each row, some at a time."""
        tested = [_column(batch, names) for names in self._tested]
        start = 0
        for records in self._parts(batch):
            if tested:
                values = zip(*(_tested_values(column.slice(start, len(records))) for column in tested), strict=True)
                obstacles = (obstacle_to(self._reading.conditions, row) for row in values)
                records = [obstacle or records[index] for index, obstacle in enumerate(obstacles)]
            yield records
            start += len(records)
