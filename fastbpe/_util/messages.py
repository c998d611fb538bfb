"""The form of error messages.

A message names an argument as Python writes it, in backticks, such as `field` or `split="line"`. The command line
shows its own flag instead.
"""

from __future__ import annotations


class Lines(str):
    """A message that is meant to have several lines. The command line escapes every other line break."""

    lines: tuple[str, ...]

    def __new__(cls, *lines: str) -> Lines:
        message = super().__new__(cls, "\n".join(lines))
        message.lines = lines
        return message
