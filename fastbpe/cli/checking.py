"""The command that compares fastbpe with a model's reference tokenizer, on the user's own texts."""

from __future__ import annotations

import argparse
import collections
import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy
from fastbpe._util.messages import Lines
from fastbpe._util.progress import Progress, rounded
from fastbpe.cli import files, options
from fastbpe.cli.terminal import counted
from fastbpe.core import Encoding

if TYPE_CHECKING:
    from fastbpe._documents import documents
    from fastbpe.integrations import references
else:
    documents = lazy.Module("fastbpe._documents.documents")
    references = lazy.Module("fastbpe.integrations.references")

_SHOWN_IDS = 8
_SHOWN_CHARACTERS = 200


def _texts(arguments: argparse.Namespace) -> Iterator[tuple[list[str], list[str]]]:
    """Yields some texts at a time, with the place of each."""
    sources, reading = files.find(arguments.files, arguments, may_mix=True)
    for source in sources:
        for texts, block in documents.read_batches(source, reading, as_utf8=True):
            yield texts.decoded(), [f"{source.name}:{block.line(record)}" for record in texts.records.tolist()]


def _difference(encoding: Encoding, text: str, results: dict[str, list[int]]) -> dict[str, Any]:
    ours, theirs = results.values()
    at = next((at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), None)
    at = min(len(ours), len(theirs)) if at is None else at
    near = encoding.stream_decoder(skip_unknown=True).step(ours[at : at + _SHOWN_IDS])
    return {
        "text": text,
        "token": at,
        "near": near,
        "ids": {name: ids[at:][:_SHOWN_IDS] for name, ids in results.items()},
    }


class _Check:
    def __init__(self, encoding: Encoding, reference: references.Reference) -> None:
        self._encoding = encoding
        self._reference = reference
        allowed: Any = "all" if reference.reads_special_tokens else frozenset()
        self._encoders = {
            "fastbpe": lambda text: encoding.encode(text, allowed_special=allowed, disallowed_special=()),
            **({f"wrapped {reference.library}": reference.wrapped} if reference.wrapped else {}),
            reference.library: reference.encode,
        }
        for encode in self._encoders.values():
            encode("Loading is not timed. " * 3)
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.timed_bytes = self.texts = self.size = self.tokens = self.rebuilt = 0

    def _timed(self, name: str, texts: list[str]) -> list[list[int]]:
        started = time.perf_counter()
        try:
            results = list(map(self._encoders[name], texts))
        except Exception as error:  # tokenizers raises nothing narrower
            raise ValueError(f"{name} could not encode one of the texts: {error}") from None
        self.seconds[name] += time.perf_counter() - started
        return results

    def first_difference(self, texts: list[str], places: list[str]) -> dict[str, Any] | None:
        results = {name: self._timed(name, texts) for name in self._encoders}
        self.timed_bytes += sum(len(text.encode()) for text in texts)
        library, file_alone = self._reference.library, self._reference.file_alone
        for number, (text, expected) in enumerate(zip(texts, results.pop(library), strict=True)):
            self.texts = self.texts + 1
            self.size = self.size + len(text.encode())
            self.tokens = self.tokens + len(expected)
            for name, ids in ((name, lists[number]) for name, lists in results.items() if lists[number] != expected):
                if name != "fastbpe" or not file_alone or file_alone()(text) != ids:
                    return {
                        "place": places[number],
                        **_difference(self._encoding, text, {name: ids, library: expected}),
                    }
                self.rebuilt += 1
        return None


def _describe(found: dict[str, Any]) -> str:
    text = repr(found["text"][:_SHOWN_CHARACTERS])
    if len(found["text"]) > _SHOWN_CHARACTERS:
        text += "..."
    lines = [
        f"{found['place']}: the ids differ from token {found['token']:,} on, at {found['near']!r}.",
        f"  text: {text}",
    ]
    return Lines(*lines, *(f"  {name}: {ids}" for name, ids in found["ids"].items()))


def _verdicts(run: _Check, reference: references.Reference) -> str:
    """Returns a line for each reference, for a check that has passed."""
    amounts = f"{counted(run.texts, 'text')} ({rounded(run.size, 'B')}, {counted(run.tokens, 'token')})"
    if not run.rebuilt:
        return f"The ids equal those of {reference.library} for {amounts}."
    lines = [
        f"transformers: differs for {run.rebuilt:,} of {amounts}, because it rebuilds this tokenizer from its class.",
        "The model's own file: agrees with fastbpe wherever transformers differs, so the check has passed.",
    ]
    if reference.wrapped:
        lines.append("wrap and the plugins: agree with transformers for every text.")
    return "\n".join(lines)


def check(arguments: argparse.Namespace) -> None:
    """Compare fastbpe's ids and speed with the model's own tokenizer, on your texts. It fails if any text differs."""

    encoding = options.load_encoding(arguments.encoding, arguments.pattern)
    reference = references.reference_for(arguments.encoding, encoding)
    run = _Check(encoding, reference)
    found = None
    with Progress("checking", None, shown=not arguments.quiet, counts="texts") as progress:
        for texts, places in _texts(arguments):
            if found := run.first_difference(texts, places):
                break
            progress.advance(len(texts))
    if not run.texts:
        raise ValueError("The files hold no texts, so nothing was checked.")
    speeds = {name: run.timed_bytes / max(seconds, 1e-9) / 1e6 for name, seconds in run.seconds.items()}
    if arguments.json:
        counts = {"texts": run.texts, "bytes": run.size, "tokens": run.tokens, "rebuilt": run.rebuilt}
        print(
            json.dumps(
                {
                    "equal": not found,
                    "reference": reference.library,
                    **counts,
                    "mb_per_second": speeds,
                    "difference": found,
                }
            )
        )
    else:
        if not found:
            print(_verdicts(run, reference))
        for name, speed in speeds.items():
            print(f"  {name}: {speed:,.1f} MB/s")
        if run.timed_bytes < 10**6:
            print("With under 1 MB of text, these speeds mostly show the cost of starting.")
    if found:
        raise ValueError(_describe(found))


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, check)
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs; - for standard input")
    options.add_encoding(parser)
    files.add_reading(parser)
    options.add_json(parser)
    options.add_quiet(parser)
