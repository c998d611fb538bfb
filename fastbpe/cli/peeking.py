"""The command that shows what is in token files."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from fastbpe._util import lazy
from fastbpe.cli import jobs, options
from fastbpe.cli.terminal import counted, visible

if TYPE_CHECKING:
    from fastbpe.corpus import overview
else:
    overview = lazy.Module("fastbpe.corpus.overview")

_BAR_WIDTH = 40


def _range_label(first: int, last: int) -> str:
    return f"{first:,}-{last:,}" if last > first else f"{first:,}"


def _print_sample(sample: dict[str, Any]) -> None:
    if "runs" not in sample:
        ids = " [...] ".join(" ".join(map(str, part)) for part in sample["ids"])
        print("  " + visible(ids if sample["text"] is None else sample["text"]))
        return
    for number, runs in enumerate(sample["runs"]):
        if number:
            print("  [...]")
        for run in runs:
            print(f"  {'trained' if run['trained'] else 'masked':<7} | {visible(run['text'])}")


def _print(folder: str, found: dict[str, Any]) -> None:
    contents = jobs.contents(found["documents"], found["tokens"], found["dtype"], found["shards"])
    tokenizer, lengths = found["tokenizer"], found["lengths"]
    markers = ", ".join(f"{name.upper()} {'none' if found[name] is None else found[name]}" for name in ("bos", "eos"))
    print(visible(f"{folder}: {contents}, in the {found['format']} format"))
    print(visible(f"Tokenizer: {tokenizer['name']}, with {counted(tokenizer['n_vocab'], 'id')}; {markers}"))
    if found["skipped"]:
        print(f"Skipped: {counted(found['skipped'], 'record')}")
    jobs.print_counts(found, found["has_masks"])
    for source in found["sources"]:
        print(visible(f"Source: {source['path']}, {counted(source['tokens'], 'token')}, {source['passes']:.2f} passes"))
    print(f"\nTokens in a document: {lengths['min']:,} to {lengths['max']:,}, and {lengths['mean']:,.1f} on average")
    labels = [_range_label(one["from"], one["to"]) for one in lengths["histogram"]]
    most = max(one["documents"] for one in lengths["histogram"]) or 1
    for label, one in zip(labels, lengths["histogram"], strict=True):
        bar = "#" * -(-one["documents"] * _BAR_WIDTH // most)
        print(f"  {label:>{len(labels[-1])}}  {one['documents']:>{len(f'{most:,}')},}  {bar}".rstrip())
    for sample in found["samples"]:
        origin = "from {file}:{line}".format(**sample["origin"]) if sample["origin"] else "no origin recorded"
        print("\n" + visible(f"Document {sample['index']}, {counted(sample['tokens'], 'token')}, {origin}"))
        _print_sample(sample)


def peek(arguments: argparse.Namespace) -> None:
    """Show a corpus's totals, its tokenizer, the lengths of its documents, and a few documents with their origins."""

    given = options.load_optional_encoding(arguments)
    corpus = overview.Overview(arguments.folder)
    stored, total = corpus.manifest, corpus.manifest["documents"]
    encoding = corpus.encoding(given)
    indexes = arguments.documents or sorted({0, total // 2, total - 1} if total else ())
    found = {
        "documents": total,
        "tokens": stored["tokens"],
        "shards": len(stored["shards"]),
        "skipped": stored["skipped"],
        "has_masks": corpus.has_masks,
        **corpus.counts,
        **{name: stored["options"].get(name) for name in ("format", "dtype", "bos", "eos")},
        "tokenizer": stored["tokenizer"],
        "sources": stored.get("mix", {}).get("sources", []),
        "samples": [corpus.document(index, arguments.max_tokens, encoding) for index in indexes],
        "lengths": corpus.lengths(),
    }
    if arguments.json:
        print(json.dumps(found))
    else:
        _print(arguments.folder, found)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, peek)
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--documents", nargs="+", type=int, metavar="I", help="those to show, from 0 (default: first, middle and last)"
    )
    parser.add_argument(
        "--max-tokens", type=jobs.token_count, default=64, metavar="N", help="to show of each document (default: 64)"
    )
    options.add_encoding(parser, default=None)
    options.add_json(parser)
