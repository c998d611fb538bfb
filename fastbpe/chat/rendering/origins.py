"""Finding the origins of the text that an operation has made, for the operations that have no rule of their own.

The operation runs a second time, with numbered marks around each text of its inputs. If the second result is the first
one plus marks, they tell where each character came from. A character outside all marks is never trusted.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from jinja2 import Undefined
from markupsafe import Markup

from fastbpe import _core

# Digits survive every kind of quoting and escaping. The first occurs only once, so two marks cannot overlap.
_SIGN = "9170426385"
_MARK = re.compile(rf"{_SIGN}([0-9]{{7}})")
_END = 9_999_999
_STEPS_PER_MARK = 300

Origin = tuple[int, int, bool]  # source, owner and whether it is tagged
_FROM_CALLER: Origin = (_core.CALLER_SOURCE, -1, False)


class _CannotFollow(Exception):
    pass


class _MarkedKey(str):
    """Marks would change the order in which keys are sorted."""

    original: str

    def __lt__(self, other: str) -> bool:
        return self.original < getattr(other, "original", other)

    def __gt__(self, other: str) -> bool:
        return self.original > getattr(other, "original", other)


class Marks:
    def __init__(self, meter: _core.Meter, text_of_markup: Callable[[Markup], str]) -> None:
        self._meter = meter
        self._text_of_markup = text_of_markup
        self._origins: list[Origin] = []

    def _around_text(self, text: str) -> str:
        parts = []
        for start, end, source, owner, tagged in _core.stretches(text):
            self._meter.spend(_STEPS_PER_MARK)
            parts.append(f"{_SIGN}{len(self._origins):07}{text[start:end]}{_SIGN}{_END}")
            self._origins.append((source, owner, tagged))
        return "".join(parts)

    def _around_key(self, key: Any) -> Any:
        """A word stays as it is, so that it can be looked up. It is shown only between quotes."""
        if not isinstance(key, str):
            return self.around(key)
        if key.isidentifier():
            return key
        marked = _MarkedKey(self.around(key))
        marked.original = key
        return marked

    def around(self, value: Any) -> Any:
        self._meter.spend(_STEPS_PER_MARK)
        if isinstance(value, Markup):
            return Markup(self._around_text(self._text_of_markup(value)))
        if isinstance(value, str):
            return self._around_text(value)
        if type(value) is dict:
            return {self._around_key(key): self.around(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self.around, value))
        if value is None or isinstance(value, (int, float, Undefined)):
            return value
        raise _CannotFollow

    def read(self, marked: str) -> str:
        builder = _core.TextBuilder(self._meter)
        enclosing = [_FROM_CALLER]
        for position, part in enumerate(_MARK.split(marked)):
            self._meter.spend(_STEPS_PER_MARK // 4)
            if position % 2 == 0:
                builder.append_from(part, *enclosing[-1])
            elif int(part) == _END and len(enclosing) > 1:
                enclosing.pop()
            elif int(part) < len(self._origins):
                enclosing.append(self._origins[int(part)])
            else:
                raise _CannotFollow
        if len(enclosing) > 1:
            raise _CannotFollow
        return builder.finish()


def by_marks(marks: Marks, result: str, run_with: Callable[[Callable[[Any], Any]], str]) -> str | None:
    """Returns the result with its origins, or None. `run_with` runs the operation on inputs that it has changed."""
    try:
        followed = marks.read(run_with(marks.around))
    except _core.RenderLimitError:
        raise
    except (_CannotFollow, TypeError, ValueError, LookupError):  # the marks are in the operation's way
        return None
    return followed if followed == result else None
