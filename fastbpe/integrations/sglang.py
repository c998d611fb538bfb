"""The SGLang plugin. SGLang loads it in every process, and it does nothing unless FASTBPE_SGLANG=1."""

from __future__ import annotations

import contextlib
import logging
import os
import pkgutil
from typing import Any

from fastbpe._util import lazy
from fastbpe.integrations import plugins

_logger = logging.getLogger("sglang.srt.plugins.fastbpe")


def _after_tokenizer(tokenizer: Any, /, *arguments: Any, **options: Any) -> None:
    plugins.accelerate(tokenizer, _logger)


def _after_processor(processor: Any, /, *arguments: Any, **options: Any) -> None:
    """A model with no processor of its own gets its tokenizer instead."""
    plugins.accelerate(getattr(processor, "tokenizer", processor), _logger)


_HOOKS = {"tokenizer.get_tokenizer": _after_tokenizer, "processor.get_processor": _after_processor}
_PACKAGES = ("sglang.srt.hf_transformers", "sglang.srt.utils.hf_transformers")  # in SGLang 1.0, and in 0.5


def _full_name(function: str) -> str:
    for package in _PACKAGES[:-1]:
        with contextlib.suppress(ImportError, AttributeError):
            pkgutil.resolve_name(f"{package}.{function}")
            return f"{package}.{function}"
    pkgutil.resolve_name(f"{_PACKAGES[-1]}.{function}")
    return f"{_PACKAGES[-1]}.{function}"


def register() -> None:
    if not plugins.is_on("FASTBPE_SGLANG", _logger):
        return
    if os.environ.get("SGLANG_RUST_SERVER", "").lower() in ("1", "true", "yes", "y"):
        plugins.warn_of_rust_server("SGLANG_RUST_SERVER", _logger)
        return
    for function, hook in _HOOKS.items():
        try:
            registry = lazy.load("sglang.srt.plugins.hook_registry")
            registry.HookRegistry.register(_full_name(function), hook, registry.HookType.AFTER)
        except Exception as error:
            plugins.warn_of_missing_hook(function, error, _logger)
