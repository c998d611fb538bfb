"""The `fastbpe` command. Results go to standard output, and errors to standard error."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from fastbpe.cli import comparing, corpora, installation, showing, text, training
from fastbpe.cli.terminal import visible
from fastbpe.version import __version__


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastbpe", description="An exact and fast byte-pair-encoding tokenizer.")
    parser.add_argument("--version", action="version", version=f"fastbpe {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (text, showing, comparing, corpora, training, installation):
        module.add_commands(commands)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, KeyError):  # its str() adds quotes
        return str(error.args[0])
    return str(error) or type(error).__name__


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would only spin beside ours
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every character
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would report that again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, KeyError, OverflowError, MemoryError, ImportError) as error:
        print(f"fastbpe: {visible(_describe(error), keep_layout=True)}", file=sys.stderr)
        return 1
    return 0
