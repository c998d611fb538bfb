"""jinja2's sandbox, with the tags, filters and functions that transformers gives to a chat template."""

from __future__ import annotations

import contextvars
import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from fastbpe import _core

RUN = "<run>"  # the variable that holds the Run; no template can spell this name
GENERATION_METHOD = "generation"
# What a template takes for the current time, where the same conversation must always give the same text.
FIXED_TIME: contextvars.ContextVar[datetime.datetime | None] = contextvars.ContextVar("time", default=None)


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the text to train on. Its body is a scope of its own, as a call block's is."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method(GENERATION_METHOD), [], [], body, lineno=line)


class _DictMaker:
    """Stands for `dict`, without the attributes of a class."""

    def __call__(self, /, *arguments: Any, **values: Any) -> dict[Any, Any]:
        return dict(*arguments, **values)

    def fromkeys(self, *arguments: Any) -> dict[Any, Any]:
        return dict.fromkeys(*arguments)


def raise_exception(message: Any) -> NoReturn:
    raise jinja2.TemplateError(message)


def strftime_now(format: str) -> str:
    return (FIXED_TIME.get() or datetime.datetime.now()).strftime(format)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _finish(parts: Iterable[str] | _core.TextBuilder) -> str:
    if isinstance(parts, _core.TextBuilder):
        return parts.finish()
    builder = _core.TextBuilder(_core.Meter())  # for a block that is called through `self`
    builder.extend(parts)
    return builder.finish()


class Sandbox(ImmutableSandboxedEnvironment):
    """Filters such as `map` and `select` run others by name. Those go through the Run too, so that they are metered."""

    concat = staticmethod(_finish)

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols])
        self.filters["tojson"] = _to_json
        self.globals.update(
            raise_exception=raise_exception, strftime_now=strftime_now, dict=_DictMaker(), namespace=_core.Namespace
        )
        del self.globals["lipsum"]  # it writes any amount of random text

    def call_filter(
        self,
        name: str,
        value: Any,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        context: Context | None = None,
        eval_ctx: nodes.EvalContext | None = None,
    ) -> Any:
        assert context is not None
        return context.parent[RUN].apply_filter(name, value, *args or (), **kwargs or {})

    def call_test(
        self,
        name: str,
        value: Any,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        context: Context | None = None,
        eval_ctx: nodes.EvalContext | None = None,
    ) -> Any:
        assert context is not None
        return context.parent[RUN].apply_test(name, value, *args or (), **kwargs or {})

    def run_filter(self, context: Context, name: str, value: Any, /, *arguments: Any, **options: Any) -> Any:
        return super().call_filter(name, value, arguments, options, context)

    def run_test(self, context: Context, name: str, value: Any, /, *arguments: Any, **options: Any) -> Any:
        return super().call_test(name, value, arguments, options, context)


SANDBOX = Sandbox()
