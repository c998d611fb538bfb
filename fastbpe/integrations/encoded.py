"""What a wrapped backend returns in place of a `tokenizers.Encoding`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fastbpe._spec import Template
from fastbpe.integrations.snapshot import CallOptions, Snapshot

T = TypeVar("T")


class Call(NamedTuple):
    snapshot: Snapshot
    options: CallOptions
    template: Template
    id_to_token: Callable[[int], str | None]


def _unless_replaced(compute: Callable[[Encoded], T]) -> Any:
    """A property that gives way to the real result once there is one, since that can be changed in place."""
    name = compute.__name__
    return property(lambda self: compute(self) if self._real is None else getattr(self._real, name))


class Encoded:
    """It answers what servers ask. For anything else, such as word ids, tokenizers encodes the text again."""

    __slots__ = ("_call", "_ids", "_kept", "_padding", "_real", "_text")

    def __init__(self, call: Call, text: str, ids: list[int], kept: slice | None) -> None:
        self._call, self._text, self._kept = call, text, kept
        self._ids = ids if kept is None else ids[kept]
        self._padding = 0
        self._real: Any = None

    def _pad_to(self, length: int) -> None:
        self._padding = max(length - len(self), 0)

    def _original(self) -> Any:
        if self._real is None:
            options = self._call.options
            # The other texts of the batch, which may have set the length, are gone.
            padding = options.padding and options.padding | {"length": len(self), "pad_to_multiple_of": None}
            self._real = self._call.snapshot.encode_slowly(self._text, options._replace(padding=padding))
        return self._real

    def _in_template(self, body: list[T], special: Callable[[int], T], pad: Callable[[dict[str, Any]], T]) -> list[T]:
        template, padding = self._call.template, self._call.options.padding
        values = [*map(special, template.before), *body, *map(special, template.after)]
        if not padding or not self._padding:
            return values
        filling = [pad(padding)] * self._padding
        return filling + values if padding["direction"] == "left" else values + filling

    @_unless_replaced
    def ids(self) -> list[int]:
        return self._in_template(self._ids, int, operator.itemgetter("pad_id"))

    @_unless_replaced
    def attention_mask(self) -> list[int]:
        return self._in_template([1] * len(self._ids), lambda _: 1, lambda _: 0)

    @_unless_replaced
    def type_ids(self) -> list[int]:
        return self._in_template([0] * len(self._ids), lambda _: 0, operator.itemgetter("pad_type_id"))

    @_unless_replaced
    def special_tokens_mask(self) -> list[int]:
        return self._in_template([0] * len(self._ids), lambda _: 1, lambda _: 1)

    @_unless_replaced
    def n_sequences(self) -> int:
        return 1

    @_unless_replaced
    def overflowing(self) -> Any:
        return [] if self._kept is None else self._original().overflowing

    @_unless_replaced
    def tokens(self) -> Any:
        if not self._call.snapshot.rewritten_ids.isdisjoint(self._ids):
            return self._original().tokens
        body = list(map(self._call.id_to_token, self._ids))
        return self._in_template(body, dict(self._call.template.texts).get, operator.itemgetter("pad_token"))

    @_unless_replaced
    def offsets(self) -> Any:
        snapshot, trims = self._call.snapshot, self._call.template.trims
        if (
            not snapshot.aligns_plainly(self._text)
            or (snapshot.rewritten_ids and not snapshot.rewritten_ids.isdisjoint(self._ids))
            or (trims and snapshot.by_character)
        ):
            return self._original().offsets
        spans = snapshot.encoding.encode_with_offsets(self._text, allowed_special="all")[1][self._kept or slice(None)]
        # In tokenizers, a prefix space belongs to the character after it.
        spans[:, 1] += spans[:, 0] == spans[:, 1]
        for expects_prefix in trims:
            snapshot.trim(self._ids, spans, expects_prefix)
        return self._in_template(list(zip(*spans.T.tolist(), strict=True)), lambda _: (0, 0), lambda _: (0, 0))

    def __len__(self) -> int:
        if self._real is not None:
            return len(self._real)
        return len(self._call.template.before) + len(self._ids) + len(self._call.template.after) + self._padding

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._original(), name)

    def __repr__(self) -> str:
        return repr(self._original())

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self._original()], 0)
