"""Measures `mix` beside a plain copy and datatrove's merger. `make bench-mix` runs this; give it sizes in GB."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

import corpora
import report
from libraries import FILES
from run import start, take_turns

import fastbpe.corpus

ROUNDS = 3
PEERS = ["fastbpe", "cp", "datatrove"]


def row(folder: Path, gigabytes: float) -> list[str]:
    source, output = folder / "source", folder / "output"
    texts = fastbpe.corpus.read_documents([corpora.build(name) for name in corpora.SOURCES])
    # Documents of about 1,000 tokens, as in a crawl of the web.
    parts = (text[start : start + 3500] for text in texts for start in range(0, len(text), 3500))
    fastbpe.corpus.tokenize_texts(parts, folder / "once", "o200k_base")
    summary = fastbpe.corpus.mix(folder / "once", source, tokens=int(gigabytes * 1e9 / 4), format="datatrove")

    def clear() -> None:
        shutil.rmtree(output, ignore_errors=True)
        os.sync()

    medians = take_turns("mixing_sample.py", PEERS, [source, output], ROUNDS, clear)
    for done in (source, output, folder / "once"):
        shutil.rmtree(done)
    cells = [f"{gigabytes:g} GB, {summary.documents:,} documents"]
    cells += [f"{medians['fastbpe']['seconds'] / medians['cp']['seconds']:.2f}x"]
    cells += [f"{medians[name]['seconds']:.1f}" for name in PEERS]
    cells += [f"{medians[name]['megabytes']:,.0f}" for name in ("fastbpe", "datatrove")]
    print(*cells, file=sys.stderr)
    return cells


def main() -> None:
    start()
    with tempfile.TemporaryDirectory(dir=FILES) as folder:
        rows = [row(Path(folder), float(size)) for size in sys.argv[1:] or (1, 10)]
    header = ["tokens", "time against the copy", "fastbpe (s)", "cp and sync (s)", "datatrove (s)"]
    table = report.table([*header, "fastbpe peak (MB)", "datatrove peak (MB)"], rows)
    report.publish("make bench-mix", table, ROUNDS, ["fastbpe", "datatrove"], to_docs=len(sys.argv) == 1)


if __name__ == "__main__":
    main()
