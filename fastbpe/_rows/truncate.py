"""Truncation as tokenizers does it: the window that a row keeps of each text, and those of the overflowing rows."""

from __future__ import annotations

import itertools
from typing import Any

from fastbpe import _core


def _kept_counts(lengths: list[int], room: int, strategy: str) -> list[int] | None:
    if strategy == "longest_first" and len(lengths) == 2:
        return list(_core.truncate_pair(lengths[0], lengths[1], max(room, 0)))
    shortened = 1 if strategy == "only_second" else 0
    if shortened >= len(lengths):
        return None
    kept = list(lengths)
    kept[shortened] -= sum(lengths) - room
    return kept


def first_windows(lengths: list[int], room: int, settings: dict[str, Any]) -> list[slice] | None:
    """Returns the window of each text, for texts that do not fit `room` together.

    It returns None where tokenizers raises an error, or keeps nothing of a text.
    """
    counts = _kept_counts(lengths, room, settings["strategy"])
    if counts is None:
        return None
    windows = []
    for length, kept in zip(lengths, counts, strict=True):
        if kept < length and kept <= settings["stride"]:
            return None
        windows.append(slice(length - kept, length) if settings["direction"] == "left" else slice(0, kept))
    return windows


def later_windows(length: int, first: slice, settings: dict[str, Any]) -> list[slice]:
    """Returns the windows after the first. Each overlaps the one before by the stride."""
    kept = first.stop - first.start
    if kept == length:
        return []
    step = kept - settings["stride"]
    starts = range(step, length - kept + step, step)
    if settings["direction"] == "left":
        return [slice(max(length - start - kept, 0), length - start) for start in starts]
    return [slice(start, min(start + kept, length)) for start in starts]


def overflow_order(counts: list[int], order: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Returns the window of each text in each overflowing row, given how many each has and their order in a row."""
    if len(counts) == 1:
        return [(window,) for window in range(1, counts[0])]
    outer, inner = (counts[text] for text in order)
    pairs = list(itertools.product(range(1, outer), range(inner)))
    pairs += [(0, window) for window in range(1, inner)]
    return [pair[::-1] if order[0] else pair for pair in pairs]
