"""The arrays that a model takes, from texts or pairs of texts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe import _core
from fastbpe._rows import pad, template
from fastbpe._spec.template import SECOND_TEXT, Row, Template
from fastbpe._util import cpus
from fastbpe._util.arrays import as_array

if TYPE_CHECKING:
    from collections.abc import Set
    from typing import Literal

    import numpy.typing as npt

    from fastbpe._rows.options import Options

# For overflowing rows and fixed shapes, where a slip in one number could otherwise fill the memory.
MAX_CELLS = 1 << 28


class Model(NamedTuple):
    engine: _core.Engine
    template: Template
    max_id: int
    space_table: Callable[[], bytes]  # see trim.py


class Texts(NamedTuple):
    first: _core.Documents
    second: _core.Documents | None
    allowed_special: Literal["all"] | Set[str]
    threads: int | None


def _check_size(rows: int, width: int) -> None:
    if max(rows, 1) * width > MAX_CELLS:
        raise ValueError(
            f"The result would have {rows:,} rows of {width:,} ids, and the limit is {MAX_CELLS:,} ids in all. Pass "
            "fewer texts at a time, or give a smaller max_length, stride or pad_to_multiple_of."
        )


def _whole_columns(model: Model, texts: Texts, aligns: bool, spaces: bytes) -> list[_core.Column]:
    second = _core.ObjectDocuments(("",) * len(texts.first)) if texts.second is None else texts.second
    return [
        _core.encode_column(model.engine, documents, texts.allowed_special, texts.threads, aligns, spaces)
        for documents in (texts.first, second)
    ]


def _truncated(
    model: Model, texts: Texts, options: Options, row: Row
) -> tuple[_core.Column, _core.Column, _core.Block | None]:
    """Returns the two texts of each row and, if rows overflow, the sample that each is from."""
    room = options.room(template.added_by(row))
    keeps_end = options.truncation_side == "left"
    has_offsets = "offset_mapping" in options.extra_results
    aligns = has_offsets or "word_ids" in options.extra_results
    if not (aligns or options.overflows or options.strategy):
        first, second = _core.encode_truncated(
            model.engine, texts.first, texts.second, room, keeps_end, texts.allowed_special, texts.threads
        )
        return first, second, None
    spaces = model.space_table() if has_offsets and model.template.trims else b""
    first, second = _whole_columns(model, texts, aligns, spaces)
    windows = _core.Windows(first, second, room, options.strategy, options.stride, options.overflows)
    if windows.count > len(texts.first):
        _check_size(windows.count, room + template.added_by(row))
    leading_text = next(slot.id for slot in row if slot.id < 0)
    first, second, samples = windows.columns(keeps_end, leading_text == SECOND_TEXT)
    return first, second, samples if options.overflows else None


def _width(rows: _core.Rows, options: Options) -> int:
    fixed = options.max_length if options.padding == "max_length" else None
    width = pad.common_length([rows.longest], fixed, options.pad_to_multiple_of)
    if width < rows.longest:
        raise ValueError(f"A row has {rows.longest} ids, and max_length is {fixed}. Raise it, or allow truncation.")
    if width > rows.longest:
        _check_size(rows.count, width)
    if rows.count and rows.shortest < width:
        lengths = f"The shortest row has {rows.shortest} ids and must be padded to {width}"
        if not options.pads:
            raise ValueError(f"{lengths}, since an array's rows have one length. Leave `padding` out.")
        if options.pad_id is None:
            raise ValueError(f"{lengths}, but the model names no token to pad with. Pass pad_id.")
    return width


def model_inputs(model: Model, texts: Texts, options: Options) -> dict[str, npt.NDArray[Any]]:
    row = template.row_for(model.template, 1 if texts.second is None else 2)
    options.check(template.added_by(row), texts.second is not None, model.max_id)
    if texts.second is not None and len(texts.second) != len(texts.first):
        raise ValueError(
            f"There are {len(texts.first)} texts and {len(texts.second)} pairs. Give one pair for each text, or one "
            "str as the text for all pairs."
        )
    first, second, samples = _truncated(model, texts, options, row)
    rows = _core.Rows(template.slots_of(model.template, row), first, second, bytes(model.template.trims))
    results = pad.padded_arrays(
        rows,
        _width(rows, options),
        options.pad_id or 0,
        options.padding_side,
        options.extra_results,
        item_size=options.item_size,
        threads=texts.threads or cpus.default_threads(),
    )
    if samples is not None:
        results["overflow_to_sample_mapping"] = as_array(samples, "int64").astype(options.dtype, copy=False)
    return results
