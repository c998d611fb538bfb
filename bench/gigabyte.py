"""Measures a long job: a gigabyte of new text, in batches of 50 MB. `make bench-gigabyte` runs this."""

from __future__ import annotations

import argparse
import json
import pickle
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import report
import run
import simulated
from libraries import FILES, LIBRARIES
from sample import WARM_UP, checksum_of

ENCODING = "o200k_base"
NAMES = ["fastbpe", "gigatoken", "fastokens"]
SIZE = 10**9
FOLDER = FILES / "gigabyte"


def write_batches() -> int:
    """Returns the number of distinct words."""
    counted = FOLDER / "words.txt"
    if not counted.exists():
        FOLDER.mkdir(exist_ok=True)
        words: set[str] = set()
        for number, batch in enumerate(simulated.batches(SIZE)):
            (FOLDER / f"{number:02}.pickle").write_bytes(pickle.dumps(batch))
            words.update(re.findall("[A-Za-z]+", " ".join({word for text in batch for word in text.split()})))
        counted.write_text(str(len(words)))
    return int(counted.read_text())


def measure(name: str, cores: int) -> dict[str, float]:
    """Reading a batch is not timed. Freeing a result is, since a job must."""
    calls = LIBRARIES[name](ENCODING, cores)
    calls.batch([WARM_UP, WARM_UP])
    seconds = 0.0
    checksum = 0
    for path in sorted(FOLDER.glob("*.pickle")):
        batch = pickle.loads(path.read_bytes())
        start = time.perf_counter()
        result = calls.batch(batch)
        seconds += time.perf_counter() - start
        checksum ^= checksum_of([calls.flatten(result)])
        start = time.perf_counter()
        del result
        seconds += time.perf_counter() - start
    return {"seconds": seconds, "checksum": checksum}


def row(cores: int, rounds: int) -> list[str]:
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in NAMES}
    for name in NAMES * rounds:
        command = [*run.pinned(cores), sys.executable, Path(__file__), "--sample", name, str(cores)]
        samples[name].append(json.loads(subprocess.check_output(command)))
    if len({one["checksum"] for taken in samples.values() for one in taken}) > 1:
        sys.exit("The libraries' ids differ.")
    ours, *peers = (SIZE / 1e6 / statistics.median(one["seconds"] for one in taken) for taken in samples.values())
    return [str(cores), *(f"{ours / peer:.2f}x" for peer in peers), *(f"{one:.0f}" for one in (ours, *peers))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sample", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.sample:
        print(json.dumps(measure(arguments.sample[0], int(arguments.sample[1]))))
        return
    run.start()
    run.prepare(ENCODING)
    words = write_batches()
    header = ["cores", *(f"against {name}" for name in NAMES[1:]), *(f"{name} (MB/s)" for name in NAMES)]
    table = report.table(header, [row(cores, arguments.rounds) for cores in (1, 2)])
    figures = f"{table}\n\nThe text has {words:,} distinct words."
    report.publish("make bench-gigabyte", figures, arguments.rounds, NAMES, to_docs=arguments == parser.parse_args([]))


if __name__ == "__main__":
    main()
