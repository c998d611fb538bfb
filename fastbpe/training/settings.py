"""The settings that all trainers share."""

from __future__ import annotations

from typing import NamedTuple

from fastbpe import _core
from fastbpe._encoding.inputs import thread_count
from fastbpe._util import cpus
from fastbpe._util.arguments import positive

_MAX_THREADS = 16  # more would only wait for the one that reads, and Unigram has an array of counts for each


class Settings(NamedTuple):
    min_count: int
    max_token_bytes: int
    threads: int
    shows_progress: bool

    @classmethod
    def of(cls, min_count: int, max_token_bytes: int | None, num_threads: int | None, progress: bool) -> Settings:
        longest = _core.TOKEN_BYTES_LIMIT if max_token_bytes is None else positive("max_token_bytes", max_token_bytes)
        return cls(
            min(positive("min_count", min_count), 2**63 - 1),
            min(longest, _core.TOKEN_BYTES_LIMIT),
            min(thread_count(num_threads) or cpus.default_threads(), _MAX_THREADS),
            progress,
        )

    def remedy(self) -> str:
        """Returns the advice for a text that gives too few tokens."""
        remedies = ["Give more text"]
        if self.min_count > 1:
            remedies.append("lower the minimum count")
        if self.max_token_bytes < _core.TOKEN_BYTES_LIMIT:
            remedies.append("allow longer tokens")
        return ", ".join([*remedies, "or ask for fewer."])
