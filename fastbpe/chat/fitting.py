"""Dropping the oldest turns of a conversation until it fits a number of tokens."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from fastbpe.chat.messages import SYSTEM_ROLES, TOOL_ROLES


def _role(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def _turn_starts(messages: list[Any]) -> list[int]:
    """Returns the user's messages that can come first: those that are not between a tool call and its result."""
    starts = []
    result_follows = False
    for position in reversed(range(len(messages))):
        role = _role(messages[position])
        if role == "user":
            answers_call = position > 0 and _role(messages[position - 1]) and messages[position - 1].get("tool_calls")
            if not result_follows and not answers_call:
                starts.append(position)
        elif role not in SYSTEM_ROLES:
            result_follows = role in TOOL_ROLES
    return starts


def fit(messages: list[Any], max_tokens: int, encode: Callable[[list[Any]], list[int]]) -> list[int]:
    """Returns the ids of the system messages and of as many of the latest turns as fit."""
    if isinstance(max_tokens, bool) or operator.index(max_tokens) < 1:
        raise ValueError(f"`max_tokens` must be 1 or more, not {max_tokens}.")
    ids = encode(messages)
    if len(ids) <= max_tokens:
        return ids
    starts = _turn_starts(messages) or [0]

    def encode_latest(turns: int) -> list[int]:
        start = starts[turns - 1]
        return encode([message for message in messages[:start] if _role(message) in SYSTEM_ROLES] + messages[start:])

    best = encode_latest(1)
    if len(best) > max_tokens:
        raise ValueError(
            f"The system message and the last turn take {len(best):,} tokens, and `max_tokens` is {max_tokens:,}. "
            "Raise it, or shorten those messages with enc.truncate."
        )
    # The number of turns doubles until it is too large, so that the work depends on what is kept.
    fitting = 1
    too_many = len(starts) + 1
    while fitting + 1 < too_many:
        turns = min(2 * fitting, (fitting + too_many) // 2)
        ids = encode_latest(turns)
        if len(ids) <= max_tokens:
            fitting = turns
            best = ids
        else:
            too_many = turns
    return best
