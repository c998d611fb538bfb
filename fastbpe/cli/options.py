"""Arguments that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from fastbpe._loading.lookup import encoding_name as encoding_name
from fastbpe._loading.lookup import load_encoding as load_encoding
from fastbpe.cli.messages import without_secrets
from fastbpe.cli.terminal import visible
from fastbpe.core import Encoding

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


class _StoreOnce(argparse.Action):
    """argparse's own action, except that it refuses to replace one value with another."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given and getattr(namespace, self.dest) != values:
            parser.error(f"{option_string} is given more than once, and only one can take effect. Remove the others.")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in (None, "store"):
            self.register("action", name, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        super().error(visible(without_secrets(message)))


def add_command(commands: Commands, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
    """The function's name and docstring become the command's."""
    parser: argparse.ArgumentParser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_encoding(parser: argparse.ArgumentParser, *, many: bool = False, default: str | None = "gpt2") -> None:
    meaning = "an encoding, an OpenAI model, a file, a folder or a Hub repository"
    meaning += ("; may be repeated" if many else "") + (f" (default: {default})" if default else "")
    parser.add_argument(
        "-e", "--encoding", action="append" if many else "store", default=None if many else default, help=meaning
    )
    parser.add_argument("--pattern", help="the split pattern of a .tiktoken file, as a regex or a name")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_allow_special(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--allow-special",
        dest="allowed_special",
        action="store_const",
        const="all",
        default=frozenset(),
        help="encode text such as <|endoftext|> as the special token, not as plain text",
    )


def add_chat_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--chat-template", metavar="FILE", help="a Jinja file (default: the model's own template)")
    parser.add_argument(
        "--train-on", choices=("assistant", "last", "all"), help="the tokens to train on (default: assistant)"
    )


def load_optional_encoding(arguments: argparse.Namespace) -> Encoding | None:
    if arguments.encoding is not None:
        return load_encoding(arguments.encoding, arguments.pattern)
    if arguments.pattern is not None:
        raise ValueError("--pattern has no effect without -e. Name the .tiktoken file that it is for.")
    return None


def load_encodings(arguments: argparse.Namespace) -> dict[str, Encoding]:
    """Returns the encodings by the names that the user gave. The pattern goes to those that are rank files."""
    names = arguments.encoding or ["gpt2"]
    takers = [name for name in names if name.lower().endswith(".tiktoken")] or names
    return {name: load_encoding(name, arguments.pattern if name in takers else None) for name in names}
