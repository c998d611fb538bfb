"""The commands that prepare and describe this machine."""

from __future__ import annotations

import argparse
import json
import os

from fastbpe import _core
from fastbpe._formats.tiktoken import openai_encodings, openai_files
from fastbpe._formats.tiktoken.openai_encodings import DEFINITIONS
from fastbpe._loading import fetching, hub, lookup, open_models
from fastbpe._util import cpus, folders, storage
from fastbpe.cli import options
from fastbpe.cli.terminal import visible
from fastbpe.core import engine_of, from_spec
from fastbpe.version import __version__


def _check_names(names: list[str], arguments: argparse.Namespace) -> None:
    for name in names:
        if lookup.is_repository(name):
            continue
        if lookup.encoding_name(name) not in DEFINITIONS and not os.path.exists(name):
            raise ValueError(
                f"Cannot fetch {name!r}, because no file or model has that name. Use a Hub repository such as "
                f"owner/model, a file or folder, an OpenAI model, or one of: {', '.join(DEFINITIONS)}."
            )
        if arguments.revision or arguments.subfolder:
            raise ValueError(f"--revision and --subfolder are for a Hub repository, and {name!r} is not one.")


def _fetch_one(name: str, folder: str | None, arguments: argparse.Namespace) -> str:
    """Returns where its files are. Loading them leaves the compiled tables in the cache."""
    if lookup.is_repository(name):
        repository = hub.Repository(name, arguments.revision, open_models.checked_subfolder(arguments.subfolder))
        place = fetching.copy_model(repository, folder) if folder else os.path.dirname(open_models.on_hub(repository))
        open_models.from_pretrained(place)
        return place
    if name not in DEFINITIONS and os.path.exists(name):
        lookup.load_encoding(name)
        return name
    known = lookup.encoding_name(name)
    place = openai_files.fetch(DEFINITIONS[known].rank_file, folder or folders.user_cache())
    from_spec(openai_encodings.spec_for(known))
    return place


def fetch(arguments: argparse.Namespace) -> None:
    """Store tokenizers and their compiled tables, for use without a network."""
    names = arguments.names or ["cl100k_base", "o200k_base"]
    _check_names(names, arguments)
    folder = os.path.expanduser(arguments.dir) if arguments.dir else folders.fetched()
    storage.refuse_url(folder or "")
    if folder:
        os.makedirs(folder, exist_ok=True)
    with folders.filling(folder):
        for place in dict.fromkeys(_fetch_one(name, folder, arguments) for name in names):
            print(visible(place))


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
    parser.add_argument("names", nargs="*", metavar="NAME", help="as for -e; default: cl100k_base and o200k_base")
    parser.add_argument("--dir", help="default: FASTBPE_DIR, or else your caches")
    parser.add_argument("--revision", help="a branch, tag or commit of a Hub repository")
    parser.add_argument("--subfolder", help="the folder of a Hub repository that has the tokenizer")
    parser = options.add_command(commands, info)
    options.add_encoding(parser, default=None)
    options.add_json(parser)
