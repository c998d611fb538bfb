"""The command that shows how a text is split."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastbpe._formats.common import limits
from fastbpe._util import lazy, storage
from fastbpe._util.text_files import decode_text
from fastbpe.cli import options
from fastbpe.cli.text import text_argument

if TYPE_CHECKING:
    from fastbpe import viewing
    from fastbpe.core import Encoding
    from fastbpe.viewing import conversations
else:
    conversations = lazy.Module("fastbpe.viewing.conversations")
    viewing = lazy.Module("fastbpe.viewing")


def _wants_color(choice: str) -> bool:
    able = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return choice == "always" or (choice == "auto" and able and not os.environ.get("NO_COLOR"))


def _text_view(arguments: argparse.Namespace, encodings: list[Encoding]) -> viewing.View:
    if arguments.chat_template or arguments.train_on:
        raise ValueError("--chat-template and --train-on have no effect without --chat. Leave them out.")
    text = text_argument(arguments.text)
    return viewing.show(text, *encodings, merges=arguments.merges, allowed_special=arguments.allowed_special)


def _chat_view(arguments: argparse.Namespace, encodings: list[Encoding]) -> viewing.View:
    if arguments.text is not None or arguments.merges or arguments.allowed_special:
        raise ValueError("TEXT, --merges and --allow-special have no effect with --chat. Leave them out.")
    if arguments.chat == "-":
        found = conversations.conversations_in(text_argument(None), "standard input")
    else:
        text = decode_text(limits.read_file(arguments.chat), arguments.chat)
        found = conversations.conversations_in(text, arguments.chat)
    template = arguments.chat_template and Path(arguments.chat_template)
    train_on: Any = arguments.train_on or "assistant"
    splits = (conversations.split_conversations(encoding, found, template, train_on) for encoding in encodings)
    return viewing.View([split for of_one in splits for split in of_one])


def show(arguments: argparse.Namespace) -> None:
    """Show how a text or a conversation is split into tokens."""

    if arguments.html == "-" and arguments.json:
        raise ValueError("--json has no effect with --html -, which prints the page. Give only one of the two.")
    if arguments.color == "always" and (arguments.json or arguments.html == "-"):
        raise ValueError("--color has no effect on JSON or HTML. Leave it out.")
    encodings = options.load_encodings(arguments)
    for name, encoding in encodings.items():
        if "/" in name:  # most files are called tokenizer.json
            encoding.name = name
    view = (_text_view if arguments.chat is None else _chat_view)(arguments, list(encodings.values()))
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
    parser.add_argument("--chat", metavar="FILE", help="a conversation as JSON; the trained tokens are marked")
    options.add_chat_options(parser)
    parser.add_argument("--merges", action="store_true", help="list the merges step by step")
    parser.add_argument("--html", metavar="FILE", help="also write an HTML page; - prints it instead")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help="default: on a terminal")
    options.add_allow_special(parser)
    options.add_json(parser)
