"""The command that shuffles and mixes token files."""

from __future__ import annotations

import argparse
import decimal
import json
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy
from fastbpe.cli import jobs, options
from fastbpe.cli.terminal import counted, visible

if TYPE_CHECKING:
    from fastbpe import corpus
else:
    corpus = lazy.Module("fastbpe.corpus")


def _share(text: str) -> float:
    try:
        return float(decimal.Decimal(text[:-1]) / 100 if text.endswith("%") else text)
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.3 or 30%") from None


def _as_json(summary: corpus.MixSummary) -> dict[str, Any]:
    sources = [source._asdict() for source in summary.sources]
    return summary._asdict() | {"sources": sources, "validation": summary.validation and _as_json(summary.validation)}


def _report(summary: corpus.MixSummary, folder: str, rank: int) -> None:
    contents = jobs.contents(summary.documents, summary.tokens, summary.dtype, summary.shards)
    print(
        f"{visible(folder)}: {contents}"
        if summary.sources
        else f"Rank {rank} is done with {visible(folder)}: {contents}"
    )
    for source in summary.sources:
        share = source.tokens / (summary.tokens or 1)
        counts = f"{counted(source.tokens, 'token')} in {counted(source.documents, 'document')}"
        print(f"  {share:6.1%}  {source.passes:5.2f} passes  {counts} from {visible(source.path)}")


def mix(arguments: argparse.Namespace) -> None:
    """Shuffle finished corpora into a new one, with weights and a validation set. The same command resumes."""

    chosen = {name: getattr(arguments, name) for name in ("weights", "tokens", "seed", "holdout")}
    with jobs.resumable():
        summary = corpus.mix(arguments.folders, arguments.output, **chosen, **jobs.shared_options(arguments))
    if arguments.json:
        print(json.dumps(_as_json(summary)))
        return
    if summary.validation:
        for name, part in (("train", summary), ("validation", summary.validation)):
            _report(part, f"{arguments.output.rstrip('/')}/{name}", arguments.rank)
    else:
        _report(summary, arguments.output, arguments.rank)
    jobs.print_notes([], summary, arguments)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, mix)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="corpora that were made with the same tokenizer")
    jobs.add_output(parser)
    parser.add_argument(
        "--weights", nargs="+", type=_share, metavar="W", help="each DIR's share of the tokens (default: by size)"
    )
    parser.add_argument(
        "--tokens",
        type=jobs.token_count,
        metavar="N",
        help="such as 500M or 10B (default: the most that repeats nothing)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--holdout", type=_share, metavar="SHARE", help="the share of the documents to set aside for validation"
    )
    jobs.add_writing(parser, None)
    jobs.add_scale(parser)
