"""The command that writes packed rows for a trainer."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from fastbpe._util import lazy
from fastbpe.cli import jobs, options
from fastbpe.cli.terminal import counted, visible

if TYPE_CHECKING:
    from fastbpe import corpus
else:
    corpus = lazy.Module("fastbpe.corpus")


def _report(summary: corpus.PackSummary, length: int) -> None:
    print(
        visible(f"{summary.path}: {counted(summary.rows, 'row')} of up to {length:,} tokens, {summary.fill:.2%} full")
    )
    print(f"Trained on: {summary.trained_tokens:,} of {counted(summary.tokens, 'token')}")
    for action in ("split", "truncated", "dropped"):
        if count := getattr(summary, action):
            documents = counted(count, "document")
            print(visible(f"{action.capitalize()}: {documents} longer than a row, listed in {summary.too_long_list}"))
    if summary.untrained_rows:
        print(f"With nothing to train on: {counted(summary.untrained_rows, 'row')}")


def pack(arguments: argparse.Namespace) -> None:
    """Pack a corpus's documents into rows of one length, and write them as Parquet for a trainer."""

    passed = {name: getattr(arguments, name) for name in ("length", "format", "seed", "too_long")}
    summary = corpus.pack(arguments.folder, arguments.output, progress=not arguments.quiet, **passed)
    if arguments.json:
        print(json.dumps(summary._asdict()))
    else:
        _report(summary, arguments.length)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, pack)
    parser.add_argument("folder", metavar="DIR", help="a folder that tokenize or mix wrote")
    parser.add_argument("--length", required=True, type=jobs.token_count, metavar="N", help="the most tokens in a row")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a new or empty folder, a .parquet file, or a URL"
    )
    parser.add_argument("--format", required=True, choices=("trl", "megatron-bridge"), help="the trainer")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--too-long",
        choices=("split", "truncate", "drop"),
        help="for a document that is longer than a row (default: split a text, and stop at a conversation)",
    )
    options.add_json(parser)
    options.add_quiet(parser)
