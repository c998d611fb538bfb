"""Truncation as tokenizers does it."""

from __future__ import annotations

import itertools
from typing import Any


def first_windows(lengths: list[int], room: int, settings: dict[str, Any]) -> list[slice] | None:
    """For texts that do not fit `room` together. None where tokenizers raises an error, or keeps nothing of a text."""
    strategy, excess, kept = settings["strategy"], sum(lengths) - room, list(lengths)
    if strategy == "longest_first" and len(lengths) == 2:
        shorter = int(lengths[0] > lengths[1])
        kept[shorter] = min(lengths[shorter], room // 2)
        kept[1 - shorter] = room - kept[shorter]
    elif (text := int(strategy == "only_second")) < len(lengths):
        kept[text] -= excess
    else:
        return None
    windows = []
    for text, length in enumerate(lengths):
        if settings["stride"] >= kept[text] < length:
            return None
        windows.append(slice(length - kept[text], length) if settings["direction"] == "left" else slice(0, kept[text]))
    return windows


def later_windows(length: int, first: slice, settings: dict[str, Any]) -> list[slice]:
    """Each overlaps the one before by the stride."""
    if (kept := first.stop - first.start) == length:
        return []
    step = kept - settings["stride"]
    starts = range(step, length - kept + step, step)
    if settings["direction"] == "left":
        return [slice(max(length - start - kept, 0), length - start) for start in starts]
    return [slice(start, min(start + kept, length)) for start in starts]


def overflow_order(counts: list[int], order: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The window of each text in each overflowing row, given how many each has and their order in a row."""
    if len(counts) == 1:
        return [(window,) for window in range(1, counts[0])]
    outer, inner = (counts[text] for text in order)
    pairs = [*itertools.product(range(1, outer), range(inner)), *((0, window) for window in range(1, inner))]
    return [pair[::-1] if order[0] else pair for pair in pairs]
