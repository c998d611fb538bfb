"""The `fastbpe` command. Results go to standard output, and errors to standard error."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence

from fastbpe.cli import (
    checking,
    comparing,
    corpora,
    installation,
    mixing,
    options,
    peeking,
    running,
    showing,
    streams,
    text,
    training,
)
from fastbpe.cli.terminal import visible
from fastbpe.version import __version__


def _parser() -> argparse.ArgumentParser:
    parser = options.Parser(prog="fastbpe", description="An exact and fast byte-pair-encoding tokenizer.")
    parser.add_argument("--version", action="version", version=f"fastbpe {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (text, showing, comparing, checking, corpora, mixing, peeking, training, running, installation):
        module.add_commands(commands)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, KeyError):  # its str() adds quotes
        return str(error.args[0])
    if isinstance(error, RuntimeError) and "thread" in str(error):
        return "Could not start a thread. Raise the limit on processes or memory, or use fewer --threads."
    if isinstance(error, MemoryError) and not str(error):
        return "Ran out of memory."
    return str(error) or type(error).__name__


def _run(argv: Sequence[str] | None) -> None:
    streams.prepare()
    try:
        arguments = _parser().parse_args(argv)
    except SystemExit:
        sys.stdout.flush()  # argparse ignores a failure to write --help or --version
        raise
    arguments.run(arguments)
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    if command := running.command_in(sys.argv[1:] if argv is None else argv):
        return running.execute(command)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would only spin beside ours
    try:
        _run(argv)
    except BrokenPipeError:  # the reader has gone, as `head` does
        return 141
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, KeyError, OverflowError, MemoryError, ImportError, RuntimeError) as error:
        with contextlib.suppress(OSError):
            print(f"fastbpe: {visible(_describe(error), keep_layout=True)}", file=sys.stderr)
        return 1
    finally:
        streams.flush_or_discard(sys.stdout)
        streams.flush_or_discard(sys.stderr)
    return 0
