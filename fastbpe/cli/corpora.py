"""The commands that write and check token files."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from typing import TYPE_CHECKING

from fastbpe._util import lazy
from fastbpe._util.arguments import warn
from fastbpe._util.progress import duration, rounded
from fastbpe.cli import files, options
from fastbpe.cli.terminal import counted, visible

if TYPE_CHECKING:
    from fastbpe import corpus
    from fastbpe.corpus import Summary
else:
    corpus = lazy.Module("fastbpe.corpus")


def _marker(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdecimal() else text


def _contents(documents: int, tokens: int, dtype: str, shards: int) -> str:
    return f"{counted(documents, 'document')}, {counted(tokens, 'token')} as {dtype}, in {counted(shards, 'shard')}"


def _report(summary: Summary, arguments: argparse.Namespace, seconds: float) -> None:
    folder = visible(arguments.output)
    contents = _contents(summary.documents, summary.tokens, summary.dtype, summary.shards)
    print(f"{folder}: {contents}" if summary.finished else f"Rank {arguments.rank} is done: {contents}")
    if summary.skipped:
        when = "" if summary.finished else " at the end"
        print(f"Skipped {summary.skipped:,}, listed{when} in {os.path.join(folder, 'skipped.jsonl')}")
    notes = []
    if summary.bytes_read:
        speed = summary.bytes_read / seconds / 1e6
        notes.append(f"Read {rounded(summary.bytes_read, 'B')} in {duration(seconds)}, at {speed:.1f} MB/s.")
    elif summary.finished:
        notes.append("There was nothing left to read.")
    if not summary.finished:
        notes.append("The last rank to finish writes the manifest.")
    if left := summary.ranks_left:
        notes.append(f"Ranks not yet done: {', '.join(map(str, left[:20]))}{', ...' if len(left) > 20 else ''}.")
    if summary.units < arguments.world_size:
        notes.append(
            f"There is work for only {counted(summary.units, 'rank')}; a smaller --shard-size divides it further."
        )
    sys.stdout.flush()
    if not arguments.quiet:
        print(*notes, file=sys.stderr)


def tokenize(arguments: argparse.Namespace) -> None:
    """Encode a corpus into token files for training. The same command resumes an interrupted job."""

    if (arguments.rank is None) != (arguments.world_size is None):
        raise ValueError("--rank and --world-size must be given together.")
    arguments.rank, arguments.world_size = arguments.rank or 0, arguments.world_size or 1
    passed = (
        "format",
        "shard_size",
        "single",
        "bos",
        "eos",
        "allowed_special",
        "on_error",
        "ray",
        "rank",
        "world_size",
    )
    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    started = time.monotonic()
    try:
        summary = corpus.tokenize(
            arguments.inputs,
            arguments.output,
            encoding,
            num_threads=arguments.threads,
            progress=not arguments.quiet,
            exclude=arguments.exclude or (),
            **{name: getattr(arguments, name) for name in passed},
            **files.reading_options(arguments),
        )
    except KeyboardInterrupt:
        print("Stopped. The finished shards are kept; run the same command to resume.", file=sys.stderr)
        raise
    if arguments.json:
        print(json.dumps(summary._asdict()))
    else:
        _report(summary, arguments, time.monotonic() - started)


def verify(arguments: argparse.Namespace) -> None:
    """Check token files against their manifest's counts and checksums, and with -e, its tokenizer."""

    if arguments.pattern is not None and arguments.encoding is None:
        warn("--pattern has no effect without -e.")
    encoding = None if arguments.encoding is None else options.load_encoding(arguments.encoding, arguments.pattern)
    found = corpus.verify(arguments.folder, encoding, progress=not arguments.quiet)
    dtype, shards = found["options"]["dtype"], len(found["shards"])
    if arguments.json:
        counts = {
            "documents": found["documents"],
            "tokens": found["tokens"],
            "shards": shards,
            "skipped": found["skipped"],
        }
        print(json.dumps({**counts, "dtype": dtype, "tokenizer": found["tokenizer"]}))
    else:
        contents = _contents(found["documents"], found["tokens"], dtype, shards)
        print(visible(f"{arguments.folder}: verified. It has {contents}, made with {found['tokenizer']['name']}"))


def _add_tokenize(commands: options.Commands) -> argparse.ArgumentParser:
    parser = options.add_command(commands, tokenize)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs or URLs, or - for standard input"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="a new or empty folder, or an s3://, gs:// or az:// URL"
    )
    options.add_encoding(parser)
    reading = files.add_reading(parser, max_record_bytes="64MB")
    reading.add_argument(
        "--on-error", choices=("stop", "skip"), default="stop", help="what to do at a bad record (default: stop)"
    )

    writing = parser.add_argument_group("writing")
    writing.add_argument("--format", choices=("npy", "bin", "megatron", "llmc"), default="npy", help="default: npy")
    writing.add_argument(
        "--shard-size", type=files.amount, default="100M", metavar="TOKENS", help="at most (default: 100M)"
    )
    writing.add_argument("--single", action="store_true", help="join the shards into one pair of files")
    choices = "an id, a token's text, eot, model for the model's own, or none"
    for name, where, usual in (("bos", "before", "none; eot for llmc"), ("eos", "after", "eot; none for llmc")):
        text = f"goes {where} each document: {choices} (default: {usual})"
        writing.add_argument(f"--{name}", type=_marker, default="default", metavar="TOKEN", help=text)
    options.add_allow_special(writing)

    scale = parser.add_argument_group("scale")
    scale.add_argument("--threads", type=files.amount, metavar="N", help="default: all cores, or 1 for each Ray task")
    scale.add_argument("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run as Ray tasks")
    scale.add_argument(
        "--rank", type=int, metavar="R", help="this process's index, from 0, among --world-size processes"
    )
    scale.add_argument("--world-size", type=files.amount, metavar="N")
    return parser


def add_commands(commands: options.Commands) -> None:
    tokenizer, verifier = _add_tokenize(commands), options.add_command(commands, verify)
    verifier.add_argument("folder", metavar="DIR")
    options.add_encoding(verifier, default=None)
    for parser in (tokenizer, verifier):
        options.add_json(parser)
        options.add_quiet(parser)
