"""The command that trains a tokenizer."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import sys
from typing import TYPE_CHECKING

from fastbpe._util import lazy, storage
from fastbpe.cli import files, options
from fastbpe.cli.terminal import counted, visible
from fastbpe.core import Encoding, engine_of, spec_of

if TYPE_CHECKING:
    import pickle
    import tempfile

    from fastbpe._formats import saving
    from fastbpe.training import byte_level, counting
else:
    saving = lazy.Module("fastbpe._formats.saving")
    counting = lazy.Module("fastbpe.training.counting")
    byte_level = lazy.Module("fastbpe.training.byte_level")
    pickle = lazy.Module("pickle")
    tempfile = lazy.Module("tempfile")


def _check_output(arguments: argparse.Namespace) -> None:
    """Checks the output's name before training, which may take long."""

    start = byte_level.untrained(arguments.pattern, arguments.special)
    saving.content(spec_of(start)._replace(name="this tokenizer"), engine_of(start).vocabulary, arguments.output)
    if os.path.isfile(arguments.output) and not arguments.force:
        raise ValueError(
            f"{arguments.output} exists, and a model may depend on it. Choose another name, or add --force."
        )
    is_json = arguments.output.lower().endswith(".json")
    for text in arguments.special:
        if is_json and len(engine_of(start).pieces(text)) == 1:
            raise ValueError(
                f"The special token {text!r} could also be learned from the text, and a tokenizer.json cannot hold "
                f"it twice. Write it as '<|{text}|>'."
            )
    storage.check_output(arguments.output)


def _save(encoding: Encoding, path: str) -> None:
    try:
        encoding.save(path)
    except (OSError, ValueError):
        with tempfile.NamedTemporaryFile(prefix="fastbpe-", suffix=".pickle", delete=False) as file:
            pickle.dump(encoding, file)
        print(visible(f"The trained Encoding is kept in {file.name}; pickle.load reads it."), file=sys.stderr)
        raise


def train(arguments: argparse.Namespace) -> None:
    """Learn a byte-level BPE tokenizer from files."""

    _check_output(arguments)
    encoding = byte_level.train(
        counting.Files(*files.find(arguments.inputs, arguments, output=arguments.output)),
        arguments.vocab_size,
        pattern=arguments.pattern,
        special_tokens=arguments.special,
        min_count=arguments.min_count,
        max_token_bytes=arguments.max_token_bytes,
        name=arguments.output,
        num_threads=arguments.threads,
        progress=not arguments.quiet,
    )
    _save(encoding, arguments.output)
    spec = spec_of(encoding)
    specials = spec.special_tokens()
    if arguments.json:
        facts = {
            "file": arguments.output,
            "n_vocab": encoding.n_vocab,
            "pattern": spec.pattern if isinstance(spec.pattern, str) else None,
        }
        print(json.dumps({**facts, "special_tokens": specials}))
        return
    print(visible(f"{arguments.output}: {counted(encoding.n_vocab, 'token')}"))
    for text, token in specials.items():
        print(visible(f"  {token} {text}"))
    if arguments.output.lower().endswith(".tiktoken") and not arguments.quiet:
        remedy = f"--pattern {shlex.quote(arguments.pattern)}"
        print(visible(f"A rank file holds no pattern and no special tokens. Load it with {remedy}."), file=sys.stderr)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, train)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders or globs; - for standard input")
    parser.add_argument(
        "--vocab-size",
        type=files.amount,
        required=True,
        metavar="N",
        help="the number of tokens, including the 256 bytes and the special tokens",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .json for tokenizers, or a .tiktoken")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    parser.add_argument(
        "--pattern", default="o200k_base", help="the split pattern: a regex or a name (default: o200k_base)"
    )
    parser.add_argument(
        "--special", action="append", default=[], metavar="TOKEN", help="a special token; may be repeated"
    )
    parser.add_argument(
        "--min-count",
        type=files.amount,
        default=1,
        metavar="N",
        help="do not merge a pair that occurs fewer times (default: 1)",
    )
    parser.add_argument("--max-token-bytes", type=files.amount, metavar="N", help="the length limit of a token")
    parser.add_argument("--threads", type=files.amount, metavar="N", help="default: all cores")
    options.add_json(parser)
    options.add_quiet(parser)
    files.add_reading(parser)
