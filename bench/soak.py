"""A server's load for a bounded time: many threads, mixed calls, and text that never repeats."""

from __future__ import annotations

import argparse
import random
import string
import sys
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import tiktoken
from sample import megabytes

import fastbpe

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import resources

NAME = "o200k_base"
THREADS = 32
TIME_LIMIT = 900
CHECKED_SHARE = 0.02  # of requests, against tiktoken, which is too slow for all; the rest by round trip
SIZES = {200: 40, 2_000: 40, 12_000: 17, 100_000: 3}  # bytes: share of requests


def new_text(rng: random.Random, source: bytes) -> str:
    """Real text with two letters swapped and a serial number, so that new words never stop coming."""
    size = rng.choices(list(SIZES), list(SIZES.values()))[0]
    start = rng.randrange(len(source) - size)
    pair = "".join(rng.sample(string.ascii_letters, 2)).encode()
    data = source[start : start + size].translate(bytes.maketrans(pair, pair[::-1]))
    return f"{rng.getrandbits(64):x} {data.decode(errors='ignore')}"


def streamed(enc: fastbpe.Encoding, ids: list[int]) -> str:
    stream = enc.stream_decoder()
    return stream.step(ids[:-50]) + "".join(map(stream.step, ids[-50:])) + stream.flush()


# Each must hold, given a text and its ids.
OTHER_CALLS: list[Callable[[fastbpe.Encoding, str, list[int]], bool]] = [
    lambda enc, text, ids: enc.count(text, limit=1000) == min(len(ids), 1001),
    lambda enc, text, ids: enc.count(enc.truncate(text, 100)) <= 100,
    lambda enc, text, ids: "".join(enc.chunks(text, 512)) == text,
    lambda enc, text, ids: enc.encode_with_offsets(text)[0] == ids,
    lambda enc, text, ids: enc.encode_batch_to_numpy([text, text]).ids.tolist() == ids * 2,
    lambda enc, text, ids: streamed(enc, ids) == text,
]


def serve(enc: Any, source: bytes, seed: str, quota: float, deadline: float) -> dict[str, array[float]]:
    """One thread's requests. Returns the seconds that each encode and decode took."""
    rng, reference = random.Random(seed), tiktoken.get_encoding(NAME)
    times = {"encode": array("f"), "decode": array("f")}
    while quota > 0:
        text = new_text(rng, source)
        quota -= len(text.encode())
        start = time.perf_counter()
        ids = enc.encode_ordinary(text)
        middle = time.perf_counter()
        decoded = enc.decode(ids)
        times["decode"].append(time.perf_counter() - middle)
        times["encode"].append(middle - start)
        other, checked = rng.choice(OTHER_CALLS), rng.random() < CHECKED_SHARE
        if decoded != text or (checked and ids != reference.encode_ordinary(text)):
            raise AssertionError(f"Wrong ids for {text[:200]!r}")
        if enc is not reference and not other(enc, text, ids):
            raise AssertionError(f"Call {OTHER_CALLS.index(other)} is wrong for {text[:200]!r}")
        if time.monotonic() > deadline:
            raise TimeoutError(f"The soak did not end in {TIME_LIMIT} seconds.")
    return times


def soak(library: Any, source: bytes, size: float, waves: int) -> list[float]:
    """Prints the latencies, and returns the memory in use after each wave of new threads."""
    enc, start = library.get_encoding(NAME), time.monotonic()
    memory, results = [], []
    for wave in range(waves):
        with ThreadPoolExecutor(THREADS) as pool:
            quota, deadline = size / waves / THREADS, start + TIME_LIMIT
            futures = [pool.submit(serve, enc, source, f"{wave} {n}", quota, deadline) for n in range(THREADS)]
        # Joined at once, since what the threads allocated would keep their heaps from shrinking.
        results.append({call: np.concatenate([f.result()[call] for f in futures]) for call in ("encode", "decode")})
        del futures
        memory.append(megabytes("RssAnon"))
    print(f"{library.__name__}: {size / 1e6:,.0f} MB in {time.monotonic() - start:.0f} s")
    for call in ("encode", "decode"):
        seconds = np.concatenate([times[call] for times in results])
        p50, p99 = np.percentile(seconds, [50, 99]) * 1e6
        print(f"  {call}: {len(seconds):,} calls, p50 {p50:,.0f} us, p99 {p99:,.0f} us")
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=2000, help="for fastbpe; tiktoken gets a twentieth")
    size = parser.parse_args().megabytes * 1e6
    resources.use_offline_vocabularies()
    source = b"".join(text.encode() for name in corpora.SOURCES for text in corpora.read(corpora.build(name)))
    tiktoken.get_encoding(NAME)

    memory = soak(fastbpe, source, size, waves=10)
    print("  process memory after each tenth, MB:", *(f"{used:.0f}" for used in memory))
    soak(tiktoken, source, size / 20, waves=1)
    # The first half fills the caches; one worker's cache is the tolerance.
    if max(memory[5:]) > max(memory[:5]) + 32:
        sys.exit("Memory is not flat.")


if __name__ == "__main__":
    main()
