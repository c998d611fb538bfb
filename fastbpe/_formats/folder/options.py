"""What a load has to go by, apart from the tokenizer's own file."""

from __future__ import annotations

from typing import NamedTuple

from fastbpe._formats.folder.settings import Settings
from fastbpe._spec import Pattern


class LoadOptions(NamedTuple):
    name: str  # of the file
    pattern: Pattern | None
    special_tokens: dict[str, int] | None
    settings: Settings  # of the folder that holds the file
    whole_folder: bool  # the caller asked for the folder, and not for this one file

    @property
    def has_arguments(self) -> bool:
        return self.pattern is not None or self.special_tokens is not None

    def folder_settings(self) -> Settings:
        """A file that has added tokens of its own gets more from the settings only when the folder is loaded."""
        return self.settings if self.whole_folder else Settings(None)
