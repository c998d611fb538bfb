"""The step from records to rows, where a record is a conversation and its row has ids and a mask."""

from __future__ import annotations

import datetime
import functools
import os
import pathlib
from typing import Any, NamedTuple

import numpy as np

from fastbpe._documents import json_records
from fastbpe._documents.documents import parse_in_python
from fastbpe._documents.options import Excluded, Problem, ReadOptions, RecordBlock, Unreadable
from fastbpe._documents.sources import Path
from fastbpe.chat import records
from fastbpe.chat.chat import Chat, Example, as_batch, example_of, identity_of
from fastbpe.chat.masks import TrainOn, check_train_on
from fastbpe.chat.rendering.sandbox import FIXED_TIME
from fastbpe.core import Encoding, spec_of
from fastbpe.corpus.jobs.processes import Stopped
from fastbpe.corpus.shards.writer import Rows
from fastbpe.corpus.tokenizing.row_makers import Blocks, Fates, Made, Setting

_NO_TEMPLATE = "{# a prompt and a completion that are texts need none #}{{ '' }}"


def _conversation(kind: str, reading: ReadOptions, line: bytes) -> dict[str, Any] | None:
    """Returns the record on a line of JSON, or None if the line is blank."""
    if json_records.is_blank(line):
        return None
    record = json_records.load(line)
    if kind == "jsonl":  # the readers of tables have tested the conditions already
        json_records.require_conditions(record, reading.conditions)
    if "field" in reading.given:
        chosen = json_records.value_at(record, reading.field)
        if chosen is None:
            raise Unreadable(f"the field {reading.field!r} is null, not a conversation.")
        record = chosen if isinstance(chosen, dict) else record | {"messages": chosen}
    if isinstance(record, list):
        return {"messages": record}
    if not isinstance(record, dict):
        raise Unreadable(f"the record is {record!r:.40}. It must be an object with a field such as 'messages'.")
    return record


def _as_cause(error: Exception) -> Unreadable:
    message = str(error)
    return Unreadable(message[:1].lower() + message[1:])


class ChatRows(NamedTuple):
    encoding: Encoding
    chat: Chat
    has_template: bool
    train_on: TrainOn
    date: str  # what a template takes for today, so that a job that resumes tomorrow writes the same shards

    @classmethod
    def of(cls, encoding: Encoding, template: Path | None, train_on: TrainOn) -> ChatRows:
        check_train_on(train_on)
        if isinstance(template, str) and os.path.isfile(template):
            template = pathlib.Path(template)
        has_template = template is not None or bool(spec_of(encoding).chat.templates)
        chat = encoding.chat(template if has_template else _NO_TEMPLATE)
        return cls(encoding, chat, has_template, train_on, datetime.date.today().isoformat())

    @property
    def holds_gil(self) -> bool:
        return True

    def options(self) -> dict[str, Any]:
        checksum, writes_date = identity_of(self.chat)
        options = {"bos": None, "eos": None, "chat": True, "chat_template": checksum, "train_on": self.train_on}
        return options | {"date": self.date} if writes_date else options

    def _example(self, kind: str, reading: ReadOptions, line: bytes) -> Example | None:
        record = _conversation(kind, reading, line)
        if record is None:
            return None
        try:
            if self.has_template or isinstance(records.read(record), records.Completion):
                return example_of(self.chat, record, self.train_on).checked()
        except (ValueError, TypeError) as error:
            raise _as_cause(error) from None
        return example_of(self.encoding.chat(), record, self.train_on)  # it raises, and the fault is not the record's

    def _add_examples(self, kind: str, block: RecordBlock, setting: Setting, examples: list[Example]) -> Fates:
        parse = functools.partial(self._example, kind, setting.reading)
        kept = []
        problems = []
        excluded = []
        for index in range(len(block.records)):
            if setting.is_stopped():
                raise Stopped
            result = parse_in_python(block, index, kind, setting.reading, parse)
            if isinstance(result, Example):
                examples.append(result)
                kept.append(block.first + index)
            elif isinstance(result, Excluded):
                excluded.append(block.first + index)
            elif isinstance(result, Problem):
                problems.append(result)
                if setting.reading.on_error == "stop":  # each of the rest might take a template to its limit
                    break
        return Fates(np.array(kept, np.int64), problems, np.array(excluded, np.int64))

    def make(self, blocks: Blocks, setting: Setting) -> Made:
        examples: list[Example] = []
        token = FIXED_TIME.set(datetime.datetime.fromisoformat(self.date))
        try:
            fates = [self._add_examples(kind, block, setting, examples) for kind, block in blocks]
        finally:
            FIXED_TIME.reset(token)
        lost_reasoning = np.array([example.lost_reasoning for example in examples], bool)
        return Made(Rows.of(as_batch(examples)), fates, lost_reasoning)
