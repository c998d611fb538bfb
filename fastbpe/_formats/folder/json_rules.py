"""Applying a folder's settings to a tokenizer.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastbpe._formats.folder import class_rules, class_steps
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._formats.folder.settings import Settings
from fastbpe._formats.tokenizer_json.parts import Parts, to_spec
from fastbpe._spec import Spec


def with_added_tokens(parts: Parts, settings: Settings, class_tokens: Mapping[str, Any]) -> Parts:
    """Returns the parts with the tokens that the settings add or change. `class_tokens` has the defaults by role."""
    if settings.folder is None:
        return parts
    defaults = {} if parts.pad_token is None else {"pad_token": parts.pad_token}
    own = parts.added_tokens
    tokens = settings.add_tokens(
        own, parts.model.vocab.get, parts.size, defaults={**defaults, **class_tokens}, listed=settings.listed_over(own)
    )
    return parts._replace(added_tokens=tokens)


def apply_settings(parts: Parts, options: LoadOptions) -> Spec:
    settings = options.folder_settings()
    vocab = parts.model.vocab
    tokenizer_class = settings.tokenizer_class(is_byte_level=parts.is_byte_level)
    class_tokens = {} if tokenizer_class.is_overruled else settings.default_tokens(tokenizer_class)
    parts = class_steps.with_class_steps(parts, tokenizer_class, settings)
    spec = to_spec(options.name, with_added_tokens(parts, settings, class_tokens))
    # Even a file that is loaded alone takes its roles and sides from the settings beside it.
    class_beside = options.settings.tokenizer_class(is_byte_level=parts.is_byte_level)
    spec = options.settings.with_roles(spec, vocab, class_beside, parts.padding_side)
    spec = class_rules.with_class(spec, tokenizer_class, settings, vocab, file_has_template=True)
    return class_rules.with_prefix_space(spec, tokenizer_class, settings)
