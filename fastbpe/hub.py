"""Fetching a model's tokenizer files from the Hugging Face Hub. Only data is fetched, never code."""

from __future__ import annotations

from fastbpe import download

try:
    import huggingface_hub
    from huggingface_hub import errors
except ImportError as error:
    raise ImportError(
        "Loading from the Hugging Face Hub needs huggingface_hub. Install it, or pass a folder that holds the files."
    ) from error


def fetch(repository: str, name: str, revision: str | None, *, needed: bool) -> str | None:
    """The file's path in the Hub's cache, or None if the repository has no such file.

    With no network, a file that was never looked for is an error if it is `needed`.
    """
    try:
        return huggingface_hub.hf_hub_download(
            repository, name, revision=revision, local_files_only=download.is_offline()
        )
    except errors.LocalEntryNotFoundError as error:
        if needed and huggingface_hub.try_to_load_from_cache(repository, name, revision=revision) is None:
            raise OSError(
                f"Could not fetch {name} of {repository}, and it is not in the Hub's cache. Check the name, the "
                f"network, HF_HUB_OFFLINE and FASTBPE_OFFLINE, or pass a folder. ({error.__cause__ or error})"
            ) from error
        return None
    except errors.EntryNotFoundError:
        return None
    except errors.HFValidationError as error:
        raise FileNotFoundError(f"{repository} is neither a folder nor the name of a repository.") from error
    except errors.HfHubHTTPError as error:
        raise OSError(
            f"Could not fetch {name} of {repository}. Check the name and the revision; for a gated or private model, "
            f"log in with `hf auth login`. ({error})"
        ) from error
