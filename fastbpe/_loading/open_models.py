"""Loading the tokenizer of an open model, from a file, a folder or the Hugging Face Hub."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastbpe._compile import table_cache
from fastbpe._formats.folder import settings
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._loading import spec_cache
from fastbpe._spec import patterns
from fastbpe._util import folders, lazy, storage
from fastbpe.core import Encoding, engine_of, from_spec

if TYPE_CHECKING:
    from fastbpe._formats import detection
    from fastbpe._formats.folder import class_rules
    from fastbpe._loading import hub
else:
    detection = lazy.Module("fastbpe._formats.detection")
    class_rules = lazy.Module("fastbpe._formats.folder.class_rules")
    hub = lazy.Module("fastbpe._loading.hub")

# In order of preference. The last two are rank files.
FILE_NAMES = (
    "tokenizer.json", "tekken.json", "tokenizer.model", *(f"tokenizer.model.v{number}" for number in (7, 3, 2, 1)),
    "vocab.json", "vocab.txt", "qwen.tiktoken", "tiktoken.model",
)  # fmt: skip
# A class may change the ids of these SentencePiece models, so their settings apply only when the folder is loaded.
_FOLDER_FILE_NAMES = (*FILE_NAMES, "spiece.model", "spm.model", "sentencepiece.bpe.model", "sentencepiece.model")


def _checked_specials(special_tokens: Mapping[str, int]) -> dict[str, int]:
    if not isinstance(special_tokens, Mapping):
        raise TypeError(f"special_tokens must be a dict of str to int, not {type(special_tokens).__name__}.")
    return {name: operator.index(token) for name, token in special_tokens.items()}


def from_file(
    path: str | os.PathLike[str], *, pattern: str | None = None, special_tokens: Mapping[str, int] | None = None
) -> Encoding:
    """Loads a tokenizer from a file, and returns its Encoding.

    Args:
        path: A tokenizer.json, tekken.json, vocab.json or vocab.txt; a SentencePiece, GGUF or rank file.
        pattern: The split pattern of a vocab.json or a rank file, as a regex or the name of a built-in pattern.
        special_tokens: The special tokens of a vocab.json or a rank file, with their ids.

    Raises:
        ValueError: The file is damaged, or uses a feature that fastbpe does not support.
        OSError: The file cannot be read.

    Example:
        >>> enc.save("tokenizer.json")
        >>> fastbpe.from_file("tokenizer.json").encode("hello world")
        [31373, 995]
    """
    path = os.fsdecode(path)
    _refuse_url(path)
    specials = None if special_tokens is None else _checked_specials(special_tokens)
    if os.path.isdir(path):
        return _load(_in_folder(path), pattern, specials, whole_folder=True)
    return _load(path, pattern, specials, whole_folder=False)


def _refuse_url(name: str) -> None:
    if not os.path.exists(name):
        storage.refuse_url(name, "Download the tokenizer's files, or name its Hub repository as owner/model.")


def _load(path: str, pattern: str | None, specials: dict[str, int] | None, whole_folder: bool) -> Encoding:
    # Under another name, the file may not be the one that the settings are for.
    folder = os.path.dirname(path) if whole_folder or os.path.basename(path) in FILE_NAMES else None
    resolved = None if pattern is None else patterns.resolve(pattern)
    key = spec_cache.key_for(path, whole_folder) if pattern is None and specials is None else None
    try:
        if key and (spec := spec_cache.read(key)):
            return from_spec(spec)
        options = LoadOptions(os.path.basename(path), resolved, specials, settings.Settings(folder), whole_folder)
        spec, format = detection.read_spec(path, options)
        encoding = from_spec(spec)
        for name, token in (specials or {}).items():
            text = encoding.decode_single_token_bytes(token)
            if text != name.encode() and engine_of(encoding).vocabulary.find(text) is not None:
                raise ValueError(f"the special token {name!r} cannot have the id {token}, which {text!r} has.")
    except UnicodeEncodeError as error:
        raise ValueError(
            f"Cannot load {path}: {error.object!r:.60} contains a lone surrogate. The file is damaged."
        ) from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Cannot load {path}: {error}") from None
    is_worth_storing = len(engine_of(encoding).vocabulary) >= table_cache.MIN_STORED_TOKENS and not format.has_partner
    # A file may have changed while it was being read.
    if key and is_worth_storing and key == spec_cache.key_for(path, whole_folder):
        spec_cache.write(key, spec)
    return encoding


def from_pretrained(
    repo_or_folder: str | os.PathLike[str],
    *,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    local_files_only: bool = False,
    pattern: str | None = None,
) -> Encoding:
    """Loads a model's tokenizer, with its settings, and returns its Encoding. It never runs the model's code.

    Args:
        repo_or_folder: A local folder, or the name of a repository on the Hugging Face Hub.
        revision: A branch, tag or commit of the repository.
        subfolder: The folder within it that has the tokenizer's files.
        token: An access token for the Hub. The default is that of `hf auth login` or HF_TOKEN.
        cache_dir: The folder for downloads. The default is the Hub's cache.
        local_files_only: Whether to use only files that are on this machine already.
        pattern: The split pattern, for a model whose file has none, as in `from_file`.

    Raises:
        ValueError: A file is damaged, or uses a feature that fastbpe does not support.
        OSError: A file cannot be found, read or downloaded.

    Example:
        >>> Path("model").mkdir()
        >>> enc.save("model/tokenizer.json")
        >>> fastbpe.from_pretrained("model").encode("hello world")
        [31373, 995]
    """
    name = os.fsdecode(repo_or_folder)
    _refuse_url(name)
    if os.path.isfile(name):
        raise NotADirectoryError(f"{name} is a file. Use from_file, or pass its folder.")
    if os.path.isdir(name) and revision is not None:
        raise ValueError(f"{name} is a folder, which has no revisions. Leave revision out.")
    inner = checked_subfolder(subfolder)
    folder = _local_folder(name, revision, inner)
    if folder is None:
        cache = None if cache_dir is None else os.fsdecode(cache_dir)
        path = on_hub(hub.Repository(name, revision, inner, token, cache, local_files_only))
    else:
        path = _in_folder(folder)
    encoding = _load(path, pattern, None, whole_folder=True)
    encoding.name = f"{name}/{inner}" if inner else name
    return encoding


def checked_subfolder(subfolder: str | os.PathLike[str] | None) -> str:
    """Returns it in the Hub's form."""
    path = os.fsdecode(subfolder or "").replace(os.sep, "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if os.path.isabs(path) or ".." in parts:
        raise ValueError(f"subfolder must be a path within the model's folder, not {path!r}.")
    return "/".join(parts)


def _local_folder(name: str, revision: str | None, subfolder: str) -> str | None:
    """Returns the user's own folder, or the copy that `fastbpe fetch` made. It is None if there is neither."""
    if os.path.isdir(name):
        return os.path.join(name, subfolder) if subfolder else name
    root = folders.fetched()
    if root and os.path.isdir(copy := fetched_folder(root, name, revision, subfolder)):
        return copy
    return None


def fetched_folder(root: str, name: str, revision: str | None, subfolder: str) -> str:
    """The Hub's names cannot have "--" or "@", so no two of them share a folder."""
    place = f"{name}/{subfolder}" if subfolder else name
    if revision not in (None, "main"):
        place += f"@{revision}"
    return os.path.join(root, "models", place.replace("/", "--").replace(os.sep, "--"))


def _no_tokenizer(place: str) -> FileNotFoundError:
    return FileNotFoundError(f"{place} has none of {', '.join(_FOLDER_FILE_NAMES)}. For another file, use from_file.")


def main_file(repo_or_folder: str) -> str:
    folder = _local_folder(repo_or_folder, None, "")
    return on_hub(hub.Repository(repo_or_folder)) if folder is None else _in_folder(folder)


def _in_folder(folder: str) -> str:
    for name in _FOLDER_FILE_NAMES:
        with contextlib.suppress(FileNotFoundError):  # any other error says nothing about the file
            path = os.path.join(folder, name)
            os.lstat(path)
            return path
    raise _no_tokenizer(folder)


def files_beside(path: str) -> list[str]:
    """Returns the names of the other files that a folder's tokenizer can depend on, given its main file."""
    names = [*settings.FILE_NAMES, *settings.CHAT_FILE_NAMES]
    if os.path.basename(path) == "vocab.json":
        names.append("merges.txt")
    return names


def on_hub(repository: hub.Repository) -> str:
    """Fetches the tokenizer's files into the Hub's cache, and returns the path of the main one."""
    for name in _FOLDER_FILE_NAMES:
        if path := hub.fetch(repository, name, needed=True):
            for other in files_beside(path):
                hub.fetch(repository, other, needed=other in (settings.TOKENIZER, "merges.txt"))
            # Listing takes one of the Hub's few API calls, and named templates come with a default one.
            if storage.is_file(os.path.join(os.path.dirname(path), settings.CHAT_TEMPLATE)):
                for other in hub.list_templates(repository, settings.MORE_TEMPLATES):
                    hub.fetch(repository, other, needed=False)
            if name == "tokenizer.json" and class_rules.may_be_mistral(settings.Settings(os.path.dirname(path))):
                hub.fetch(repository, "tekken.json", needed=False)
            return path
    raise _no_tokenizer(f"{repository.name}/{repository.subfolder}" if repository.subfolder else repository.name)
