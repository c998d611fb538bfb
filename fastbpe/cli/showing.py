"""The command that shows how a text is split."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import TYPE_CHECKING

from fastbpe._util import lazy, storage
from fastbpe.cli import options
from fastbpe.cli.text import text_argument

if TYPE_CHECKING:
    from fastbpe import viewing
else:
    viewing = lazy.Module("fastbpe.viewing")


def _wants_color(choice: str) -> bool:
    able = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return choice == "always" or (choice == "auto" and able and not os.environ.get("NO_COLOR"))


def show(arguments: argparse.Namespace) -> None:
    """Show how a text is split into tokens."""

    if arguments.html == "-" and arguments.json:
        raise ValueError("--json has no effect with --html -, which prints the page. Give only one of the two.")
    if arguments.color == "always" and (arguments.json or arguments.html == "-"):
        raise ValueError("--color has no effect on JSON or HTML. Leave it out.")
    encodings = options.load_encodings(arguments)
    for name, encoding in encodings.items():
        if "/" in name:  # most files are called tokenizer.json
            encoding.name = name
    text = text_argument(arguments.text)
    view = viewing.show(text, *encodings.values(), merges=arguments.merges, allowed_special=arguments.allowed_special)
    if arguments.html and arguments.html != "-":
        storage.write_output(arguments.html, view.html().encode())
    if arguments.html == "-":
        print(view.html(), end="")
    elif arguments.json:
        print(json.dumps(view.as_data()))
    else:
        print(view.text(color=_wants_color(arguments.color)))


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, show)
    parser.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    options.add_encoding(parser, many=True)
    parser.add_argument("--merges", action="store_true", help="list the merges step by step")
    parser.add_argument("--html", metavar="FILE", help="also write an HTML page; - prints it instead")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help="default: on a terminal")
    options.add_allow_special(parser)
    options.add_json(parser)
