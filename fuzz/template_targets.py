"""Fuzz targets for chat: templates against the sandbox of transformers, and records of conversations."""

from __future__ import annotations

import contextlib
import functools
import json
import random
import re
from collections.abc import Callable
from typing import Any

import fastbpe

_ATOMS = [
    "d", "s", "n", "l", "messages", "messages[0]", "messages[0].content", "missing", "0", "2", "-1", "1.5", "true",
    "''", "' '", "'a'", "'<%s>'", "'{}'", "'a b'", "'content'", "[]", "['b', 'a']", "{'a': s}", "(1, 'a')",
]  # fmt: skip
_OPERATORS = ["+", "+", "~", "~", "-", "*", "%", "//", "==", "<", "in", "not in", "and", "or"]
_FILTERS = [
    "abs", "capitalize", "center", "count", "default", "dictsort", "e", "first", "float", "format", "groupby", "indent",
    "int", "join", "last", "length", "list", "lower", "max", "min", "pprint", "replace", "round", "safe", "sort",
    "string", "striptags", "sum", "title", "tojson", "trim", "truncate", "upper", "urlencode", "wordcount", "wordwrap",
]  # fmt: skip
_LAZY_FILTERS = ["batch", "items", "map", "reject", "reverse", "select", "selectattr", "slice", "unique"]
_METHODS = [
    "capitalize",
    "center",
    "count",
    "endswith",
    "find",
    "format",
    "get",
    "index",
    "items",
    "join",
    "keys",
    "lower",
    "lstrip",
    "partition",
    "removeprefix",
    "removesuffix",
    "replace",
    "rpartition",
    "rsplit",
    "rstrip",
    "split",
    "splitlines",
    "startswith",
    "strip",
    "title",
    "values",
]
_TESTS = ["string", "defined", "undefined", "mapping", "iterable", "sequence", "odd", "lower", "in l", "eq s", "none"]
_TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ m.tool_calls | default('') }}<|endoftext|>{% endfor %}"
)
_VALUES = {"d": {"a": 1, "k": [1, "é"]}, "s": " a<b> c\n", "n": None, "l": [3, 1, 2]}
_MESSAGES = [{"role": "user", "content": "hi <|endoftext|>"}]


def _expression(rng: random.Random, depth: int) -> str:
    def inner() -> str:
        return _expression(rng, depth - 1)

    def arguments() -> str:
        return ", ".join(_expression(rng, 0) for _ in range(rng.choice([0, 0, 0, 1, 1, 2])))

    forms: list[Callable[[], str]] = [
        lambda: rng.choice(_ATOMS),
        lambda: f"({inner()} {rng.choice(_OPERATORS)} {inner()})",
        lambda: f"({inner()}|{rng.choice(_FILTERS)}({arguments()}))",
        lambda: f"({inner()}|{rng.choice(_LAZY_FILTERS)}({arguments()})|{rng.choice(['list', 'first', 'join'])})",
        lambda: f"({inner()}|string).{rng.choice(_METHODS)}({arguments()})",
        lambda: f"({inner()}).{rng.choice(_METHODS)}({arguments()})",
        lambda: f"({inner()} is {rng.choice(_TESTS)})",
        # jinja2 slices a constant by another rule, as it compiles.
        lambda: f"({inner()} if l)[{rng.choice([inner(), '1:', ':-1', '::-1', '3:1'])}]",
        lambda: f"({inner()} if {inner()})",
    ]
    return rng.choice(forms if depth else forms[:1])()


def random_template(rng: random.Random) -> str:
    forms = ["{{ X }}", "{{ X }}", "{% for x in X %}{{ x }}{{ loop.index }}{% endfor %}", "{% set s = X %}{{ s }}"]
    return rng.choice(forms).replace("X", _expression(rng, rng.randint(1, 3)))


def is_same(actual: str | None, expected: str | None) -> bool:
    """The text of an object that is not data, such as a generator, has its type and its address."""
    return actual == expected or (actual is not None and bool(re.search("(?i)0x|object|method", expected or "")))


@functools.cache
def _reference() -> Any:
    from transformers.utils import chat_template_utils

    return chat_template_utils.render_jinja_template


def template(data: bytes) -> None:
    """Any template renders as in transformers, or raises ValueError. No user's text becomes a control token."""
    source = data.decode(errors="ignore")
    encoding = fastbpe.get_encoding("gpt2")
    try:
        chat = encoding.chat(source, **_VALUES)
        text = chat.render(_MESSAGES)
        ids = chat.encode(_MESSAGES)
    except ValueError:
        return
    assert 50256 not in ids or "_token" in source or "endoftext" in source
    if not re.search("random|strftime|_token|sameas", source):
        assert is_same(text, _reference()([_MESSAGES], chat_template=source, **_VALUES)[0][0])


def record(data: bytes) -> None:
    """Any JSON is a conversation, or raises ValueError or TypeError with its number."""
    with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        value = json.loads(data)
        try:
            batch = fastbpe.get_encoding("gpt2").chat(_TEMPLATE).encode_batch([value])
        except (ValueError, TypeError) as error:
            assert str(error).startswith("In conversation 0: ") and "unhashable" not in str(error)
        else:
            assert batch.mask is not None and batch.mask.any() and len(batch.mask) == len(batch.ids)


TARGETS: dict[str, Callable[[bytes], None]] = {"template": template, "record": record}
JSON_TARGETS = ("record",)


def seeds(name: str) -> list[bytes]:
    if name == "template":
        return [random_template(random.Random(seed)).encode() for seed in range(200)] + [_TEMPLATE.encode()]
    call = {"type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    reply = {"role": "assistant", "content": [{"type": "text", "text": "b"}], "tool_calls": [call], "weight": 1}
    records = [
        {"messages": [*_MESSAGES, reply], "tools": "[{}]", "chat_template_kwargs": {"a": 1}},
        {"conversations": [{"from": "human", "value": "a"}, {"from": "function_call", "value": '{"name": "f"}'}]},
        {"prompt": _MESSAGES, "completion": [reply]},
        {"prompt": "a", "completion": "b"},
        {"instruction": "a", "input": "b", "output": "c", "system": "d", "history": [["e", "f"]]},
    ]
    return [json.dumps(one).encode() for one in records]
