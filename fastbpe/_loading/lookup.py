"""Finding a tokenizer by whatever a user calls it. The `-e` option and Python's `encoding=` share this."""

from __future__ import annotations

import os
import re
from typing import TypeAlias

from fastbpe import registry
from fastbpe._formats.tiktoken.openai_encodings import DEFINITIONS
from fastbpe._loading.open_models import from_file, from_pretrained
from fastbpe._util import storage
from fastbpe.core import Encoding
from fastbpe.model import encoding_name_for_model

EncodingOrName: TypeAlias = "Encoding | str | os.PathLike[str]"


def encoding_name(name: str) -> str:
    try:
        return encoding_name_for_model(name)
    except KeyError:
        return name


def _may_be_name(name: str) -> bool:
    """A model's name is matched by its start, which a mistyped path could share."""
    return not name.lower().endswith((".json", ".model", ".tiktoken", ".txt"))


def is_repository(name: str) -> bool:
    return _may_be_name(name) and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not os.path.exists(name)


def load_encoding(name: str, pattern: str | None = None) -> Encoding:
    """An encoding's name comes first, so a file or folder of that name needs "./" before it."""
    if storage.url_scheme(name):
        return from_file(name, pattern=pattern)  # which refuses it, unless it is a local path after all
    if (name not in DEFINITIONS or pattern is not None) and os.path.exists(name):
        return from_pretrained(name, pattern=pattern) if os.path.isdir(name) else from_file(name, pattern=pattern)
    if is_repository(name):
        return from_pretrained(name, pattern=pattern)
    if pattern is not None:
        raise ValueError(f"`pattern` is for a rank file, and there is no file {name!r}. Leave it out.")
    known = name if "/" in name else encoding_name(name)
    if _may_be_name(name) and (known in DEFINITIONS or known in registry.list_encoding_names()):
        return registry.get_encoding(known)
    raise ValueError(
        f"Unknown encoding {name!r}, and no such file or folder. Use an OpenAI model, a Hub repository such as "
        f"owner/model, or one of: {', '.join(registry.list_encoding_names())}."
    )


def as_encoding(encoding: EncodingOrName) -> Encoding:
    if isinstance(encoding, Encoding):
        return encoding
    if isinstance(encoding, os.PathLike):
        return from_file(encoding)
    if not isinstance(encoding, str):
        raise TypeError(f"An encoding must be a fastbpe.Encoding, a name or a path, not {type(encoding).__name__}.")
    if encoding in DEFINITIONS or encoding in registry.ENCODINGS or encoding in registry.list_encoding_names():
        return registry.get_encoding(encoding)
    return load_encoding(encoding)
