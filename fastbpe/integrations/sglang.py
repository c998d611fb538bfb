"""The SGLang plugin. SGLang loads it in every process, and it does nothing unless FASTBPE_SGLANG=1."""

from __future__ import annotations

import logging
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


_HOOKS = {
    "sglang.srt.hf_transformers.tokenizer.get_tokenizer": _after_tokenizer,
    "sglang.srt.hf_transformers.processor.get_processor": _after_processor,
}


def register() -> None:
    if not plugins.is_on("FASTBPE_SGLANG", _logger):
        return
    for target, hook in _HOOKS.items():
        try:
            pkgutil.resolve_name(target)
            registry = lazy.load("sglang.srt.plugins.hook_registry")
            registry.HookRegistry.register(target, hook, registry.HookType.AFTER)
        except Exception as error:
            plugins.warn_of_missing_hook(target, error, _logger)
