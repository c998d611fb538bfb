"""Measures training. `make bench-training` runs this; give it your own JSONL file instead."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import corpora
import report
import simulated
from libraries import FILES
from run import pinned, resources, start

ROUNDS = 3
TIME_LIMIT = 90
SIZE = 20_000_000
MIXES = {"English": ["english"], "many languages": ["english", "alphabets", "cjk"]}
# Each model's runs in training_sample.py. The first is the one that the peers are compared with.
RUNS = {
    "BPE": ["fastbpe", "gigabpe", "gigatoken", "rustbpe"],
    "WordPiece": ["fastbpe_like_bert", "fastbpe_wordpiece", "tokenizers"],
    "Unigram": ["fastbpe_unigram", "sentencepiece"],
}
LABELS = {"fastbpe_like_bert": "fastbpe, like BERT", "fastbpe_wordpiece": "fastbpe", "fastbpe_unigram": "fastbpe"}
WITH_TOKENIZERS_0_23 = resources.ROOT / ".venv" / "bin" / "python"  # 1.0 has no trainers


def write_lines(texts: Iterable[str], size: int, path: Path) -> None:
    """One line for each document, with single spaces, since that is all that sentencepiece keeps."""
    lines = (" ".join(line.split()) for text in texts for line in text.splitlines())
    with path.open("a", encoding="utf-8") as file:
        for line in filter(None, lines):
            size -= len(line.encode()) + 1
            if size < 0:
                return
            print(line, file=file)


def write_corpus(parts: list[list[str]], size: int, folder: Path) -> Path:
    """Takes equal shares of the parts, and holds out a sixteenth of each."""
    folder.mkdir()
    for texts in parts:
        write_lines(texts[: len(texts) // 16], size, folder / "held_out.txt")
        write_lines(texts[len(texts) // 16 :], size // len(parts), folder / "train.txt")
    return folder


def measure(runs: list[str], folder: Path, rounds: int) -> dict[str, dict[str, float]]:
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in runs}
    for name in runs * rounds:
        if name in ("sentencepiece", "rustbpe") and samples[name]:  # far behind, and slow
            continue
        python = WITH_TOKENIZERS_0_23 if name == "tokenizers" else sys.executable
        command = [*pinned(2), python, Path(__file__).with_name("training_sample.py"), name, folder]
        with contextlib.suppress(subprocess.TimeoutExpired):
            samples[name].append(json.loads(subprocess.check_output(command, timeout=TIME_LIMIT).splitlines()[-1]))
    if len({one["checksum"] for taken in samples.values() for one in taken if "checksum" in one}) > 1:
        sys.exit("The tokens of fastbpe and rustbpe differ.")
    return {
        name: {field: statistics.median(one[field] for one in taken) for field in taken[0]} if taken else {}
        for name, taken in samples.items()
    }


def compare(title: str, folder: Path, rounds: int, skipped: tuple[str, ...] = ()) -> list[list[str]]:
    rows = []
    for model, runs in RUNS.items():
        medians = measure([name for name in runs if name not in skipped], folder, rounds)
        ours = medians[runs[0]]
        for name, taken in medians.items():
            if not taken:
                rows.append(["", name, f"over {TIME_LIMIT}", "", "", ""])
                continue
            lead = "" if name.startswith("fastbpe") else f"{taken['seconds'] / ours['seconds']:.1f}x"
            tokens = f"{taken['tokens']:,.0f}" if "tokens" in taken else ""
            figures = [f"{taken['seconds']:.2f}", lead, f"{taken['megabytes']:.0f}", tokens]
            rows.append([f"{model}, {title}" if name == runs[0] else "", LABELS.get(name, name), *figures])
            print(*rows[-1], file=sys.stderr)
    return rows


def extension(folder: Path) -> str:
    japanese = [text for text in corpora.read(corpora.build("cjk")) if re.search("[\u3040-\u30ff]{3}", text)]
    write_corpus([japanese], 15_000_000, folder)
    write_lines(corpora.read(corpora.build("english")), 2_000_000, folder / "english.txt")
    medians = measure(["extend_qwen", "like_qwen"], folder, ROUNDS)
    extended = medians["extend_qwen"]
    figures = [f"{taken['seconds']:.2f}" for taken in medians.values()]
    changes = [f"{extended[text]:+.1%}" for text in ("held_out", "english")]
    header = ["8,000 tokens for Qwen 3", "extending (s)", "from nothing (s)", "tokens in held-out text", "in English"]
    return report.table(
        header, [[f"Japanese, {(folder / 'train.txt').stat().st_size / 1e6:.0f} MB", *figures, *changes]]
    )


def main() -> None:
    start()
    header = ["model and text", "library", "seconds", "fastbpe's lead", "peak (MB)", "held-out tokens"]
    peers = ["fastbpe", "gigabpe", "gigatoken", "rustbpe", "sentencepiece"]
    with tempfile.TemporaryDirectory(dir=FILES) as scratch:
        if sys.argv[1:]:
            folder = write_corpus([corpora.read(Path(sys.argv[1]))], sys.maxsize, Path(scratch, "own"))
            table = report.table(header, compare("your file", folder, ROUNDS))
            report.publish("make bench-training", table, ROUNDS, peers, to_docs=False)
            return
        rows = []
        for title, names in MIXES.items():
            folder = write_corpus([corpora.read(corpora.build(name)) for name in names], SIZE, Path(scratch, title))
            rows += compare(title, folder, ROUNDS)
        large = list(itertools.chain.from_iterable(simulated.batches(13 * SIZE)))
        folder = write_corpus([large], 10 * SIZE, Path(scratch, "large"))
        del large
        rows += compare("200 MB", folder, 1, skipped=("rustbpe", "gigatoken"))
        tables = f"{report.table(header, rows)}\n\n{extension(Path(scratch, 'japanese'))}"
    report.publish("make bench-training", tables, ROUNDS, peers, to_docs=True)


if __name__ == "__main__":
    main()
