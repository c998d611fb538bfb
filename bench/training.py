"""Measures training. `make bench-training` runs this; give it your own JSONL file instead."""

from __future__ import annotations

import itertools
import json
import sys
import tempfile
from pathlib import Path

import corpora
import report
from libraries import FILES
from run import start, take_turns

ROUNDS = 5
SIZE = 45_000_000
PEERS = ["fastbpe", "rustbpe", "gigatoken"]
MIXES = {"English and code": ["english", "code"], "all four corpora": list(corpora.SOURCES)}


def write_mix(names: list[str], path: Path) -> Path:
    """Equal shares of text from each corpus."""
    with path.open("w", encoding="utf-8") as file:
        for name in names:
            texts = corpora.read(corpora.build(name))
            for text, size in zip(texts, itertools.accumulate(len(text.encode()) for text in texts), strict=True):
                if size <= SIZE // len(names):
                    print(json.dumps({"text": text}, ensure_ascii=False), file=file)
    return path


def main() -> None:
    start()
    rows = []
    with tempfile.TemporaryDirectory(dir=FILES) as folder:
        own = {"your file": Path(sys.argv[1])} if sys.argv[1:] else {}
        for title, path in (
            own or {title: write_mix(names, Path(folder, f"{title}.jsonl")) for title, names in MIXES.items()}
        ).items():
            medians = take_turns("training_sample.py", PEERS, [path], ROUNDS)
            for name, taken in medians.items():
                lead = "" if name == "fastbpe" else f"{taken['seconds'] / medians['fastbpe']['seconds']:.1f}x"
                rows.append(
                    [title * (name == "fastbpe"), name, f"{taken['seconds']:.2f}", lead, f"{taken['megabytes']:.0f}"]
                )
    table = report.table(["text", "library", "seconds", "fastbpe's lead", "peak (MB)"], rows)
    report.publish("make bench-training", table, ROUNDS, PEERS, to_docs=not own)


if __name__ == "__main__":
    main()
