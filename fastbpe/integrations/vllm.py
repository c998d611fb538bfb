"""The vLLM plugin. vLLM loads it in every process, and it does nothing unless FASTBPE_VLLM=1."""

from __future__ import annotations

import functools
import logging
import os
import pkgutil
from collections.abc import Callable
from typing import Any

from fastbpe.integrations import plugins

_logger = logging.getLogger("vllm.plugins.fastbpe")  # vLLM's own handlers then show it


def _before(function: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(tokenizer: Any, *arguments: Any, **options: Any) -> Any:
        plugins.accelerate(tokenizer, _logger)
        return function(tokenizer, *arguments, **options)

    return hooked


def _after(initialize: Callable[..., None]) -> Callable[..., None]:
    def hooked(self: Any, *arguments: Any, **options: Any) -> None:
        initialize(self, *arguments, **options)
        plugins.accelerate(self, _logger)

    return hooked


_HOOKS = {
    "vllm.tokenizers.hf.get_cached_tokenizer": _before,  # every Hugging Face tokenizer passes through it
    "vllm.tokenizers.mistral.MistralTokenizer.__init__": _after,
}


def register() -> None:
    if not plugins.is_on("FASTBPE_VLLM", _logger):
        return
    # With "auto", vLLM chooses its Python front end, because a plugin is installed.
    if os.environ.get("VLLM_USE_RUST_FRONTEND", "0").strip().lower() not in ("", "0", "auto"):
        plugins.warn_of_rust_server("VLLM_USE_RUST_FRONTEND", _logger)
        return
    for target, hook in _HOOKS.items():
        owner_name, _, name = target.rpartition(".")
        try:
            owner = pkgutil.resolve_name(owner_name)
            original = getattr(owner, name)
            if not hasattr(original, "_fastbpe"):  # vLLM may load a plugin twice
                hooked = functools.wraps(original)(hook(original))
                vars(hooked)["_fastbpe"] = True
                setattr(owner, name, hooked)
        except Exception as error:
            plugins.warn_of_missing_hook(target, error, _logger)
