"""Measures vLLM's HTTP server with the plugin on and off. `make bench-vllm` runs this."""

from __future__ import annotations

import itertools
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parent.parent / folder) for folder in ("tests", "tests/large")]
import encoder_models
import psutil
import report
import requests
import rows
import transformers
import vllm_server

ROUNDS = 3
SIZES = {8192: 100, 102_400: 20}  # with the requests in a round
SECONDS_UNDER_LOAD = 15


def post(session: requests.Session, url: str, text: str) -> None:
    session.post(f"{url}/tokenize", json={"prompt": text}, timeout=60).raise_for_status()


def latencies(url: str, long: list[str], short: list[str]) -> list[float]:
    """Of short requests, 50 a second, while another client sends five long ones a second."""

    def send(texts: list[str], interval: float, taken: list[float]) -> None:
        with requests.Session() as session:
            for text in itertools.islice(texts, int(SECONDS_UNDER_LOAD / interval)):
                started = time.perf_counter()
                post(session, url, text)
                taken.append(time.perf_counter() - started)
                time.sleep(max(interval - taken[-1], 0))

    taken: list[float] = []
    (other := threading.Thread(target=send, args=(long, 0.2, []))).start()
    send(short, 0.02, taken)
    other.join()
    return taken


def measure(folder: Path, plugin: bool) -> list[float]:
    texts, at, figures = "".join(rows.prompts(1 << 20, 24)), 0, []

    def unseen(size: int, count: int) -> list[str]:
        nonlocal at
        at += size * count
        return [texts[start : start + size] for start in range(at - size * count, at, size)]

    with vllm_server.serving(folder, folder / "log", plugin) as (url, process), requests.Session() as session:
        server = psutil.Process(process.pid)
        post(session, url, "Warm up. " * 20)
        for size, count in SIZES.items():
            rounds = []
            for _ in range(ROUNDS):
                before = sum(server.cpu_times()[:2])
                for text in unseen(size, count):
                    post(session, url, text)
                rounds.append((sum(server.cpu_times()[:2]) - before) / count)
            figures.append(statistics.median(rounds))
        percentiles = statistics.quantiles(latencies(url, unseen(102_400, 75), unseen(200, 750)), n=100)
    return [*figures, percentiles[49], percentiles[98]]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        tokenizer = transformers.TokenizersBackend(tokenizer_file=str(encoder_models.path_of("qwen3")))
        folder = vllm_server.model_folder(Path(name), tokenizer)
        columns = [measure(folder, plugin) for plugin in (True, False)]
    titles = [*(f"CPU time of a request of {size // 1024} KB" for size in SIZES)]
    titles += [f"{name} latency of short requests, beside long ones" for name in ("p50", "p99")]
    cells = [[title, *(f"{one * 1e3:.1f}" for one in pair)] for title, *pair in zip(titles, *columns, strict=True)]
    table = report.table(["/tokenize", "plugin on (ms)", "plugin off (ms)"], cells)
    report.publish("make bench-vllm", table, ROUNDS, ["fastbpe", "vllm", "tokenizers"], to_docs=True)


if __name__ == "__main__":
    main()
