"""The command that compares tokenizers on the user's own files."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe._util import lazy
from fastbpe.cli import chart, files, options
from fastbpe.cli.terminal import visible
from fastbpe.core import Encoding

if TYPE_CHECKING:
    import numpy as np

    from fastbpe.viewing import labels
else:
    np = lazy.Module("numpy")
    labels = lazy.Module("fastbpe.viewing.labels")

_CHARACTERS_AT_ONCE = 1 << 20


class Sample(NamedTuple):
    name: str
    size: int  # of the text, as UTF-8
    words: int
    tokens: dict[str, int]
    vocabulary_used: dict[str, float]  # the share of each tokenizer's ids that occur

    def results(self, prices: dict[str, float]) -> Iterator[dict[str, Any]]:
        best = min(self.tokens.values())
        for name, tokens in self.tokens.items():
            yield {
                "encoding": name,
                "tokens": tokens,
                "bytes_per_token": self.size / tokens if tokens else None,
                "tokens_per_word": tokens / self.words if self.words else None,
                "vocabulary_used": self.vocabulary_used[name],
                "ratio_to_best": tokens / best if best else None,
                "cost": tokens * prices[name] / 1e6 if name in prices else None,
            }

    def as_data(self, prices: dict[str, float]) -> dict[str, Any]:
        return {"bytes": self.size, "words": self.words, "results": list(self.results(prices))}


def _shares(used: dict[str, set[int]], encodings: dict[str, Encoding]) -> dict[str, float]:
    return {name: len(used[name]) / encoding.n_vocab for name, encoding in encodings.items()}


def _measure(
    name: str, batches: Iterable[list[str]], encodings: dict[str, Encoding], used_in_all: dict[str, set[int]]
) -> Sample:
    used: dict[str, set[int]] = {label: set() for label in encodings}
    size = words = 0
    tokens = dict.fromkeys(encodings, 0)
    for texts in batches:
        for label, encoding in encodings.items():
            ids = encoding.encode_batch_to_numpy(texts).ids
            tokens[label] += len(ids)
            used[label].update(np.unique(ids).tolist())
        for text in texts:
            for start in range(0, len(text), _CHARACTERS_AT_ONCE):
                part = text[start : start + _CHARACTERS_AT_ONCE]
                size += len(part.encode(errors="surrogatepass"))
                words += len(part.split())
                if start and not part[0].isspace() and not text[start - 1].isspace():
                    words -= 1  # the part before has counted this word
    for label, ids_used in used.items():
        used_in_all[label] |= ids_used
    return Sample(name, size, words, tokens, _shares(used, encodings))


def _prices(given: list[str], names: list[str]) -> dict[str, float]:
    prices = {}
    for entry in given:
        name, _, text = entry.rpartition("=")
        try:
            price = float(text.lstrip("$€£"))
        except ValueError:
            price = math.nan
        if name not in names or not 0 <= price < 1e12:
            raise ValueError(
                f"Cannot read --price {entry!r}. Give a name from -e and its price for a million tokens, "
                f"as in --price {names[0]}=2.50."
            )
        if name in prices:
            raise ValueError(f"--price is given more than once for {name!r}. Remove all but one.")
        prices[name] = price
    return prices


def _table(samples: list[Sample], prices: dict[str, float]) -> str:
    # Enough decimals for the least cost to have three figures.
    least = min(filter(None, (row["cost"] for sample in samples for row in sample.results(prices))), default=1)
    decimals = min(max(2 - math.floor(math.log10(least)), 2), 12)
    forms = {"tokens": "{:,}", "bytes_per_token": "{:.2f}", "tokens_per_word": "{:.2f}", "ratio_to_best": "{:.2f}x"}
    forms["vocabulary_used"] = "{:.1%}"
    forms |= {"cost": f"{{:,.{decimals}f}}"} if prices else {}
    rows = [
        ["file", "tokenizer", "tokens", "bytes/token", "tokens/word", "vs best", "vocabulary used", "cost"][
            : 2 + len(forms)
        ]
    ]
    for sample in samples:
        for index, result in enumerate(sample.results(prices)):
            figures = ("-" if result[key] is None else form.format(result[key]) for key, form in forms.items())
            rows.append(["" if index else visible(sample.name), visible(result["encoding"]), *figures])
    widths = [max(map(labels.columns, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - labels.columns(cell)) if index < 2 else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )


def compare(arguments: argparse.Namespace) -> None:
    """Compare tokenizers on your own files: tokens, bytes per token, tokens per word, vocabulary used, and cost."""
    encodings = options.load_encodings(arguments)
    prices = _prices(arguments.price, list(encodings))
    if arguments.plot:
        chart.check(arguments.plot)
    sources, reading = files.find(arguments.files, arguments, may_mix=True)  # each file has its own row
    used: dict[str, set[int]] = {name: set() for name in encodings}
    samples = [_measure(source.path, files.batches(source, reading), encodings, used) for source in sources]
    tokens = {name: sum(sample.tokens[name] for sample in samples) for name in encodings}
    size, words = sum(sample.size for sample in samples), sum(sample.words for sample in samples)
    total = Sample("total", size, words, tokens, _shares(used, encodings))
    if arguments.json:
        each = [{"file": sample.name, **sample.as_data(prices)} for sample in samples]
        print(json.dumps({"files": each, "total": total.as_data(prices)}))
    else:
        print(_table([*samples, total] if len(samples) > 1 else samples, prices))
    if arguments.plot:
        drawn = samples if len(samples) <= chart.MOST_FILES else [total._replace(name=f"all {len(samples):,} files")]
        chart.draw([(sample.name, sample.tokens) for sample in drawn], arguments.plot)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, compare)
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs; - for standard input")
    options.add_encoding(parser, many=True)
    parser.add_argument(
        "--price",
        action="append",
        default=[],
        metavar="NAME=PRICE",
        help="the price of a million tokens; may be repeated",
    )
    parser.add_argument("--plot", metavar="FILE", help="also draw a bar chart, as .png, .svg or .pdf")
    options.add_json(parser)
    files.add_reading(parser)
