"""The commands that write and check token files."""

from __future__ import annotations

import argparse
import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from fastbpe._util import lazy
from fastbpe._util.progress import duration, rounded
from fastbpe.cli import files, jobs, options
from fastbpe.cli.terminal import visible

if TYPE_CHECKING:
    from fastbpe import corpus
    from fastbpe.corpus import Summary
else:
    corpus = lazy.Module("fastbpe.corpus")

_PASSED_ON = ("bos", "eos", "allowed_special", "chat", "train_on", "min_tokens", "max_tokens")


def _report(summary: Summary, arguments: argparse.Namespace, seconds: float) -> None:
    folder = visible(arguments.output)
    contents = jobs.contents(summary.documents, summary.tokens, summary.dtype, summary.shards)
    print(f"{folder}: {contents}" if summary.finished else f"Rank {arguments.rank} is done: {contents}")
    if summary.skipped:
        when = "" if summary.finished else " at the end"
        print(f"Skipped {summary.skipped:,}, listed{when} in {os.path.join(folder, 'skipped.jsonl')}")
    jobs.print_counts(summary._asdict(), arguments.chat)
    notes = []
    if summary.bytes_read:
        speed = summary.bytes_read / seconds / 1e6
        notes.append(f"Read {rounded(summary.bytes_read, 'B')} in {duration(seconds)}, at {speed:.1f} MB/s.")
    elif summary.finished:
        notes.append("There was nothing left to read.")
    jobs.print_notes(notes, summary, arguments)


def tokenize(arguments: argparse.Namespace) -> None:
    """Encode a corpus into token files for training. The same command resumes an interrupted job."""

    shared = jobs.shared_options(arguments)
    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    started = time.monotonic()
    with jobs.resumable():
        summary = corpus.tokenize(
            arguments.inputs,
            arguments.output,
            encoding,
            exclude=arguments.exclude or (),
            chat_template=None if arguments.chat_template is None else Path(arguments.chat_template),
            **{name: getattr(arguments, name) for name in _PASSED_ON},
            **shared,
            **files.reading_options(arguments),
        )
    if arguments.json:
        print(json.dumps(summary._asdict()))
    else:
        _report(summary, arguments, time.monotonic() - started)


def verify(arguments: argparse.Namespace) -> None:
    """Check token files against their manifest's counts and checksums, and with -e, its tokenizer."""

    encoding = options.load_optional_encoding(arguments)
    found = corpus.verify(arguments.folder, encoding, progress=not arguments.quiet)
    dtype = found["options"]["dtype"]
    shards = len(found["shards"])
    if arguments.json:
        counts = {
            "documents": found["documents"],
            "tokens": found["tokens"],
            "shards": shards,
            "skipped": found["skipped"],
        }
        print(json.dumps({**counts, "dtype": dtype, "tokenizer": found["tokenizer"]}))
    else:
        contents = jobs.contents(found["documents"], found["tokens"], dtype, shards)
        print(visible(f"{arguments.folder}: verified. It has {contents}, made with {found['tokenizer']['name']}"))


def _add_tokenize(commands: options.Commands) -> None:
    parser = options.add_command(commands, tokenize)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs or URLs, or - for standard input"
    )
    jobs.add_output(parser)
    options.add_encoding(parser)
    files.add_reading(parser, max_record_bytes="64MB")
    chat = parser.add_argument_group("conversations")
    chat.add_argument("--chat", action="store_true", help="read each record as a conversation, and write masks too")
    options.add_chat_options(chat)
    writing = jobs.add_writing(parser, "npy")
    for flag, side in (("--min-tokens", "shorter"), ("--max-tokens", "longer")):
        text = f"leave out the documents that are {side}, counting their markers"
        writing.add_argument(flag, type=jobs.token_count, metavar="N", help=text)
    jobs.add_markers(writing)
    options.add_allow_special(writing)
    jobs.add_scale(parser)


def add_commands(commands: options.Commands) -> None:
    _add_tokenize(commands)
    verifier = options.add_command(commands, verify)
    verifier.add_argument("folder", metavar="DIR")
    options.add_encoding(verifier, default=None)
    options.add_json(verifier)
    options.add_quiet(verifier)
