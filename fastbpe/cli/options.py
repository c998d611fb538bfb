"""Arguments that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TypeAlias

from fastbpe.core import Encoding
from fastbpe.model import encoding_name_for_model
from fastbpe.registry import get_encoding, list_encoding_names

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(commands: Commands, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
    """The function's name and docstring become the command's."""
    parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-e", "--encoding", default="gpt2", help="an encoding or an OpenAI model (default: gpt2)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def encoding_name(name: str) -> str:
    try:
        return encoding_name_for_model(name)
    except KeyError:
        return name


def load_encoding(name: str) -> Encoding:
    try:
        return get_encoding(encoding_name(name))
    except ValueError:
        if encoding_name(name) in list_encoding_names():
            raise
    raise ValueError(f"Unknown encoding {name!r}. Use an OpenAI model, or one of: {', '.join(list_encoding_names())}.")
