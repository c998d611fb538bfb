"""What the commands that write token files have in common."""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from fastbpe.cli import files, options
from fastbpe.cli.terminal import counted


def token_count(text: str) -> int:
    """Reads a count as `amount` does, but 10B is ten billion, as this field writes it."""
    return files.amount(re.sub(r"(?i)(?<=\d) ?b$", "G", text))


def contents(documents: int, tokens: int, dtype: str, shards: int) -> str:
    return f"{counted(documents, 'document')}, {counted(tokens, 'token')} as {dtype}, in {counted(shards, 'shard')}"


def print_counts(counts: Mapping[str, Any], has_masks: bool) -> None:
    """Prints what the filters left out, and how much is trained on."""
    for name, flag in (("filtered_out", "--where"), ("too_short", "--min-tokens"), ("too_long", "--max-tokens")):
        if counts[name]:
            print(f"Left out by {flag}: {counted(counts[name], 'document')}")
    if has_masks:
        share = counts["trained_tokens"] / (counts["tokens"] or 1)
        print(f"Trained on: {counted(counts['trained_tokens'], 'token')}, or {share:.1%}")
    if counts["lost_reasoning"]:
        print(f"The chat template left out reasoning in {counted(counts['lost_reasoning'], 'conversation')}")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="a new or empty folder, or an s3://, gs:// or az:// URL"
    )


# The names in corpus/shards/layouts, which is not imported here because it needs NumPy.
FORMATS = ("npy", "bin", "megatron", "llmc", "datatrove")


def add_writing(parser: argparse.ArgumentParser, format: str | None) -> argparse._ArgumentGroup:
    writing = parser.add_argument_group("writing")
    usual = format or "that of the sources"
    writing.add_argument("--format", choices=FORMATS, default=format, help=f"default: {usual}")
    size = "100M, or 10M with --chat" if format else "100M"
    writing.add_argument("--shard-size", type=token_count, metavar="TOKENS", help=f"at most (default: {size})")
    writing.add_argument("--single", action="store_true", help="join the shards into one")
    return writing


def _marker(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdecimal() else text


def add_markers(writing: argparse._ArgumentGroup) -> None:
    choices = "an id, a token's text, eot, model for the model's own, or none"
    for name, where, usual in (
        ("bos", "before", "the one that the model adds; if it adds none, eot for llmc"),
        ("eos", "after", "eot; model for megatron and datatrove; none for llmc"),
    ):
        text = f"goes {where} each document: {choices} (default: {usual})"
        writing.add_argument(f"--{name}", type=_marker, default="default", metavar="TOKEN", help=text)


def add_scale(parser: argparse.ArgumentParser) -> None:
    scale = parser.add_argument_group("scale")
    scale.add_argument("--threads", type=files.amount, metavar="N", help="default: all cores, or 1 for each Ray task")
    scale.add_argument("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run as Ray tasks")
    scale.add_argument(
        "--rank", type=int, metavar="R", help="this process's index, from 0, among --world-size processes"
    )
    scale.add_argument("--world-size", type=files.amount, metavar="N")
    options.add_json(parser)
    options.add_quiet(parser)


def shared_options(arguments: argparse.Namespace) -> dict[str, Any]:
    if (arguments.rank is None) != (arguments.world_size is None):
        raise ValueError("--rank and --world-size must be given together.")
    arguments.rank = arguments.rank or 0
    arguments.world_size = arguments.world_size or 1
    passed = {name: getattr(arguments, name) for name in ("format", "single", "ray", "rank", "world_size")}
    if arguments.shard_size:
        passed["shard_size"] = arguments.shard_size
    return passed | {"num_threads": arguments.threads, "progress": not arguments.quiet}


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. The finished shards are kept; run the same command to resume.", file=sys.stderr)
        raise


def print_notes(notes: list[str], summary: Any, arguments: argparse.Namespace) -> None:
    """Prints the notes, and what a rank should know about the others."""
    if not summary.finished:
        notes.append("The last rank to finish writes the manifest.")
    if left := summary.ranks_left:
        notes.append(f"Ranks not yet done: {', '.join(map(str, left[:20]))}{', ...' if len(left) > 20 else ''}.")
    if summary.units < arguments.world_size:
        notes.append(
            f"There is work for only {counted(summary.units, 'rank')}; a smaller --shard-size divides it further."
        )
    sys.stdout.flush()
    if notes and not arguments.quiet:
        print(*notes, file=sys.stderr)
