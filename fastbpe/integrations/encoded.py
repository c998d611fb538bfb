"""What a wrapped backend returns in place of a `tokenizers.Encoding`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tokenizers

from fastbpe._rows import pad, template, truncate
from fastbpe.integrations.row_layouts import Layout, Layouts
from fastbpe.integrations.snapshot import Alignment, Call

T = TypeVar("T")


def _unless_replaced(compute: Callable[[Encoded], T]) -> Any:
    """Returns a property that gives way to the real result once there is one, since that can be changed in place."""
    name = compute.__name__
    return property(lambda self: compute(self) if self._real is None else getattr(self._real, name))


class Encoded:
    """One row. Its lists are made when they are asked for. For its methods, tokenizers encodes the texts again."""

    __slots__ = (
        "_aligned", "_call", "_ids", "_layout", "_layouts", "_length", "_lengths", "_number", "_padded", "_real",
        "_texts", "_windows",
    )  # fmt: skip

    def __init__(
        self, call: Call, layouts: Layouts, texts: Sequence[Any], ids: list[list[int]], windows: list[slice] | None
    ) -> None:
        """`ids` are those of the whole texts, and `windows` what this row keeps of each, if it is truncated."""
        self._call = call
        self._layouts = layouts
        self._texts = texts
        self._ids = ids
        self._windows = windows
        self._layout: Layout = layouts.first
        self._lengths = [*map(len, ids)] if windows is None else [window.stop - window.start for window in windows]
        self._length = layouts.added + sum(self._lengths)
        self._padded = 0  # the length to pad to
        self._number = 0  # its place among the overflowing rows, from 1
        self._aligned: list[Alignment | None] = []  # shared with the overflowing rows
        self._real: Any = None

    def _original(self) -> Any:
        if self._real is None:
            real = self._call.snapshot.encode_slowly(
                self._texts, self._call, self._layouts.post_processor, self._padded
            )
            self._real = real.overflowing[self._number - 1] if self._number else real
        return self._real

    def _kept(self, wholes: list[Any]) -> list[Any]:
        return wholes if self._windows is None else list(map(operator.getitem, wholes, self._windows))

    def _row(self, field: str, bodies: list[list[Any]], filler: Any) -> list[Any]:
        values = template.joined_list(self._layout.around[field], bodies, self._layout.order)
        return self._pad(values, filler) if self._padded > self._length else values

    def _pad(self, values: list[Any], filler: Any) -> list[Any]:
        """A `filler` that is a str names one of the settings."""
        padding: Any = self._call.padding
        value = padding[filler] if type(filler) is str else filler
        return pad.padded_list(values, self._padded, value, padding["direction"])

    def _constant(self, field: str, filler: Any) -> list[Any]:
        within = self._layout.within[field]
        return self._row(field, [[within[text]] * length for text, length in enumerate(self._lengths)], filler)

    def _alignments(self) -> list[Alignment] | None:
        if not self._aligned:
            self._aligned[:] = [None if self._call.fast else self._call.snapshot.align(text) for text in self._texts]
        found = list(filter(None, self._aligned))
        return found if len(found) == len(self._aligned) else None

    @_unless_replaced
    def ids(self) -> list[int]:
        return self._row("ids", self._kept(self._ids), "pad_id")

    @_unless_replaced
    def attention_mask(self) -> list[int]:
        return self._pad([1] * self._length, 0) if self._padded > self._length else [1] * self._length

    @_unless_replaced
    def type_ids(self) -> list[int]:
        return self._constant("type_ids", "pad_type_id")

    @_unless_replaced
    def special_tokens_mask(self) -> list[int]:
        return self._constant("special_tokens_mask", 1)

    @_unless_replaced
    def sequence_ids(self) -> list[int | None]:
        return self._constant("sequence_ids", self._layout.pad_sequence)

    @_unless_replaced
    def n_sequences(self) -> int:
        return self._layout.n_sequences

    @_unless_replaced
    def tokens(self) -> Any:
        snapshot = self._call.snapshot
        kept = self._kept(self._ids)
        if self._call.fast or not all(map(snapshot.rewritten_ids.isdisjoint, kept)):
            return self._original().tokens
        return self._row("tokens", [list(map(self._call.id_to_token, ids)) for ids in kept], "pad_token")

    @_unless_replaced
    def word_ids(self) -> Any:
        alignments = self._alignments()
        if alignments is None:
            return self._original().word_ids
        return self._row("word_ids", [words.tolist() for words in self._kept([one.words for one in alignments])], None)

    @_unless_replaced
    def offsets(self) -> Any:
        snapshot = self._call.snapshot
        trims = self._layouts.trims
        alignments = self._alignments()
        kept = self._kept(self._ids) if trims else []
        if alignments is None or not all(map(snapshot.rewritten_ids.isdisjoint, kept)):
            return self._original().offsets
        spans = self._kept([one.spans for one in alignments])
        for expects_prefix in trims:
            spans = [snapshot.trimmed(*one, expects_prefix, self._call) for one in zip(kept, spans, strict=True)]
        return self._row("offsets", [list(zip(*one.T.tolist(), strict=True)) for one in spans], (0, 0))

    @_unless_replaced
    def overflowing(self) -> Any:
        settings: Any = self._call.truncation
        if self._windows is None:
            return []
        if self._number:
            return self._original().overflowing
        windows = [
            [first, *truncate.later_windows(len(ids), first, settings)]
            for ids, first in zip(self._ids, self._windows, strict=True)
        ]
        rows = []
        for number, chosen in enumerate(truncate.overflow_order(list(map(len, windows)), self._layout.order), 1):
            row = Encoded(
                self._call, self._layouts, self._texts, self._ids, list(map(operator.getitem, windows, chosen))
            )
            row._layout = self._layouts.by_overflow[tuple(map(bool, chosen))]
            row._number = number
            row._padded = self._padded
            row._aligned = self._aligned
            rows.append(row)
        return rows

    def __len__(self) -> int:
        return max(self._length, self._padded) if self._real is None else len(self._real)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`."""
        return tokenizers.Encoding

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._original(), name)

    def __repr__(self) -> str:
        return repr(self._original())

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self._original()], 0)


def as_real(encoding: Any) -> Any:
    return encoding._original() if type(encoding) is Encoded else encoding


def pad_rows(rows: list[Encoded], settings: dict[str, Any]) -> None:
    length = pad.common_length([row._length for row in rows], settings["length"], settings["pad_to_multiple_of"])
    for row in rows:
        row._padded = length
