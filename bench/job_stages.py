"""Measures the CPU time of each stage of a corpus job, alone on one thread. `make bench-files` runs this."""

from __future__ import annotations

import collections
import gzip
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import corpora
import report
from libraries import FILES
from run import start

import fastbpe
from fastbpe._documents.documents import parse_block
from fastbpe._documents.options import InputFile, ReadOptions
from fastbpe._documents.records import read_blocks
from fastbpe._util import lazy
from fastbpe.corpus.shards.layouts.plain import Npy
from fastbpe.corpus.shards.writer import ShardWriter
from fastbpe.corpus.tokenizing.plan import Plan
from fastbpe.corpus.tokenizing.text_rows import TextRows

ROUNDS = 5
STAGES = {
    "": ("read, and find the lines", "file"),
    ".gz": ("the same from gzip", "file"),
    ".zst": ("the same from zstd", "file"),
    "parse": ("validate the JSON, and unescape the text", "core"),
    "encode": ("encode", "core"),
    "write": ("append to the shard", "unit"),
    "seal": ("take the checksum, and sync", "shard"),
}


def one_round(path: Path) -> dict[str, float]:
    seconds: dict[str, float] = collections.defaultdict(float)

    def timed(stage: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        started = time.process_time()
        result = function(*arguments, **options)
        seconds[stage] += time.process_time() - started
        return result

    encoding = fastbpe.from_file(FILES / "o200k_base.tiktoken", pattern="o200k_base")  # with an empty piece cache
    maker = TextRows(encoding, None, None)
    plan = Plan(ReadOptions(), maker, Npy("uint32"))
    writer = ShardWriter(plan.layout, str(path.parent), "shard")
    for ending in (".gz", ".zst", ""):
        blocks = read_blocks(InputFile(f"{path}{ending}", "jsonl", None), plan.reading)
        while block := timed(ending, next, blocks, None):
            if not ending:
                texts = timed("parse", parse_block, block, "jsonl", plan.reading, as_utf8=True)
                rows = timed("encode", maker.encode, [texts], plan.layout, 1)
                timed("write", writer.add, rows)
    timed("seal", writer.seal)
    writer.discard()
    return seconds


def main() -> None:
    start()
    data = corpora.build("english").read_bytes()
    zstd = lazy.load("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    with tempfile.TemporaryDirectory(dir=FILES) as folder:
        for ending, content in (("", data), (".gz", gzip.compress(data, 6)), (".zst", zstd.compress(data))):
            Path(folder, f"a.jsonl{ending}").write_bytes(content)
        rounds = [one_round(Path(folder, "a.jsonl")) for _ in range(ROUNDS)]
    rows = []
    for stage, (title, scope) in STAGES.items():
        cost = statistics.median(one[stage] for one in rounds) / len(data) * 1e9
        rows.append([title, f"{cost:.2f}", f"{1000 / cost:,.0f}", scope])
    header = ["stage", "CPU seconds for each GB of JSONL", "MB/s on one core", "one thread for each"]
    report.publish("bench/job_stages.py", report.table(header, rows), ROUNDS, ["fastbpe"], to_docs=True)


if __name__ == "__main__":
    main()
