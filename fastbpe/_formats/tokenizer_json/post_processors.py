"""Templates: reading the post-processors of tokenizer.json, and making them for the formats that have none."""

from __future__ import annotations

import itertools
import json
from typing import Any

from fastbpe._formats.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json.json_steps import steps_of
from fastbpe._spec import FIRST_TEXT, SECOND_TEXT, Template

Row = tuple[tuple[int, int], ...]
Marker = tuple[str, int]  # a token's text and id


def _row(step: dict[str, Any], name: str) -> Row | None:
    row: list[tuple[int, int]] = []
    for item in field(step, name, list, []):
        if special := field(item, "SpecialToken", dict, None):
            known = field(field(step, "special_tokens", dict), field(special, "id", str), dict)
            row += [
                (token, field(special, "type_id", int, 0)) for token, _ in _with_texts(field(known, "ids", list), [])
            ]
        else:
            text = field(item, "Sequence", dict)
            row.append((FIRST_TEXT if text.get("id") == "A" else SECOND_TEXT, field(text, "type_id", int, 0)))
    texts = {token for token, _ in row if token < 0}
    return tuple(row) if texts == ({FIRST_TEXT} if name == "single" else {FIRST_TEXT, SECOND_TEXT}) else None


def _rows(kind: str, step: dict[str, Any]) -> tuple[Row | None, Row | None]:
    if kind == "TemplateProcessing":
        return _row(step, "single"), _row(step, "pair")
    if any(len(field(step, name, list)) != 2 for name in ("cls", "sep")):
        damaged(f"a token of {kind} is not a text and an id")
    start, end = step["cls"][1], step["sep"][1]
    single = ((start, 0), (FIRST_TEXT, 0), (end, 0))
    if kind == "RobertaProcessing":
        return single, (*single, (end, 0), (SECOND_TEXT, 0), (end, 0))
    return single, (*single, (SECOND_TEXT, 1), (end, 1))


def _with_texts(ids: list[Any], texts: list[Any]) -> list[tuple[int, Any]]:
    if not all(type(token) is int and 0 <= token < 2**32 for token in ids):
        damaged("the post-processor adds something that is not an id")
    return list(zip(ids, itertools.chain(texts, itertools.repeat(None)), strict=False))


def read(post_processor: Any) -> Template:
    before: list[tuple[int, Any]] = []
    after: list[tuple[int, Any]] = []
    trims, complete, rows = [], True, []
    for kind, step in steps_of({"post_processor": post_processor}, "post_processor"):
        if kind not in ("ByteLevel", "RobertaProcessing", "BertProcessing", "TemplateProcessing"):
            unsupported(f"the post-processor {kind}")
        complete &= not (before or after)
        if kind in ("ByteLevel", "RobertaProcessing") and step.get("trim_offsets"):
            trims.append(field(step, "add_prefix_space", bool, True))
        if kind == "TemplateProcessing":
            first: list[tuple[int, Any]] = []
            side, items = first, field(step, "single", list)
            for item in items:
                if special := field(item, "SpecialToken", dict, None):
                    known = field(field(step, "special_tokens", dict), field(special, "id", str), dict)
                    side += _with_texts(field(known, "ids", list), field(known, "tokens", list))
                else:
                    side = after
            before[:0] = first
            texts = [item.get("Sequence") for item in items if "Sequence" in item]
            typed = any(field(part, "type_id", int, 0) for item in items for part in item.values())
            complete &= texts == [{"id": "A", "type_id": 0}] and not typed
        elif kind != "ByteLevel":
            start, end = field(step, "cls", list), field(step, "sep", list)
            before[:0] = _with_texts(start[1:2], start[:1])
            after += _with_texts(end[1:2], end[:1])
        rows += [] if kind == "ByteLevel" else [_rows(kind, step)]
    ids = (tuple(token for token, _ in side) for side in (before, after))
    source = json.dumps(post_processor) if post_processor else None
    layout = rows[0] if len(rows) == 1 else (None, None) if rows else ()
    return Template(next(ids), next(ids), (*before, *after), tuple(trims), complete, source, *layout)


def of_rows(single: list[tuple[Marker | str, int]], pair: list[tuple[Marker | str, int]]) -> dict[str, Any]:
    """A post-processor. Each item is a marker, or "A" or "B" for a text, with its type id."""
    markers = dict(item for item, _ in single + pair if not isinstance(item, str))

    def items(row: list[tuple[Marker | str, int]]) -> list[dict[str, Any]]:
        return [
            {"Sequence": {"id": item, "type_id": type_id}}
            if isinstance(item, str)
            else {"SpecialToken": {"id": item[0], "type_id": type_id}}
            for item, type_id in row
        ]

    special = {text: {"id": text, "ids": [token], "tokens": [text]} for text, token in markers.items()}
    return {"type": "TemplateProcessing", "single": items(single), "pair": items(pair), "special_tokens": special}


def around_each_text(before: Marker | None, after: Marker | None) -> dict[str, Any] | None:
    """The post-processor of a model that adds BOS, EOS or both."""
    first, second = ([(item, type_id) for item in (before, text, after) if item] for type_id, text in enumerate("AB"))
    return of_rows(first, first + second) if before or after else None


def starting_with(text: str, token: int) -> Template:
    return read(around_each_text((text, token), None))


def with_separator(kind: str, start: Marker, end: Marker) -> dict[str, Any]:
    """BertProcessing or RobertaProcessing."""
    options = {"trim_offsets": True, "add_prefix_space": False} if kind == "RobertaProcessing" else {}
    return {"type": kind, "sep": list(end), "cls": list(start), **options}
