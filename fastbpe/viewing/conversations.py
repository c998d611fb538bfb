"""What there is to show about the conversations in a small file: their tokens, and which are trained on."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastbpe._formats.common import limits
from fastbpe.chat.chat import example_of
from fastbpe.chat.masks import TrainOn
from fastbpe.core import Encoding
from fastbpe.viewing.splits import SplitText

MAX_CONVERSATIONS = 100


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def _values(text: str, name: str) -> list[Any]:
    """Returns the file's one JSON value, or the value on each of its lines."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        return [limits.load_json(text.encode())]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    values = []
    for number, line in lines:
        try:
            values.append(limits.load_json(line.encode()))
        except json.JSONDecodeError as error:
            raise ValueError(f"{name}, line {number}: not valid JSON ({error.msg}).") from None
    return values


def conversations_in(text: str, name: str) -> list[Any]:
    values = _values(text, name)
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    conversations = [values] if values and _is_message(values[0]) else values
    if not 0 < len(conversations) <= MAX_CONVERSATIONS:
        raise ValueError(f"{name} has {len(conversations):,} conversations. Give from 1 to {MAX_CONVERSATIONS}.")
    return [{"messages": one} if isinstance(one, list) else one for one in conversations]


def split_conversations(
    encoding: Encoding, conversations: list[Any], template: Path | None, train_on: TrainOn
) -> Iterator[SplitText]:
    chat = encoding.chat(template)
    for number, conversation in enumerate(conversations, 1):
        try:
            example = example_of(chat, conversation, train_on)
        except (ValueError, TypeError) as error:
            raise ValueError(f"In conversation {number}: {error}") from None
        ids = example.ids.tolist()
        name = str(encoding.name) if len(conversations) == 1 else f"{encoding.name}, conversation {number}"
        tokens = encoding.decode_tokens_bytes(ids)
        yield SplitText(name, len(encoding.decode(ids)), ids, tokens, None, example.mask.tolist())
