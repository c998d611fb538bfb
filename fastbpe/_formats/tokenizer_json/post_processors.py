"""The post-processors of tokenizer.json, which are the steps of a template."""

from __future__ import annotations

import itertools
from typing import Any

from fastbpe._formats.common.fields import damaged, field
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._formats.tokenizer_json.json_steps import Json, Kind
from fastbpe._spec.template import FIRST_TEXT, SECOND_TEXT, Row, Rows, Separators, Slot, Template, TrimSpans


def _slot(token: Any, type_id: int, text: Any) -> Slot:
    if type(token) is not int or not 0 <= token < 2**32:
        damaged("the post-processor adds something that is not an id")
    return Slot(token, type_id, text if isinstance(text, str) else "")


def _read_row(step: Json, items: list[Any]) -> Row:
    row = []
    for item in items:
        if special := field(item, "SpecialToken", dict, None):
            known = field(field(step, "special_tokens", dict), field(special, "id", str), dict)
            texts = itertools.chain(field(known, "tokens", list), itertools.repeat(""))
            type_id = field(special, "type_id", int, 0)
            row += [_slot(token, type_id, text) for token, text in zip(field(known, "ids", list), texts, strict=False)]
        else:
            text = field(item, "Sequence", dict)
            row.append(Slot(FIRST_TEXT if text.get("id") == "A" else SECOND_TEXT, field(text, "type_id", int, 0)))
    return tuple(row)


def _read_rows(step: Json) -> Rows:
    return Rows(_read_row(step, field(step, "single", list)), _read_row(step, field(step, "pair", list, [])))


def _write_rows(step: Any) -> Json | None:
    if not isinstance(step, Rows):
        return None
    special: dict[str, Json] = {}

    def item(slot: Slot) -> Json:
        if slot.id < 0:
            return {"Sequence": {"id": "A" if slot.id == FIRST_TEXT else "B", "type_id": slot.type_id}}
        name = slot.text
        while special.setdefault(name, {"id": name, "ids": [slot.id], "tokens": [slot.text]})["ids"] != [slot.id]:
            name += f" {slot.id}"  # another id has this text
        return {"SpecialToken": {"id": name, "type_id": slot.type_id}}

    return {"single": list(map(item, step.single)), "pair": list(map(item, step.pair)), "special_tokens": special}


def _read_trimming(step: Json) -> TrimSpans:
    return TrimSpans(bool(step.get("trim_offsets")), field(step, "add_prefix_space", bool, True))


def _trimming_options(step: Separators | TrimSpans) -> Json:
    return {"trim_offsets": step.trims, "add_prefix_space": step.expects_prefix}


def _write_trimming(step: Any) -> Json | None:
    return _trimming_options(step) | {"use_regex": True} if isinstance(step, TrimSpans) else None


def _read_separator(step: Json, name: str) -> Slot:
    if len(field(step, name, list)) != 2:
        damaged(f"the post-processor's {name} is not a text and an id")
    text, token = step[name]
    return _slot(token, 0, text)


def _read_bert(step: Json) -> Separators:
    return Separators(_read_separator(step, "cls"), _read_separator(step, "sep"))


def _separator_options(step: Separators) -> Json:
    return {"sep": [step.end.text, step.end.id], "cls": [step.start.text, step.start.id]}


def _write_bert(step: Any) -> Json | None:
    return _separator_options(step) if isinstance(step, Separators) and not step.as_roberta else None


def _read_roberta(step: Json) -> Separators:
    trimming = _read_trimming(step)
    return _read_bert(step)._replace(as_roberta=True, trims=trimming.trims, expects_prefix=trimming.expects_prefix)


def _write_roberta(step: Any) -> Json | None:
    is_roberta = isinstance(step, Separators) and step.as_roberta
    return _separator_options(step) | _trimming_options(step) if is_roberta else None


KINDS = {
    "TemplateProcessing": Kind(_read_rows, _write_rows),
    "ByteLevel": Kind(_read_trimming, _write_trimming),
    "BertProcessing": Kind(_read_bert, _write_bert),
    "RobertaProcessing": Kind(_read_roberta, _write_roberta),
}


def read(post_processor: Any) -> Template:
    return Template(json_steps.read_stage({"post_processor": post_processor}, "post_processor", KINDS))


def write(template: Template) -> Json | None:
    return json_steps.write_stage(template.steps, "post_processor", KINDS)
