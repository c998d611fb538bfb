"""Measures Python threads that each make calls of 1 KB on one Encoding. It gains only on a Python with no GIL."""

from __future__ import annotations

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import report
import rows
from run import resources, start

import fastbpe

ROUNDS = 21


def speed(threads: int, texts: list[str]) -> float:
    encoding = fastbpe.from_file(str(resources.rank_file("o200k_base")), pattern="o200k_base")  # with empty caches

    def work(share: list[str]) -> None:
        for text in share:
            encoding.encode(text)

    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        list(pool.map(work, [texts[number::2] for number in range(threads)]))  # each thread has the same amount
        return threads * len(texts) / 2 * 1024 / 1e6 / (time.perf_counter() - started)


if __name__ == "__main__":
    start()
    prompts = rows.prompts(1024, 30_000)
    rounds = [(speed(1, prompts), speed(2, prompts)) for _ in range(ROUNDS)]
    one, two = map(statistics.median, zip(*rounds, strict=True))
    table = report.table(
        ["calls", "gain", "two threads (MB/s)", "one thread (MB/s)"],
        [["encode, 1 KB", f"{two / one:.2f}x", f"{two:.0f}", f"{one:.0f}"]],
    )
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    report.publish("make bench-threads", table, ROUNDS, ["fastbpe"], to_docs=not has_gil)
