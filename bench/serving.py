"""Measures vLLM's HTTP server with the plugin on and off. `make bench-vllm` runs this."""

from __future__ import annotations

import functools
import itertools
import statistics
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parent.parent / folder) for folder in ("tests", "tests/large")]
import conversations
import encoder_models
import psutil
import report
import requests
import rows
import transformers
import vllm_server

from fastbpe.integrations.transformers import wrap

ROUNDS = 3
SIZES = {8192: 100, 102_400: 20}  # with the requests in a round
SECONDS_UNDER_LOAD = 15
CHAT_MESSAGES = 200
CHAT_REQUESTS = 15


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


def chat_of(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("assistant", "user")[number % 2], "content": text} for number, text in enumerate(texts)]


def rendering_seconds(folder: Path, plugin: bool) -> float:
    """Times the call that the server makes, in this process."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if plugin:
        wrap(tokenizer)
    messages = chat_of(rows.prompts(700, CHAT_MESSAGES))
    render = functools.partial(tokenizer.apply_chat_template, messages, tokenize=False, add_generation_prompt=True)
    return statistics.median(timeit.repeat(render, number=1, repeat=50))


def measure(folder: Path, plugin: bool) -> list[float]:
    texts, at, figures = "".join(rows.prompts(1 << 20, 32)), 0, []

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
        rounds = []
        for _ in range(ROUNDS):
            before = sum(server.cpu_times()[:2])
            for _ in range(CHAT_REQUESTS):
                body = {"messages": chat_of(unseen(700, CHAT_MESSAGES)), "max_tokens": 1}
                session.post(f"{url}/v1/chat/completions", json=body, timeout=60).raise_for_status()
            rounds.append((sum(server.cpu_times()[:2]) - before) / CHAT_REQUESTS)
    return [*figures, percentiles[49], percentiles[98], statistics.median(rounds), rendering_seconds(folder, plugin)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        tokenizer = transformers.TokenizersBackend(tokenizer_file=str(encoder_models.path_of("qwen3")))
        tokenizer.chat_template = conversations.trl_templates()["qwen3"]
        folder = vllm_server.model_folder(Path(name), tokenizer)
        columns = [measure(folder, plugin) for plugin in (True, False)]
    titles = [f"CPU time of /tokenize with {size // 1024} KB" for size in SIZES]
    titles += [f"{name} latency of short requests, beside long ones" for name in ("p50", "p99")]
    titles += [f"CPU time of a chat completion with {CHAT_MESSAGES} messages", "of which rendering"]
    cells = [[title, *(f"{one * 1e3:.1f}" for one in pair)] for title, *pair in zip(titles, *columns, strict=True)]
    table = report.table(["request", "plugin on (ms)", "plugin off (ms)"], cells)
    report.publish("make bench-vllm", table, ROUNDS, ["fastbpe", "vllm", "tokenizers"], to_docs=True)


if __name__ == "__main__":
    main()
