"""The commands that prepare and describe this machine."""

from __future__ import annotations

import argparse
import json
import os

from fastbpe import _core
from fastbpe._formats.tiktoken import openai_files
from fastbpe._formats.tiktoken.openai_encodings import DEFINITIONS
from fastbpe._util import cpus, folders, storage
from fastbpe.cli import options
from fastbpe.cli.terminal import visible
from fastbpe.core import engine_of
from fastbpe.version import __version__


def fetch(arguments: argparse.Namespace) -> None:
    """Store vocabularies for use without a network."""
    names = [options.encoding_name(name) for name in arguments.names or ("cl100k_base", "o200k_base")]
    for name in names:
        if name not in DEFINITIONS:
            raise ValueError(f"Cannot fetch {name!r}. Use an OpenAI model, or one of: {', '.join(DEFINITIONS)}.")
    folder = arguments.dir or os.environ.get("FASTBPE_DIR") or folders.user_cache()
    storage.refuse_url(folder)
    for file in dict.fromkeys(DEFINITIONS[name].rank_file for name in names):
        print(visible(openai_files.fetch(file, os.path.expanduser(folder))))


def info(arguments: argparse.Namespace) -> None:
    """Print the version, the kernel, the folders, the encodings available locally, and a model's splitter."""
    found = {name: file.source for name in openai_files.PUBLISHED if (file := openai_files.find(name))}
    general = {"version": __version__, "kernel": _core.chosen_kernel(), "threads": cpus.default_threads()}
    if encoding := options.load_optional_encoding(arguments):
        general |= {"encoding": encoding.name, "splitter": engine_of(encoding).splitter.description}
    places = {
        "FASTBPE_DIR": os.environ.get("FASTBPE_DIR"),
        "package data": folders.PACKAGE_DATA,
        "tiktoken cache": folders.chosen_tiktoken_cache() or folders.default_tiktoken_cache(),
        "user cache": folders.user_cache(),
    }
    encodings = {name: found.get(definition.rank_file) for name, definition in DEFINITIONS.items()}
    if arguments.json:
        print(json.dumps({**general, "folders": places, "encodings": encodings}))
        return
    for name, value in general.items():
        print(f"{name:<18}{visible(str(value))}")
    for title, paths, missing in (("folders", places, "not set"), ("encodings", encodings, "downloads on first use")):
        print(f"\n{title}")
        for name, path in paths.items():
            print(f"  {name:<16}{visible(path or f'({missing})')}")


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, fetch)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: cl100k_base and o200k_base")
    parser.add_argument("--dir", help="default: FASTBPE_DIR, or else your cache folder")
    parser = options.add_command(commands, info)
    options.add_encoding(parser, default=None)
    options.add_json(parser)
