"""Rendering chat templates with fastbpe's code, when the tokenizer that asks transformers for it is wrapped.

Only the compiled template is replaced. transformers still prepares the messages and uses the text, so the results are
those of whichever release is installed.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe.chat.rendering import template as templates
else:
    templates = lazy.Module("fastbpe.chat.rendering.template")

_BASE_MODULE = "transformers.tokenization_utils_base"
_COMPILING_MODULES = ("transformers.utils.chat_template_utils", _BASE_MODULE)  # older releases compile in the second
_COMPILE = "_compile_jinja_template"
_HOOKED = "_fastbpe"

_is_for_wrapped = contextvars.ContextVar("fastbpe_is_for_wrapped", default=False)


@functools.lru_cache(maxsize=64)
def _compiled_or_none(source: str) -> templates.Template | None:
    try:
        return templates.compiled(source)
    except ValueError:
        return None


class _QuickTemplate:
    """Stands for jinja2's template. Whatever fails here goes to that one, which then raises its own error."""

    def __init__(self, original: Any, source: str) -> None:
        self._original = original
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def render(self, **variables: Any) -> Any:
        template = _compiled_or_none(self._source)
        with contextlib.suppress(ValueError):
            if template is not None and not _core.Meter().measure(variables)[1] & _core.OTHER_OBJECT:
                return str(template.render(templates.FUNCTIONS | variables)[0])
        return self._original.render(**variables)


def _with_quick_templates(compile: Callable[[str], Any]) -> Callable[[str], Any]:
    def hooked(chat_template: str) -> Any:
        original = compile(chat_template)
        return _QuickTemplate(original, chat_template) if _is_for_wrapped.get() else original

    for name in ("cache_clear", "cache_info"):
        if hasattr(compile, name):
            setattr(hooked, name, getattr(compile, name))
    return hooked


def _noting_wrapped(is_wrapped: Callable[[Any], bool], apply: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(self: Any, /, *arguments: Any, **options: Any) -> Any:
        earlier = _is_for_wrapped.set(is_wrapped(self))
        try:
            return apply(self, *arguments, **options)
        finally:
            _is_for_wrapped.reset(earlier)

    return hooked


def _hook(owner: Any, name: str, make_hook: Callable[[Any], Callable[..., Any]]) -> None:
    original = getattr(owner, name, None)
    if original is not None and not hasattr(original, _HOOKED):
        hooked = functools.wraps(original)(make_hook(original))
        vars(hooked)[_HOOKED] = True
        setattr(owner, name, hooked)


def install_hooks(is_wrapped: Callable[[Any], bool]) -> None:
    """The hooks go on the class and the module, so that copies and pickles of a tokenizer have them too."""
    if _BASE_MODULE in sys.modules:
        base = sys.modules[_BASE_MODULE].PreTrainedTokenizerBase
        _hook(base, "apply_chat_template", functools.partial(_noting_wrapped, is_wrapped))
        for module in _COMPILING_MODULES:
            _hook(sys.modules.get(module), _COMPILE, _with_quick_templates)
