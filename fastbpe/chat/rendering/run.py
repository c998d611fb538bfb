"""One rendering of a template: the operations that have no native shortcut.

Each is estimated first, then run by jinja2's sandbox, and then its result is given its origins.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from jinja2 import Undefined
from jinja2.filters import make_attrgetter
from jinja2.runtime import BlockReference, Context, LoopContext, Macro
from jinja2.utils import Cycler, Joiner
from markupsafe import Markup

from fastbpe import _core
from fastbpe.chat.rendering import costs, origins
from fastbpe.chat.rendering.sandbox import RUN, SANDBOX, strftime_now

T = TypeVar("T")
MAX_CALL_DEPTH = 160

_TEXT_TYPES = (str, _core.TracedStr)
_TEMPLATE_CODE = (Macro, LoopContext, BlockReference)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow,
}  # fmt: skip
_SELECTING_FILTERS = ("attr", "max", "min")  # they return a value that already has its origins
_DIVIDING_METHODS = ("split", "rsplit", "splitlines", "partition", "rpartition")
_STEPS_PER_LOOKUP = 200
_STEPS_PER_PART = 100


def _are_texts(*values: Any) -> bool:
    return all(type(value) in _TEXT_TYPES for value in values)


class Run(_core.Operations):
    def __init__(self, variables: dict[str, Any], blocks: dict[str, Any]) -> None:
        self.undefined = Undefined
        self.loop_class = LoopContext
        self.holder_classes = (Cycler, Joiner, LoopContext)
        self.context = Context(SANDBOX, variables, None, blocks)
        self.has_unknown_origins = False
        self._depth = 0
        self._markup: dict[int, tuple[Markup, str]] = {}  # Markup cannot hold origins, so its traced copy is here
        variables[RUN] = self

    def close(self) -> None:
        """Breaks the cycle of references, so that the memory is freed at once."""
        del self.context.parent[RUN]
        self.context.vars.clear()

    def unpacked(self, values: T) -> T:
        self.spend(self.measure(values)[0] // 16 + _STEPS_PER_PART * costs.count(values, self))
        return values

    # Origins

    def _from_source(self, text: str, source: int, owner: int = -1, tagged: bool = False) -> str:
        builder = self.builder()
        builder.append_from(text, source, owner, tagged)
        return builder.finish()

    def _text_of_markup(self, markup: Markup) -> str:
        return self._markup[id(markup)][1] if id(markup) in self._markup else str(markup)

    def _followed(
        self, result: str, operation: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
    ) -> str:
        """Returns a copy of what the operation made of these arguments, with its origins."""
        holds = self.measure((arguments, list(options.values())))[1]
        if holds in (0, _core.TEMPLATE_TEXT):
            return self._from_source(result, _core.TEMPLATE_SOURCE)
        if holds == _core.CALLER_TEXT:
            return self._from_source(result, _core.CALLER_SOURCE)
        if holds == _core.MESSAGE_TEXT and _are_texts(arguments[0]):
            stretches = _core.stretches(arguments[0])
            if len(stretches) == 1 and not self.measure((arguments[1:], list(options.values())))[1]:
                return self._from_source(result, *stretches[0][2:])

        def run_with(change: Callable[[Any], Any]) -> str:
            return str(operation(*map(change, arguments), **{name: change(one) for name, one in options.items()}))

        followed = origins.by_marks(origins.Marks(self, self._text_of_markup), result, run_with)
        if followed is not None:
            return followed
        self.has_unknown_origins = True
        return self._from_source(result, _core.UNKNOWN_SOURCE)

    def _making_text(self, operation: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Runs an operation that may make a new text."""
        result = operation(*arguments, **options)
        if not isinstance(result, str):
            return self._kept(result)
        followed = self._followed(result, operation, arguments, options)
        return self._kept_markup(result, followed) if isinstance(result, Markup) else followed

    def _kept_markup(self, markup: Markup, traced: str) -> Markup:
        self.spend(_STEPS_PER_LOOKUP)
        self._markup[id(markup)] = markup, traced
        return self.keep(markup)

    def _kept(self, result: Any) -> Any:
        if not isinstance(result, types.GeneratorType):
            return self.keep(result)
        items = []
        try:
            for item in result:
                items.append(self.keep(item) if type(item) is list else item)
        except _core.RenderLimitError:
            raise
        except Exception as error:  # the template meets it only if it reads that far
            return self.keep(_core.Replay(items, error))
        return self.keep(_core.Replay(items, None))

    # Lookups and operators

    def convert(self, value: Any) -> str:
        if isinstance(value, Undefined):
            return ""
        if isinstance(value, Markup):
            return self._text_of_markup(value)
        costs.charge(self, "string", value, ())
        text: str = self._making_text(str, value)
        return text

    def look_up_attribute(self, value: Any, name: str) -> Any:
        self.spend(_STEPS_PER_LOOKUP + len(name))
        return SANDBOX.getattr(value, name)

    def look_up_item(self, value: Any, key: Any) -> Any:
        self.spend(_STEPS_PER_LOOKUP, self.measure(key)[0])  # an error would show the key
        if _are_texts(value) and type(key) is int and -len(value) <= key < len(value):
            return self.part(value, key % len(value), key % len(value) + 1)
        return SANDBOX.getitem(value, key)

    def slice_other(self, value: Any, *bounds: Any) -> Any:
        self.spend(_STEPS_PER_PART)
        chosen = slice(*self.compared(bounds))  # a dict would hash them
        if _are_texts(value) and chosen.step in (None, 1):
            return self.part(value, *chosen.indices(len(value))[:2])
        if isinstance(value, str):
            self.spend(len(value) // 4)
            return self._making_text(operator.itemgetter(chosen), value)
        return self.keep(value[chosen])

    def calculate(self, name: str, left: Any, right: Any) -> Any:
        operation = _OPERATORS[name]
        if name != "**" and isinstance(left, (int, float)) and isinstance(right, (int, float)):
            self.spend(_STEPS_PER_PART)
            return self.keep(operation(left, right))
        if name == "+" and _are_texts(left, right):
            return self.concatenate(left, right)
        if name == "+" and isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
            self.spend(_STEPS_PER_PART, 8 * (len(left) + len(right)))
            return self.keep(operation(left, right))
        if name in ("*", "**"):
            costs.charge_product(self, name, left, right)
        else:
            costs.charge(self, name, left, (right,))
        return self._making_text(operation, left, right)

    # Operations that take texts apart, or put them together

    def _divided(self, text: str, name: str, /, *arguments: Any, **options: Any) -> Any:
        separator: Any = arguments[0] if arguments else options.get("sep")
        gap = len(separator) if name.endswith("split") and isinstance(separator, str) else 0
        costs.charge(self, name, text, (*arguments, *options.values()))
        # Each part takes memory, so they are paid for before they are made.
        most = text.count(separator) if gap else len(text) // 4 if "split" in name else 3
        self.spend(most * _STEPS_PER_PART)
        parts = getattr(text, name)(*arguments, **options)
        traced = []
        at = 0
        for part in parts:
            start = text.index(part, at)
            traced.append(self.part(text, start, start + len(part)))
            at = start + len(part) + gap
        return self.keep(type(parts)(traced))

    def _joined(self, separator: str, texts: Iterable[str]) -> str:
        builder = self.builder()
        for position, text in enumerate(texts):
            self.spend(_STEPS_PER_PART // 4)
            builder.extend((separator, text) if position else (text,))
        return builder.finish()

    def _replaced(self, text: str, old: str, new: str, count: Any = -1) -> str:
        if old not in self.compared(text):
            return text
        return self._joined(new, self._divided(text, "split", old, count))

    def _join_filter(self, value: Any, d: Any = "", attribute: Any = None) -> str:
        costs.charge(self, "map", value, (attribute,))
        items: Iterator[Any] = iter(value)
        if attribute is not None:
            items = map(make_attrgetter(SANDBOX, attribute), items)
        return self._joined(self.text(d), map(self.text, items))

    def _replace_filter(self, value: Any, old: Any, new: Any, count: Any = None) -> str:
        arguments = self.text(old), self.text(new), -1 if count is None else count
        replaced: str = self._call_text_method(self.text(value), "replace", *arguments)
        return replaced

    def _call_text_method(self, text: str, name: str, /, *arguments: Any, **options: Any) -> Any:
        self.spend(_STEPS_PER_LOOKUP)
        if _are_texts(text):
            first = arguments[0] if arguments else None
            if name in _DIVIDING_METHODS:
                return self._divided(text, name, *arguments, **options)
            if name in ("strip", "lstrip", "rstrip") and not options and len(arguments) < 2:
                return self.strip(text, name, first)
            if name == "replace" and not options and len(arguments) > 1 and _are_texts(*arguments[:2]) and first:
                return self._replaced(text, *arguments)
            if name == "join" and not options and len(arguments) == 1:
                costs.charge(self, "list", first, ())
                return self._joined(text, map(self._only_text, arguments[0]))
            if name in ("removeprefix", "removesuffix"):
                kept = len(getattr(self.compared(text), name)(*arguments, **options))
                return (
                    self.part(text, 0, kept) if name == "removesuffix" else self.part(text, len(text) - kept, len(text))
                )
        if name == "format":
            costs.FormatTrial(self).vformat(self.compared(text), arguments, options)
        elif name == "format_map" and len(arguments) == 1:
            costs.FormatTrial(self).vformat(self.compared(text), (), arguments[0])
        else:
            self.spend(len(text) * _STEPS_PER_PART if name in _DIVIDING_METHODS else 0)
            costs.charge(self, name, text, (*arguments, *options.values()))

        def operation(subject: str, /, *values: Any, **named: Any) -> Any:
            return SANDBOX.call(self.context, SANDBOX.getattr(subject, name), *values, **named)

        return self._making_text(operation, text, *arguments, **options)

    def _only_text(self, value: Any) -> str:
        if not isinstance(value, str):
            raise TypeError(f"join expected str, not {type(value).__name__}")
        return self.text(value)

    # Filters, tests and calls

    def apply_filter(self, name: str, value: Any, /, *arguments: Any, **options: Any) -> Any:
        self.spend(_STEPS_PER_PART, self.measure(name)[0])
        if name == "join":
            return self._join_filter(value, *arguments, **options)
        if name == "replace":
            return self._replace_filter(value, *arguments, **options)
        if name in ("string", "safe", "trim") and not options and not isinstance(value, Markup):
            text = self.text(value)
            if name == "trim":
                return self._call_text_method(text, "strip", *arguments)
            if not arguments:
                return text if name == "string" else self._kept_markup(Markup(text), text)
        operation = functools.partial(SANDBOX.run_filter, self.context, name)
        if name in costs.FREE_FILTERS:
            return operation(value, *arguments, **options)
        costs.charge(self, name, value, (*arguments, *options.values()))
        if name in _SELECTING_FILTERS:
            return operation(value, *arguments, **options)
        return self._making_text(operation, value, *arguments, **options)

    def apply_test(self, name: str, value: Any, /, *arguments: Any, **options: Any) -> Any:
        self.spend(_STEPS_PER_PART, self.measure(name)[0])
        if name not in costs.FREE_TESTS:
            costs.charge(self, name, value, (*arguments, *options.values()))
        return SANDBOX.run_test(self.context, name, value, *arguments, **options)

    def _call_template_code(self, function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        if self._depth >= MAX_CALL_DEPTH:
            raise _core.RenderLimitError(f"its calls are nested over {MAX_CALL_DEPTH} levels deep")
        self.spend(_STEPS_PER_LOOKUP)
        self._depth += 1
        try:
            return function(*arguments, **options)
        finally:
            self._depth -= 1

    def call(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(function) in _TEMPLATE_CODE:
            return self._call_template_code(function, arguments, options)
        if function is _core.Namespace:
            return self.keep(function(*map(self.unpacked, arguments), **options))
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps `format`
        subject = getattr(method, "__self__", None)
        if isinstance(subject, str):
            return self._call_text_method(subject, method.__name__, *arguments, **options)
        name = costs.name_of(function)
        costs.charge(self, name, None if type(subject) in _TEMPLATE_CODE else subject, (*arguments, *options.values()))
        operation = functools.partial(SANDBOX.call, self.context, function)
        if function is strftime_now:
            return self._making_text(operation, *arguments, **options)
        return self._kept(operation(*arguments, **options))
