"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable
from typing import TypeAlias

from fastbpe.core import Encoding
from fastbpe.model import encoding_name_for_model
from fastbpe.open_models import from_file, from_pretrained
from fastbpe.openai_encodings import DEFINITIONS
from fastbpe.registry import get_encoding, list_encoding_names

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(commands: Commands, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
    """The function's name and docstring become the command's."""
    parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_encoding(parser: argparse.ArgumentParser, *, many: bool = False, default: str | None = "gpt2") -> None:
    meaning = "an encoding, an OpenAI model, a file, a folder or a Hub repository"
    meaning += "; may be repeated" * many + (f" (default: {default})" if default else "")
    parser.add_argument(
        "-e", "--encoding", action="append" if many else "store", default=None if many else default, help=meaning
    )
    parser.add_argument(
        "--pattern", help="for a .tiktoken file, which holds none: its split pattern, as a regex or a name"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_allow_special(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--allow-special",
        dest="allowed_special",
        action="store_const",
        const="all",
        default=frozenset(),
        help="encode text such as <|endoftext|> as the special token, not as plain text",
    )


def encoding_name(name: str) -> str:
    try:
        return encoding_name_for_model(name)
    except KeyError:
        return name


def load_encoding(name: str, pattern: str | None = None) -> Encoding:
    """An encoding's name comes first, so a file or folder of that name needs "./" before it."""
    if pattern is not None:
        if not os.path.isfile(name):
            raise ValueError(f"--pattern is for a rank file, and there is no file {name!r}. Leave it out.")
        return from_file(name, pattern=pattern)
    if name not in DEFINITIONS and os.path.exists(name):
        return from_pretrained(name) if os.path.isdir(name) else from_file(name)
    # A model's name is matched by its start, which a mistyped path could share.
    if not name.lower().endswith((".json", ".model", ".tiktoken", ".txt")):
        if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
            return from_pretrained(name)
        known = name if "/" in name else encoding_name(name)
        if known in DEFINITIONS or known in list_encoding_names():
            return get_encoding(known)
    raise ValueError(
        f"Unknown encoding {name!r}, and no such file or folder. Use an OpenAI model, a Hub repository such as "
        f"owner/model, or one of: {', '.join(list_encoding_names())}."
    )


def load_encodings(arguments: argparse.Namespace) -> dict[str, Encoding]:
    """By the names that the user gave. The pattern goes to those that are rank files."""
    names = arguments.encoding or ["gpt2"]
    takers = [name for name in names if name.lower().endswith(".tiktoken")] or names
    return {name: load_encoding(name, arguments.pattern if name in takers else None) for name in names}
