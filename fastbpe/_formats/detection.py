"""The table of formats: how each is recognized by its content, and how it is read into a Spec."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from fastbpe._formats import fields, limits
from fastbpe._formats.folder import folder_rules
from fastbpe._formats.gguf import reader as gguf
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.sentencepiece import reader as sentencepiece_model
from fastbpe._formats.tiktoken import reader as ranks
from fastbpe._formats.tiktoken import tekken
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.vocab_files import vocab_json, vocab_txt
from fastbpe._spec import Spec, patterns
from fastbpe._util import storage


class Format(NamedTuple):
    name: str  # as messages call it
    detect: Callable[[ModelFile], bool]
    # Raises ValueError naming the fault. The caller adds the file's name.
    read: Callable[[ModelFile, LoadOptions], Spec]
    takes_arguments: bool = False  # the file holds no pattern and no special tokens, so the caller may give them
    has_partner: bool = False  # it needs a second file, other than the settings


# The first format whose `detect` accepts a file reads it.
FORMATS = (
    Format("a GGUF file", gguf.detect, gguf.read),
    Format("a SentencePiece model", sentencepiece_model.detect, sentencepiece_model.read),
    Format("a vocab.json", vocab_json.detect, vocab_json.read, takes_arguments=True, has_partner=True),
    Format("a tokenizer.json", tokenizer_json.detect, tokenizer_json.read),
    Format("a tekken.json", tekken.detect, tekken.read),
    Format("a vocab.txt", vocab_txt.detect, vocab_txt.read),
    Format("a rank file", ranks.detect, ranks.read, takes_arguments=True),
)


def _format_of(file: ModelFile) -> Format:
    fields.check_not_a_pointer(file.head)
    for format in FORMATS:
        if format.detect(file):
            return format
    limits.check_size(file.file)
    if file.head.lstrip().startswith(b"{"):
        raise ValueError("it is JSON, but holds no vocabulary. Is there a tokenizer.json beside it?")
    what = f"it starts with {file.head[:24]!r}" if file.head else "it is empty"
    *names, last = (format.name for format in FORMATS)
    raise ValueError(f"{what}. Expected {', '.join(names)} or {last}.")


def format_name(path: str) -> str:
    with open(path, "rb") as opened:
        return _format_of(ModelFile(path, opened)).name


def read_spec(path: str, options: LoadOptions) -> tuple[Spec, Format]:
    options.folder_settings().refuse_unsupported()
    with open(path, "rb") as opened:
        file = ModelFile(path, opened)
        format = _format_of(file)
        if not format.takes_arguments and (options.pattern is not None or options.special_tokens is not None):
            raise ValueError(
                f"it is {format.name}, which has its own pattern and special tokens. Leave those arguments out."
            )
        spec = format.read(file, options)
    if format.read is not tokenizer_json.read or not options.whole_folder:
        return spec, format
    # Some of Mistral's folders have a tokenizer.json that was converted with the wrong pattern.
    other = os.path.join(file.folder, "tekken.json")
    if (
        other != path
        and spec.pattern != patterns.TEKKEN
        and storage.is_file(other)
        and folder_rules.may_be_mistral(options.settings)
    ):
        try:
            return read_spec(other, options)
        except ValueError as error:
            raise ValueError(f"in tekken.json beside it, {error}") from None
    folder_rules.refuse_unfixed_pattern(spec, options.settings)
    return spec, format
