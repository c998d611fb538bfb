"""Fetching a model's tokenizer files from the Hugging Face Hub. Only data is fetched, never code."""

from __future__ import annotations

import dataclasses
import posixpath
import re
import warnings
from typing import TYPE_CHECKING

from fastbpe._util import download, lazy

if TYPE_CHECKING:
    import huggingface_hub
    from huggingface_hub import constants, errors
else:
    huggingface_hub = lazy.Module("huggingface_hub")
    constants = lazy.Module("huggingface_hub.constants")
    errors = lazy.Module("huggingface_hub.errors")


@dataclasses.dataclass(frozen=True)
class Repository:
    """Where a tokenizer's files are, and how to get them. The names are those of huggingface_hub."""

    name: str
    revision: str | None = None
    subfolder: str | None = None
    token: str | bool | None = dataclasses.field(default=None, repr=False)
    cache_dir: str | None = None
    local_files_only: bool = False

    def __post_init__(self) -> None:
        # The HTTP library would quote a header that it refuses, and so put the token in a log.
        if isinstance(self.token, str) and not re.fullmatch(r"[!-~]+", self.token):
            raise ValueError(
                "token is empty, or has white space or a character that is not ASCII. Check how it is read."
            )

    def path_of(self, name: str) -> str:
        return posixpath.join(self.subfolder or "", name)

    def is_offline(self) -> bool:
        return self.local_files_only or download.is_offline() or constants.HF_HUB_OFFLINE


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _failure(repository: Repository, path: str, cause: BaseException) -> OSError:
    if _status(cause) in (401, 403, 404):
        remedy = (
            "Check the name and the revision; for a gated or private model, log in with `hf auth login`, or pass "
            "`token`."
        )
    else:
        remedy = (
            "The Hub or the network failed, and the file is not in the Hub's cache. Try again, pass a folder, or set "
            "HF_HUB_OFFLINE=1 to use only the files that are cached."
        )
    return OSError(f"Could not fetch {path} of {repository.name}. {remedy} ({type(cause).__name__}: {cause})")


def fetch(repository: Repository, name: str, *, needed: bool) -> str | None:
    """Returns the file's path in the Hub's cache, or None if the repository has no such file.

    huggingface_hub retries, and falls back to its cache. In offline mode, a file that was never looked for
    counts as absent, unless it is `needed`.
    """
    offline = repository.is_offline()
    path = repository.path_of(name)
    revision, cache = repository.revision, repository.cache_dir
    try:
        return huggingface_hub.hf_hub_download(
            repository.name, path, revision=revision, token=repository.token, cache_dir=cache, local_files_only=offline
        )
    except errors.LocalEntryNotFoundError as error:
        # A mirror may send a 404 without the Hub's error code. No other answer means that the file is absent.
        if _status(error.__cause__) == 404 or (offline and not needed):
            return None
        if huggingface_hub.try_to_load_from_cache(repository.name, path, cache, revision) is not None:
            return None  # the cache remembers an earlier 404
        if offline:
            reason = "local_files_only" if repository.local_files_only else "HF_HUB_OFFLINE or FASTBPE_OFFLINE"
            raise OSError(
                f"Could not fetch {path} of {repository.name}: it is not in the Hub's cache, and {reason} is set. "
                "Check the name, unset that, or pass a folder."
            ) from error
        raise _failure(repository, path, error.__cause__ or error) from error
    except errors.EntryNotFoundError:
        return None
    except errors.HFValidationError as error:
        raise FileNotFoundError(f"{repository.name} is neither a folder nor the name of a repository.") from error
    except Exception as error:  # the HTTP library's own errors get out, and which library that is varies
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise
        raise _failure(repository, path, error) from error


def list_templates(repository: Repository, folder: str) -> list[str]:
    """Returns the paths of the templates in a folder. If the Hub cannot be asked, those in its cache have to do."""
    if repository.is_offline():
        return []
    try:
        entries = huggingface_hub.list_repo_tree(
            repository.name, repository.path_of(folder), revision=repository.revision, token=repository.token
        )
        paths = [entry.path.removeprefix(repository.path_of("")) for entry in entries]
    except errors.EntryNotFoundError:
        return []
    except Exception as error:  # as in `fetch`
        if _status(error) not in (403, 404):  # a mirror may serve files and no listings
            warnings.warn(
                f"Could not list {folder} of {repository.name}, so only its chat templates that are already cached "
                f"can be used. ({type(error).__name__}: {error})",
                stacklevel=5,
            )
        return []
    return [path for path in paths if re.fullmatch(rf"{re.escape(folder)}/[\w .-]+\.jinja", path)]
