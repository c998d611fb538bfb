"""What a filter, a test or a call may cost, worked out before it runs.

Each estimate is an upper bound on the steps, and on the length of the text that it makes. An operation that is not
listed here is taken to be quadratic, and to repeat each of its arguments for each character.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence, Sized
from typing import Any

from jinja2.sandbox import SandboxedFormatter

from fastbpe import _core
from fastbpe.chat.rendering.sandbox import SANDBOX


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These take constant time, and make nothing.
FREE_FILTERS = _names("count d default first last length random")
FREE_TESTS = _names(
    "boolean callable defined escaped false float integer iterable mapping none number sameas sequence string true "
    "undefined"
)
# These look at each item once, and not inside it.
_BY_ITEM = _names("copy items keys list map range reject rejectattr reverse select selectattr values")
_GROUPING = _names("batch slice")
_SORTING = _names("dictsort groupby max min sort unique")
_LINEAR = _names(
    "!= < <= == > >= + - / // abs attr capitalize casefold changed count cycle dict e endswith eq equalto escape "
    "filter find float forceescape fromkeys ge get greaterthan gt in index int isalnum isalpha isascii isdecimal "
    "isdigit isidentifier islower isnumeric isprintable isspace istitle isupper le lessthan lower lt ne next partition "
    "raise_exception removeprefix removesuffix safe split splitlines startswith string swapcase test upper Cycler "
    "Joiner"
)
_LINEAR_IN_PYTHON = _names("strftime_now title truncate urlencode wordcount")
_SEARCHING = _names("lstrip rfind rindex rpartition rsplit rstrip strip trim")
_REPEATING = _names("center expandtabs indent join ljust replace rjust tojson translate zfill")
_PERCENT = _names("% divisibleby even odd format")  # the tests compute `value % number`

_STEPS_PER_OPERATION = 300
_STEPS_PER_ITEM = 100


def count(value: Any, meter: _core.Meter) -> int:
    if isinstance(value, _core.Replay):
        return meter.measure(value)[0] // 16
    return len(value) if isinstance(value, Sized) else 0


def _width(argument: Any, meter: _core.Meter) -> float:
    """Returns how many characters an argument can add, each time that it is used."""
    if isinstance(argument, (int, float)):
        return min(abs(argument), 2**62) if argument == argument else 0
    if isinstance(argument, str):
        return len(argument)
    return 0 if argument is None else meter.measure(argument)[0] / 4


def _largest_number(text: str) -> int:
    return max((int(digits[:19]) for digits in re.findall(r"[^\D0]\d*", text)), default=0)


def _percent_length(meter: _core.Meter, subject: Any, arguments: Sequence[Any], size: int, extra: int) -> float:
    pattern = subject if isinstance(subject, str) else str(subject)
    width: float = _largest_number(" ".join(re.findall(r"%(?:\([^%]*)?[-+ #\d.]*", pattern)))
    if "*" in pattern:
        values = arguments[0] if arguments and isinstance(arguments[0], tuple) else arguments
        width += max((_width(value, meter) for value in values if isinstance(value, int)), default=0)
    return size + pattern.count("%") * width + (1 + pattern.count("%(")) * extra


def name_of(function: Any) -> str:
    """Returns the name that a function or a callable object has in the lists above."""
    name = str(getattr(function, "__name__", type(function).__name__))
    return {"safe_range": "range", "_DictMaker": "dict"}.get(name, name)


def charge(meter: _core.Meter, name: str, subject: Any, arguments: Sequence[Any]) -> None:
    """Raises RenderLimitError if the operation is too large, and otherwise adds its steps to the meter."""
    meter.spend(_STEPS_PER_OPERATION)
    extra = meter.measure(arguments)[0]
    if name in _BY_ITEM:
        meter.spend(count(subject, meter) * (_STEPS_PER_ITEM + extra), extra)
        return
    width = sum(_width(argument, meter) for argument in arguments)
    if name in _GROUPING:
        meter.spend((count(subject, meter) + width) * _STEPS_PER_ITEM)
        return
    size = meter.measure(subject)[0]
    meter.spend((size + extra) // 4, max(size, extra))
    if name in _LINEAR:
        pass
    elif name in _SORTING:
        meter.spend(size + count(subject, meter) * (3 * _STEPS_PER_ITEM + 10 * extra))
    elif name in _LINEAR_IN_PYTHON:
        meter.spend(50 * (size + extra))
    elif name in _SEARCHING:
        meter.spend(size * extra // 64)
    elif name in _REPEATING:
        meter.spend(size * (4 + width / 16) if width else size // 2, size * (1 + width))
    elif name in _PERCENT:
        length = _percent_length(meter, subject, arguments, size, extra)
        meter.spend(20 * size + length // 4, length)
    elif name in ("encode", "decode") and set(map(str, arguments)) <= {"utf-8", "utf8", "ignore", "replace"}:
        pass
    else:
        length = (size + extra) * (1 + width)
        meter.spend(50 * length + size**2 * (5 if name in ("encode", "decode") else 0.1), length)


def charge_product(meter: _core.Meter, name: str, left: Any, right: Any) -> None:
    """Does the same for `*` and `**`."""
    meter.spend(_STEPS_PER_OPERATION)
    if name == "**" and isinstance(left, int) and isinstance(right, int):
        bits = (left.bit_length() - 1) * right
        meter.spend(right.bit_length() * 10 + (bits**2 if bits > _core.NUMBER_BITS_LIMIT else 0) * 100)
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, (str, bytes, list, tuple)) and isinstance(times, int):
            length = len(sequence) * max(times, 0)
            meter.spend(0, length if isinstance(sequence, (str, bytes)) else 8 * length)


class FormatTrial(SandboxedFormatter):
    """Goes through `str.format` field by field, since a field can take its width from another."""

    def __init__(self, meter: _core.Meter) -> None:
        super().__init__(SANDBOX)
        self._meter = meter
        self._length = 0

    def _grow(self, length: int) -> None:
        self._length += length
        self._meter.spend(_STEPS_PER_OPERATION + length // 4, self._length)

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        self._meter.spend(100 * len(field_name))
        value, name = super().get_field(field_name, args, kwargs)
        self._grow(self._meter.measure(value)[0])
        return value, name

    def format_field(self, value: Any, format_spec: str) -> Any:
        self._grow(_largest_number(format_spec) + 20 * len(format_spec))
        return super().format_field(value, format_spec)
