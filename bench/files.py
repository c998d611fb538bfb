"""Measures JSONL to token files on disk. `make bench-files` runs this; give it your own JSONL files instead."""

from __future__ import annotations

import gzip
import os
import shutil
import sys
import tempfile
from pathlib import Path

import corpora
import report
from libraries import FILES
from run import prepare, start, take_turns

ROUNDS = 5
PEERS = ["fastbpe", "gigatoken"]


def repeated(path: Path, data: bytes, times: int) -> list[Path]:
    with path.open("wb") as file:
        for _ in range(times):
            file.write(data)
    os.sync()
    return [path]


def plain_copy(source: Path, folder: Path) -> Path:
    """Without the records that spell a special token, which gigatoken cannot treat as plain text."""
    with source.open("rb") as file:
        return repeated(folder / source.name, b"".join(line for line in file if b"<|" not in line), 1)[0]


def row(title: str, inputs: list[Path], size: int, libraries: list[str], rounds: int = ROUNDS) -> list[str]:
    output = inputs[0].with_name("output")

    def clear() -> None:
        shutil.rmtree(output, ignore_errors=True)
        os.sync()

    medians = take_turns("files_sample.py", libraries, [output, *inputs], rounds, clear)
    seconds, memory = ([medians[name][field] for name in libraries] for field in ("seconds", "megabytes"))
    gap = [""] * (len(PEERS) - len(libraries))
    lead = "" if gap else f"{seconds[1] / seconds[0]:.2f}x"
    cells = [f"{title}, {size / 1e6:,.0f} MB", lead, *(f"{size / one / 1e6:.0f}" for one in seconds), *gap]
    cells += [*(f"{one:,.0f}" for one in memory), *gap]
    print(*cells, file=sys.stderr)
    return cells


def main() -> None:
    start()
    prepare("o200k_base")
    own = [Path(name) for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory(dir=FILES) as name:
        folder = Path(name)
        files = [plain_copy(path, folder) for path in own or map(corpora.build, corpora.SOURCES)]
        sizes = [path.stat().st_size for path in files]
        rows = [row("your files" if own else "all four corpora", files, sum(sizes), PEERS)]
        if not own:
            english = files[0].read_bytes()
            rows.append(row("English", files[:1], sizes[0], PEERS))
            rows.append(row("English, repeated", repeated(folder / "a.jsonl", english, 10), 10 * sizes[0], PEERS))
            rows.append(
                row("English, repeated", repeated(folder / "a.jsonl", english, 93), 93 * sizes[0], PEERS[:1], 1)
            )
            packed = gzip.compress(english, 6)
            for times in (10, 93):
                inputs = repeated(folder / "a.jsonl.gz", packed, times)
                rows.append(row("English, repeated, in one gzip file", inputs, times * sizes[0], PEERS[:1], 1))
    header = ["input", "lead", *(f"{name} (MB/s)" for name in PEERS), *(f"{name} peak (MB)" for name in PEERS)]
    report.publish("make bench-files", report.table(header, rows), ROUNDS, PEERS, to_docs=not own)


if __name__ == "__main__":
    main()
