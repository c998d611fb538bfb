"""Loading the tokenizer of an open model, from a file, a folder or the Hugging Face Hub."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Mapping

from fastbpe._spec import patterns
from fastbpe._util import lazy
from fastbpe.core import Encoding

# In order of preference. The last two are rank files.
FILE_NAMES = (
    "tokenizer.json", "tekken.json", "tokenizer.model", *(f"tokenizer.model.v{number}" for number in (7, 3, 2, 1)),
    "vocab.json", "qwen.tiktoken", "tiktoken.model",
)  # fmt: skip


def _checked_specials(special_tokens: Mapping[str, int]) -> dict[str, int]:
    if not isinstance(special_tokens, Mapping):
        raise TypeError(f"special_tokens must be a dict of str to int, not {type(special_tokens).__name__}.")
    return {name: operator.index(token) for name, token in special_tokens.items()}


def from_file(
    path: str | os.PathLike[str], *, pattern: str | None = None, special_tokens: Mapping[str, int] | None = None
) -> Encoding:
    """Loads a tokenizer.json, a SentencePiece model, a tekken.json, a vocab.json or a rank file.

    The last two hold no pattern and no special tokens, so those can be given. `pattern` is a regex or
    the name of a built-in one. A file that is damaged or unsupported raises ValueError.
    """
    path = os.fsdecode(path)
    specials = None if special_tokens is None else _checked_specials(special_tokens)
    if os.path.isdir(path):
        return _load(_in_folder(path), pattern, specials, whole_folder=True)
    return _load(path, pattern, specials, whole_folder=False)


def _load(path: str, pattern: str | None, specials: dict[str, int] | None, whole_folder: bool) -> Encoding:
    with lazy.importing:
        from fastbpe._formats import detection as model_files
        from fastbpe._formats.settings import Settings
    # Under another name, the file may not be the one that the settings are for.
    settings = Settings(os.path.dirname(path) if os.path.basename(path) in FILE_NAMES else None)
    reader = model_files.Reader(
        path, None if pattern is None else patterns.resolve(pattern), specials, settings, whole_folder
    )
    try:
        encoding = Encoding._from_spec(reader.spec())
        for name, token in (specials or {}).items():
            if (text := encoding._bpe_engine.token_bytes(token)) != name.encode() and text in encoding._mergeable_ranks:
                raise ValueError(f"the special token {name!r} cannot have the id {token}, which {text!r} has.")
    except UnicodeEncodeError as error:
        raise ValueError(
            f"Cannot load {reader.path}: {error.object!r:.60} holds a lone surrogate. It is damaged."
        ) from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Cannot load {reader.path}: {error}") from None
    return encoding


def from_pretrained(
    repo_or_folder: str | os.PathLike[str], *, revision: str | None = None, pattern: str | None = None
) -> Encoding:
    """Loads the tokenizer of a model in a folder or on the Hugging Face Hub. No code of the model's is run.

    `pattern` is for a model whose file holds none, as in `from_file`.
    """
    name = os.fsdecode(repo_or_folder)
    if os.path.isfile(name):
        raise NotADirectoryError(f"{name} is a file. Use from_file, or pass its folder.")
    if os.path.isdir(name) and revision is not None:
        raise ValueError(f"{name} is a folder, which has no revisions. Leave revision out.")
    path = _in_folder(name) if os.path.isdir(name) else _on_hub(name, revision)
    encoding = _load(path, pattern, None, whole_folder=True)
    encoding.name = name
    return encoding


def _no_tokenizer(place: str) -> FileNotFoundError:
    return FileNotFoundError(f"{place} has none of {', '.join(FILE_NAMES)}. For another file, use from_file.")


def _in_folder(folder: str) -> str:
    for name in FILE_NAMES:
        with contextlib.suppress(FileNotFoundError):  # any other error says nothing about the file
            os.lstat(path := os.path.join(folder, name))
            return path
    raise _no_tokenizer(folder)


def _on_hub(repository: str, revision: str | None) -> str:
    with lazy.importing:
        from fastbpe._formats import folder_rules, settings
        from fastbpe._loading import hub
    for name in FILE_NAMES:
        if path := hub.fetch(repository, name, revision, needed=True):
            for other in [*settings.FILE_NAMES, *["merges.txt"] * (name == "vocab.json")]:
                hub.fetch(repository, other, revision, needed=other in (settings.TOKENIZER, "merges.txt"))
            if name == "tokenizer.json" and folder_rules.may_be_mistral(settings.Settings(os.path.dirname(path))):
                hub.fetch(repository, "tekken.json", revision, needed=False)
            return path
    raise _no_tokenizer(repository)
