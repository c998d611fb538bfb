"""The `fastbpe` command. Results go to standard output, and errors to standard error."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from fastbpe.cli import (
    checking,
    comparing,
    corpora,
    installation,
    messages,
    mixing,
    options,
    packing,
    peeking,
    running,
    showing,
    streams,
    text,
    training,
)
from fastbpe.version import __version__

_COMMAND_MODULES = (
    text, showing, comparing, checking, corpora, mixing, packing, peeking, training, running, installation,
)  # fmt: skip


def _parser() -> argparse.ArgumentParser:
    parser = options.Parser(prog="fastbpe", description="An exact and fast byte-pair-encoding tokenizer.")
    parser.add_argument("--version", action="version", version=f"fastbpe {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in _COMMAND_MODULES:
        module.add_commands(commands)
    return parser


def _run(argv: Sequence[str] | None, arguments: argparse.Namespace) -> None:
    streams.prepare()
    try:
        _parser().parse_args(argv, arguments)
    except SystemExit:
        sys.stdout.flush()  # argparse ignores a failure to write --help or --version
        raise

    def show_warning(message: Warning | str, *details: object) -> None:
        messages.report(Warning(message), vars(arguments))

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning, module="fastbpe")
        warnings.showwarning = show_warning  # type: ignore[assignment]
        arguments.run(arguments)
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    if command := running.command_in(sys.argv[1:] if argv is None else argv):
        return running.execute(command)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would only spin beside ours
    arguments = argparse.Namespace()
    try:
        _run(argv, arguments)
    except BrokenPipeError:  # the reader has gone, as `head` does
        return 141
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, KeyError, OverflowError, MemoryError, ImportError, RuntimeError) as error:
        messages.report(error, vars(arguments))
        return 1
    finally:
        streams.flush_or_discard(sys.stdout)
        streams.flush_or_discard(sys.stderr)
    return 0
