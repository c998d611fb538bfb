"""Errors and warnings as the command line shows them: with flags for arguments, no secrets, and no control codes."""

from __future__ import annotations

import contextlib
import re
import shlex
import sys
from collections.abc import Collection

from fastbpe._util.messages import Lines
from fastbpe.cli.terminal import visible

_OTHER_FLAGS = {
    "num_threads": "--threads", "allowed_special": "--allow-special", "encoding": "-e", "special_tokens": "--special",
    "template": "--chat-template",
}  # fmt: skip
_ARGUMENT = re.compile(r'`(\w+)(?:="?([^`"]*)"?)?`')
# A secret key may contain slashes, so everything up to the last @ goes.
_CREDENTIALS = re.compile(r"(\w:/{1,2})[^\s/:@]*:\S*@|(https?://)[^\s/@]*@")
_QUERY = re.compile(r"(\w:/\S*?)\?[\w-]+=[^\s'\"]*")


def _with_flags(text: str, arguments: Collection[str]) -> str:
    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in arguments and name not in _OTHER_FLAGS:
            return match[0]
        flag = _OTHER_FLAGS.get(name, "--" + name.replace("_", "-"))
        if value is None:
            return flag
        return f"{flag} {'none' if value == 'None' else shlex.quote(value)}"

    return _ARGUMENT.sub(as_flag, text)


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1?...", _CREDENTIALS.sub(r"\1\2...@", text))


def _lines(error: BaseException) -> tuple[str, ...]:
    if error.args and isinstance(error.args[0], Lines):
        return error.args[0].lines
    if isinstance(error, OSError) and error.filename is not None:
        return (f"{error.filename}: {error.strerror}",)
    if isinstance(error, KeyError):  # its str() adds quotes
        return (str(error.args[0]),)
    if isinstance(error, RuntimeError) and "thread" in str(error):
        return ("Could not start a thread. Raise the limit on processes or memory, or use fewer --threads.",)
    if isinstance(error, MemoryError) and not str(error):
        return ("Ran out of memory.",)
    return (str(error) or type(error).__name__,)


def report(error: BaseException, arguments: Collection[str]) -> None:
    """Prints an error or a warning. `arguments` has the names of the running command's options."""
    lines = [visible(without_secrets(_with_flags(line, arguments))) for line in _lines(error)]
    with contextlib.suppress(OSError):
        print("fastbpe:", "\n".join(lines), file=sys.stderr)
