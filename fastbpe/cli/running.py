"""The command that runs another program, with fastbpe in place of tiktoken."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastbpe._util import lazy
from fastbpe.cli import options
from fastbpe.cli.terminal import visible

if TYPE_CHECKING:
    import subprocess
else:
    subprocess = lazy.Module("subprocess")

_STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_startup")


def command_in(argv: Sequence[str]) -> list[str]:
    """Returns the user's command, if there is one. It is taken before argparse can see its options."""
    rest = list(argv[1:]) if argv[:1] and argv[0] == "run" else []
    if rest[:1] == ["--"]:
        return rest[1:]
    return [] if rest and rest[0].startswith("-") else rest


def execute(command: list[str]) -> int:
    """Returns only on Windows, or if the command cannot be started."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (_STARTUP, os.environ.get("PYTHONPATH"))))}
    try:
        if sys.platform == "win32":  # it has no exec, and sends Ctrl-C to the child too
            for number in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(number, lambda *_: None)
            status = subprocess.call(command, env=variables)
            return status - (status >> 31 << 32)  # Python exits with a signed number
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, variables)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        print(visible(f"fastbpe: Cannot run {command[0]!r}: {cause}. Check its name and PATH."), file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def run(arguments: argparse.Namespace) -> None:
    """Run a command so that `import tiktoken` gives fastbpe, in its Python child processes too."""
    raise ValueError("Give the command directly after `fastbpe run`.")


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, run)
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="a program and its arguments")
