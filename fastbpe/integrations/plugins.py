"""What the plugins for inference servers have in common. Nothing here may keep a server from starting."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe import core
    from fastbpe.integrations import transformers
else:
    core = lazy.Module("fastbpe.core")
    transformers = lazy.Module("fastbpe.integrations.transformers")

_ON, _OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def is_on(variable: str, logger: logging.Logger) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in _ON + _OFF:
        logger.warning("fastbpe is off, because %s is %r. Set it to 1 to turn fastbpe on.", variable, value)
    return value in _ON


def _tekken_of(tokenizer: Any) -> Any:
    """Finds mistral_common's own tokenizer, inside transformers' class for it or inside vLLM's."""
    inner = getattr(tokenizer, "tokenizer", None)
    inner = getattr(getattr(inner, "instruct_tokenizer", None), "tokenizer", inner)
    return inner if type(inner).__name__ == "Tekkenizer" else None


def _replace_tiktoken(tekken: Any) -> None:
    if not isinstance(tekken._model, core.Encoding):
        tekken._model = core.Encoding(**tekken._model.__getstate__())  # tiktoken's state is its arguments


def accelerate(tokenizer: Any, logger: logging.Logger) -> None:
    """Speeds up a server's tokenizer in place, or logs why it cannot."""
    try:
        if tekken := _tekken_of(tokenizer):
            _replace_tiktoken(tekken)
            logger.info("fastbpe runs the Tekken tokenizer.")
        elif transformers.accelerator_of(getattr(tokenizer, "_tokenizer", None)) is None:
            transformers.wrap(tokenizer)
            logger.info("fastbpe runs the tokenizer of %s.", getattr(tokenizer, "name_or_path", "this model"))
    except Exception as error:
        logger.warning("fastbpe leaves this tokenizer as it is. %s", error)


def warn_of_missing_hook(target: str, error: Exception, logger: logging.Logger) -> None:
    logger.warning(
        "fastbpe cannot hook %s in this release of the server (%s), so the tokenizers that it loads keep their usual "
        "speed. The manual lists the releases that are tested.",
        target,
        error,
    )


def warn_of_rust_server(variable: str, logger: logging.Logger) -> None:
    logger.warning(
        "fastbpe is not used for requests, because %s is set and the Rust front end has its own tokenizer. "
        "Unset it to use fastbpe.",
        variable,
    )
