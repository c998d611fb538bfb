"""Making an Encoding of a tokenizer that transformers has loaded."""

from __future__ import annotations

import json
from typing import Any

from fastbpe._formats.common import fields
from fastbpe._formats.folder import model_types
from fastbpe._formats.folder.chat_settings import templates_in
from fastbpe._formats.folder.settings import length_limit
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.tokenizer_json.parts import to_spec
from fastbpe._spec import Spec
from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.models import Bpe
from fastbpe.core import Encoding, from_spec


def spec_of_backend(name: str, backend: Any, saved: str) -> Spec:
    """Returns the Spec of a `tokenizers.Tokenizer`. `saved` is its `to_str()`."""
    # Not `parse_json`: these scores are the ones in use, which tokenizers has already rounded.
    spec = to_spec(name, tokenizer_json.parse(json.loads(saved), saved.encode()))
    added = {token.content: id for id, token in backend.get_added_tokens_decoder().items()}
    if added != {token.text: token.id for token in spec.added_tokens}:
        fields.unsupported("a tokenizer whose added tokens change their ids when it is saved")
    return spec


def _chat_settings(tokenizer: Any) -> ChatSettings:
    named = {role: str(text) for role, text in tokenizer.special_tokens_map.items() if not isinstance(text, list)}
    listed = getattr(tokenizer, "chat_control_tokens", None) or ()
    return ChatSettings(tuple(templates_in(tokenizer.chat_template).items()), tuple(named.items()), (), tuple(listed))


def _spec_of(tokenizer: Any, name: str) -> Spec:
    if tokenizer.split_special_tokens:
        fields.unsupported("the setting split_special_tokens")
    backend = tokenizer.backend_tokenizer
    try:
        saved = backend.to_str()
    except Exception as error:  # tokenizers raises nothing narrower
        fields.unsupported(f"a step that is written in Python ({error})")
    spec = spec_of_backend(name, backend, saved)
    tokenizer_class = model_types.choose_class(type(tokenizer).__name__, "", has_own_code=True, is_byte_level=False)
    if not isinstance(spec.model, Bpe):
        spec = spec._replace(decoding=spec.decoding._replace(end_of_word=tokenizer_class.end_of_word))
    return spec._replace(
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        padding_side=tokenizer.padding_side,
        truncation_side=tokenizer.truncation_side,
        chat=_chat_settings(tokenizer),
        model_max_length=length_limit(tokenizer.model_max_length),
    )


def from_transformers(tokenizer: Any) -> Encoding:
    """Returns an Encoding with the ids, the settings and the chat template that a transformers tokenizer has now.

    Raises:
        ValueError: The tokenizer uses a feature that fastbpe does not support.
        TypeError: The object is not a transformers tokenizer that is backed by the tokenizers library.

    Example:
        >>> from transformers import PreTrainedTokenizerFast
        >>> enc.save("tokenizer.json")
        >>> fastbpe.from_transformers(PreTrainedTokenizerFast(tokenizer_file="tokenizer.json")).encode("hello world")
        [31373, 995]
    """
    kind = type(tokenizer).__name__
    if not hasattr(tokenizer, "backend_tokenizer"):
        advice = "Pass its `.tokenizer`." if hasattr(tokenizer, "tokenizer") else "Use fastbpe.from_pretrained."
        raise TypeError(f"Expected a transformers tokenizer that is backed by tokenizers, not {kind}. {advice}")
    try:
        return from_spec(_spec_of(tokenizer, tokenizer.name_or_path or kind))
    except ValueError as error:
        raise ValueError(f"Cannot load this {kind}: {error}") from None
