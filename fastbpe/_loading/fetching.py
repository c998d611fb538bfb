"""Copying a model's tokenizer from the Hub into the folder for FASTBPE_DIR, where `from_pretrained` finds it."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from fastbpe._formats.folder import settings
from fastbpe._loading import hub, open_models
from fastbpe._util import storage


def _copy_files(main_file: str, folder: str) -> None:
    source, name = os.path.split(main_file)
    for path in [name, "tekken.json", *open_models.files_beside(main_file), *settings.more_template_files(source)]:
        if storage.is_file(os.path.join(source, path)):
            storage.write_atomically(os.path.join(folder, path), Path(source, path).read_bytes())


def copy_model(repository: hub.Repository, root: str) -> str:
    """Returns the folder of the copy. It replaces an earlier one whole, so that no file of that stays."""
    main_file = open_models.on_hub(repository)
    folder = open_models.fetched_folder(root, repository.name, repository.revision, repository.subfolder or "")
    unfinished = f"{folder}.{os.urandom(8).hex()}.tmp"
    try:
        _copy_files(main_file, unfinished)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)
        storage.publish(unfinished, folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return folder
