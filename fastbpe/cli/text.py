"""The commands that encode, decode and count."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys

from fastbpe._util.text_files import decode_text
from fastbpe.cli import files, options
from fastbpe.cli.terminal import visible


def _standard_input() -> str:
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Give the input as an argument.")
    return decode_text(sys.stdin.buffer.read(), "standard input")


def text_argument(text: str | None) -> str:
    return _standard_input() if text is None else decode_text(os.fsencode(text), "TEXT")


def encode(arguments: argparse.Namespace) -> None:
    """Print the ids of a text, on one line."""
    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    ids = encoding.encode(
        text_argument(arguments.text), allowed_special=arguments.allowed_special, disallowed_special=()
    )
    print(json.dumps(ids) if arguments.json else " ".join(map(str, ids)))


def decode(arguments: argparse.Namespace) -> None:
    """Print the text of some ids."""
    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    words = re.findall(r"[^\s,\[\]]+", " ".join(arguments.ids) or _standard_input())
    for word in words:
        if not re.fullmatch(r"[0-9]{1,10}", word):
            raise ValueError(f"{word[:40]!r} is not a token id. Give whole numbers, with spaces or commas between.")
    data = encoding.decode_bytes([int(word) for word in words])
    if sys.stdout.isatty():
        print(visible(data.decode(errors="replace"), keep_layout=True))
    else:
        sys.stdout.buffer.write(data)


def count(arguments: argparse.Namespace) -> None:
    """Print the number of tokens in each file's documents."""
    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    sources, reading = files.find(arguments.files or ["-"], arguments, may_mix=True)  # each file has its own row
    counts = [
        (source.path, files.count_tokens(source, reading, encoding, arguments.allowed_special)) for source in sources
    ]
    total = sum(tokens for _, tokens in counts)
    if arguments.json:
        rows = [{"file": path, "tokens": tokens} for path, tokens in counts]
        print(json.dumps({"encoding": encoding.name, "files": rows, "total": total}))
    elif not arguments.files:
        print(total)
    else:
        if len(counts) > 1:
            counts.append(("total", total))
        for path, tokens in counts:
            print(f"{tokens:>{len(str(total))}} {visible(path)}")


def add_commands(commands: options.Commands) -> None:
    encoder, decoder, counter = (options.add_command(commands, run) for run in (encode, decode, count))
    encoder.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    decoder.add_argument("ids", nargs="*", metavar="ID", help="default: standard input")
    counter.add_argument(
        "files", nargs="*", metavar="FILE", help="files, folders, globs or URLs (default: standard input)"
    )
    for parser in (encoder, decoder, counter):
        options.add_encoding(parser)
    for parser in (encoder, counter):
        options.add_json(parser)
        options.add_allow_special(parser)
    files.add_reading(counter)
