"""The table of formats: how each is recognized by its content, how it is read, and how a folder's settings apply."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from fastbpe._formats.common import fields, limits
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.folder import chat_settings, class_rules, json_rules, rank_rules, sentencepiece_rules, vocab_rules
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._formats.folder.settings import Settings
from fastbpe._formats.gguf import reader as gguf
from fastbpe._formats.sentencepiece import reader as sentencepiece
from fastbpe._formats.tiktoken import reader as ranks
from fastbpe._formats.tiktoken import tekken
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.vocab_files import vocab_json, vocab_txt
from fastbpe._spec import Spec, patterns
from fastbpe._util import storage


class Format(NamedTuple):
    """Both `read` and `apply_settings` raise a ValueError that names the fault. The caller adds the file's name."""

    name: str  # as messages call it
    detect: Callable[[ModelFile], bool]
    read: Callable[[ModelFile], Any]  # gives what the file itself holds, as typed values
    apply_settings: Callable[[Any, LoadOptions], Spec] = lambda spec, options: spec
    takes_arguments: bool = False  # the file holds no pattern and no special tokens, so the caller may give them
    needs_settings: bool = False  # it takes those beside it, whatever it is called
    has_partner: bool = False  # it needs a second file, other than the settings


GGUF = Format("a GGUF file", gguf.detect, gguf.read)
SENTENCEPIECE = Format(
    "a SentencePiece model", sentencepiece.detect, sentencepiece.read, sentencepiece_rules.apply_settings
)
VOCAB_JSON = Format(
    "a vocab.json",
    vocab_json.detect,
    vocab_json.read,
    vocab_rules.apply_to_vocab_json,
    takes_arguments=True,
    needs_settings=True,
    has_partner=True,
)
TOKENIZER_JSON = Format("a tokenizer.json", tokenizer_json.detect, tokenizer_json.read, json_rules.apply_settings)
TEKKEN = Format("a tekken.json", tekken.detect, tekken.read, rank_rules.apply_to_tekken)
VOCAB_TXT = Format("a vocab.txt", vocab_txt.detect, vocab_txt.read, vocab_rules.apply_to_vocab_txt, needs_settings=True)
RANKS = Format("a rank file", ranks.detect, ranks.read, rank_rules.apply_to_ranks, takes_arguments=True)
# The first format that accepts a file reads it.
FORMATS = (GGUF, SENTENCEPIECE, VOCAB_JSON, TOKENIZER_JSON, TEKKEN, VOCAB_TXT, RANKS)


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


def format_of(path: str) -> Format:
    with open(path, "rb") as opened:
        return _format_of(ModelFile(path, opened))


def _read(file: ModelFile, format: Format, options: LoadOptions) -> Spec:
    if options.has_arguments and not format.takes_arguments:
        raise ValueError(
            f"it is {format.name}, which has its own pattern and special tokens. Leave those arguments out."
        )
    if format.needs_settings:
        options = options._replace(settings=Settings(file.folder))
        options.settings.refuse_unsupported_class()
    spec = format.apply_settings(format.read(file), options)
    return spec if format is GGUF else chat_settings.with_chat(spec, options.settings)


def read_spec(path: str, options: LoadOptions) -> tuple[Spec, Format]:
    options.folder_settings().refuse_unsupported()
    with open(path, "rb") as opened:
        file = ModelFile(path, opened)
        format = _format_of(file)
        spec = _read(file, format, options)
    if format is not TOKENIZER_JSON or not options.whole_folder or spec.pattern == patterns.TEKKEN:
        return spec, format
    # Some of Mistral's folders have a tokenizer.json that was converted with the wrong pattern.
    other = os.path.join(file.folder, "tekken.json")
    if other != path and storage.is_file(other) and class_rules.may_be_mistral(options.settings):
        try:
            return read_spec(other, options._replace(name="tekken.json"))
        except ValueError as error:
            raise ValueError(f"in tekken.json beside it, {error}") from None
    class_rules.refuse_unfixed_pattern(spec, options.settings)
    return spec, format
