"""The conditions of `where`, such as "meta.score>=3". `engine/records/conditions.pxi` tests them on JSON faster."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

KEPT, EXCLUDED, UNDECIDED = range(3)  # as in the engine
_LESS, _EQUAL, _GREATER = 1, 2, 4
_OPERATORS = {
    "=": (operator.eq, _EQUAL),
    "!=": (operator.ne, _LESS | _GREATER),
    "<": (operator.lt, _LESS),
    "<=": (operator.le, _LESS | _EQUAL),
    ">": (operator.gt, _GREATER),
    ">=": (operator.ge, _GREATER | _EQUAL),
}
_OPERAND_TYPES = {str: 0, int: 1, float: 1, bool: 2, type(None): 3}
_LITERALS = {"true": True, "false": False, "null": None}
_CONDITION = re.compile(r"([^=!<>]+)(==|!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MOST_CONDITIONS = 100
_QUOTING = "To compare with a text, put it in quotes, as in label='1'."


class NotComparable(Exception):
    """A record's value has another type than the condition's."""


def as_number(text: str) -> int | float | None:
    """A whole number stays exact, since it may be an id."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else None


class Condition(NamedTuple):
    field: str
    sign: str
    value: str | int | float | bool | None

    def __str__(self) -> str:
        """Returns one form for all the ways to write it."""
        if isinstance(self.value, str):
            return f'{self.field}{self.sign}"{self.value}"'
        return f"{self.field}{self.sign}{'null' if self.value is None else repr(self.value).lower()}"

    def _comparable(self, found: Any) -> Any:
        """A table holds numbers, true and false as text. Returns None if the value does not fit."""
        if isinstance(found, str) and isinstance(self.value, bool):
            return _LITERALS.get(found.strip().lower())
        if isinstance(found, str) and not isinstance(self.value, str):
            return as_number(found.strip())
        return found if _OPERAND_TYPES.get(type(found)) == _OPERAND_TYPES[type(self.value)] else None

    def holds_for(self, found: Any) -> bool:
        if self.value is None:
            return (found is None) == (self.sign == "=")
        comparable = self._comparable(found)
        if comparable is not None:
            return bool(_OPERATORS[self.sign][0](comparable, self.value))
        if found is None:
            remedy = f'To leave out such records, add `where="{self.field}!=null"`.'
            raise NotComparable(f"the field {self.field!r} is null, so {self} cannot be tested. {remedy}")
        remedy = _QUOTING if isinstance(found, str) else "Correct the condition or the record."
        raise NotComparable(f"the field {self.field!r} is {found!r:.60}, so {self} cannot be tested. {remedy}")

    def for_engine(self) -> tuple[bytes, int, int, bytes, float]:
        text = self.value.encode() if isinstance(self.value, str) else b""
        number = float(self.value) if isinstance(self.value, (int, float)) else 0.0
        return self.field.encode(), _OPERATORS[self.sign][1], _OPERAND_TYPES[type(self.value)], text, number


def _operand(text: str) -> Any:
    if len(text) > 1 and text[0] == text[-1] in "'\"":
        return text[1:-1]
    if not text or re.search("[<=>]", text):
        raise ValueError("has no single value. Repeat `where` for each condition, and put a text with = in quotes")
    if text.lower() in _LITERALS:
        return _LITERALS[text.lower()]
    number = as_number(text)
    if number in (float("inf"), float("-inf")):
        raise ValueError("has a number that is too large. If it is a text, put it in quotes")
    return text if number is None else number


def _parse(text: str) -> Condition:
    match = _CONDITION.fullmatch(text.strip())
    if not match:
        raise ValueError("is not a field, one of = != < <= > >=, and a value, as in meta.score>=3")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("is not valid Unicode. Type it again")
    condition = Condition(match[1].strip(), match[2].replace("==", "="), _operand(match[3].strip()))
    if condition.sign not in ("=", "!=") and isinstance(condition.value, (bool, type(None))):
        raise ValueError("orders true, false or null. Use = or !=")
    return condition


def parse_conditions(texts: Sequence[str]) -> list[Condition]:
    if len(texts) > _MOST_CONDITIONS:
        raise ValueError(f"`where` is over the limit of {_MOST_CONDITIONS} conditions. Filter the data beforehand.")
    conditions = []
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f'where must be a condition such as "score>=3", or a list of them, not {text!r:.60}.')
        try:
            conditions.append(_parse(text))
        except ValueError as error:
            raise ValueError(f"`where` {text!r:.100} {error}.") from None
    return conditions


def all_hold(conditions: Sequence[Condition], values: Sequence[Any]) -> bool:
    """A condition that cannot be tested raises NotComparable, unless another one leaves the record out."""
    failure = None
    for condition, value in zip(conditions, values, strict=True):
        try:
            if not condition.holds_for(value):
                return False
        except NotComparable as error:
            failure = failure or error
    if failure:
        raise failure
    return True
