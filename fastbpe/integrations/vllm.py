"""The vLLM plugin. vLLM loads it in every process, and it does nothing unless FASTBPE_VLLM=1."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy

if TYPE_CHECKING:
    from vllm import logger as vllm_logger
    from vllm.tokenizers import hf
    from vllm.v1.engine import detokenizer

    from fastbpe import StreamDecoder
    from fastbpe.integrations import transformers
else:
    vllm_logger = lazy.Module("vllm.logger")
    hf = lazy.Module("vllm.tokenizers.hf")
    detokenizer = lazy.Module("vllm.v1.engine.detokenizer")
    transformers = lazy.Module("fastbpe.integrations.transformers")


class Stream:
    """What vLLM asks of `tokenizers.decoders.DecodeStream`."""

    def __init__(self, decoder: StreamDecoder) -> None:
        self._step = decoder.step

    def step(self, tokenizer: Any, token: int) -> str | None:
        return self._step(token) or None


def register() -> None:
    if os.environ.get("FASTBPE_VLLM", "").lower() not in ("1", "true", "yes"):
        return

    logger = vllm_logger.init_logger("vllm.plugins.fastbpe")
    # Every Hugging Face tokenizer passes through this, whichever mode loads it.
    cache, fast = hf.get_cached_tokenizer, detokenizer.FastIncrementalDetokenizer
    start = fast.__init__
    if hasattr(cache, "_fastbpe"):
        return

    @functools.wraps(cache)
    def get_cached_tokenizer(tokenizer: Any) -> Any:
        try:
            if transformers.accelerator_of(getattr(tokenizer, "_tokenizer", None)) is None:
                transformers.wrap(tokenizer)
                logger.info("fastbpe runs the tokenizer of %s.", tokenizer.name_or_path)
        except (TypeError, ValueError) as error:
            logger.warning("fastbpe leaves this tokenizer as it is. %s", error)
        return cache(tokenizer)

    @functools.wraps(start)
    def start_detokenizer(self: Any, tokenizer: Any, request: Any) -> None:
        start(self, tokenizer, request)
        accelerator = transformers.accelerator_of(self.tokenizer)
        snapshot = accelerator and accelerator.for_decoding()
        if snapshot and not snapshot.misdecoded_ids:
            prompt, skip = request.prompt_token_ids or (), self.skip_special_tokens
            self.stream = Stream(snapshot.encoding.stream_decoder(prompt, skip_special=skip, skip_unknown=True))
        elif accelerator:
            logger.info_once(
                "Keeping vLLM's own stream decoder, because fastbpe's could give different text for this model."
            )

    vars(get_cached_tokenizer)["_fastbpe"] = True
    hf.get_cached_tokenizer, fast.__init__ = get_cached_tokenizer, start_detokenizer
