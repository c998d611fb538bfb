"""The commands that encode, decode and count."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from pathlib import Path

from fastbpe.cli import options
from fastbpe.cli.terminal import visible
from fastbpe.text_files import decode_text


def _read(path: str) -> str:
    if path == "-":
        return decode_text(sys.stdin.buffer.read(), "standard input")
    return decode_text(Path(path).read_bytes(), path)


def encode(arguments: argparse.Namespace) -> None:
    """Print the ids of a text, on one line."""
    encoding = options.load_encoding(arguments.encoding)
    text = _read("-") if arguments.text is None else decode_text(os.fsencode(arguments.text), "TEXT")
    ids = encoding.encode(text, allowed_special=arguments.allowed, disallowed_special=())
    print(json.dumps(ids) if arguments.json else " ".join(map(str, ids)))


def decode(arguments: argparse.Namespace) -> None:
    """Print the text of some ids."""
    encoding = options.load_encoding(arguments.encoding)
    words = re.findall(r"[^\s,\[\]]+", " ".join(arguments.ids) or _read("-"))
    for word in words:
        if not re.fullmatch(r"[0-9]{1,10}", word):
            raise ValueError(f"{word[:40]!r} is not a token id. Give whole numbers, with spaces or commas between.")
    data = encoding.decode_bytes([int(word) for word in words])
    if sys.stdout.isatty():
        print(visible(data.decode(errors="replace"), keep_layout=True))
    else:
        sys.stdout.buffer.write(data)


def count(arguments: argparse.Namespace) -> None:
    """Print the number of tokens in each file."""
    encoding = options.load_encoding(arguments.encoding)
    counts = [(path, encoding.count(_read(path), allowed_special=arguments.allowed)) for path in arguments.files or "-"]
    total = sum(tokens for _, tokens in counts)
    if arguments.json:
        files = [{"file": path, "tokens": tokens} for path, tokens in counts]
        print(json.dumps({"encoding": encoding.name, "files": files, "total": total}))
    elif not arguments.files:
        print(total)
    else:
        for path, tokens in counts + [("total", total)] * (len(counts) > 1):
            print(f"{tokens:>{len(str(total))}} {visible(path)}")


def add_commands(commands: options.Commands) -> None:
    encoder, decoder, counter = (options.add_command(commands, run) for run in (encode, decode, count))
    encoder.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    decoder.add_argument("ids", nargs="*", metavar="ID", help="default: standard input")
    counter.add_argument("files", nargs="*", metavar="FILE", help="default: standard input")
    for parser in (encoder, decoder, counter):
        options.add_encoding(parser)
    for parser in (encoder, counter):
        options.add_json(parser)
        parser.add_argument(
            "--allow-special",
            dest="allowed",
            action="store_const",
            const="all",
            default=frozenset(),
            help="encode text such as <|endoftext|> as the special token, not as plain text",
        )
