"""Standard output and standard error, which may be closed, full or unbuffered."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import TextIO


def prepare() -> None:
    if sys.stderr is None:  # `print` would fall back to standard output
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        raise OSError(f"Standard output is closed. To discard the output, redirect it to {os.devnull}.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # With PYTHONUNBUFFERED, Python drops the rest of a write that was only partly done.
        if isinstance(sys.stdout.buffer, io.FileIO):
            sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every character
    # Windows gives a pipe or a file a legacy code page, which lacks most characters.
    if os.name == "nt" and not os.environ.get("PYTHONIOENCODING"):
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def flush_or_discard(stream: TextIO | None) -> None:
    """If the stream has failed, Python would report that again on exit, and change the status."""
    try:
        if stream is not None:
            stream.flush()
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # type: ignore[union-attr]
