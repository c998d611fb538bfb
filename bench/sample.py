"""One measurement, in a process of its own: sample.py LIBRARY ENCODING JOB CORES INPUT_FILE [check] [twice]."""

from __future__ import annotations

import gc
import importlib
import json
import pickle
import resource
import sys
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import memory
import numpy as np
from libraries import FOR_ENCODERS, LIBRARIES

WARM_UP = "Warm up."
Pass = dict[str, float]


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def clocks() -> tuple[float, float, float]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return time.perf_counter(), usage.ru_utime, usage.ru_stime


def since(start: tuple[float, float, float]) -> dict[str, float]:
    return {name: now - then for name, now, then in zip(("seconds", "user", "system"), clocks(), start, strict=True)}


def checksum_of(outputs: Iterable[Any]) -> int:
    checksum = 0
    for output in outputs:
        checksum = zlib.crc32(output.encode() if isinstance(output, str) else np.asarray(output, np.uint32), checksum)
    return checksum


def measure(library: str, encoding: str, job: str, cores: int, inputs: list[Any], options: list[str]) -> list[Pass]:
    gc.freeze()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    if "load" in job:
        importlib.import_module(library)
    if "load" in job or job == "start":
        memory.warm()
    start = clocks()
    calls = (LIBRARIES | FOR_ENCODERS)[library](encoding, cores)
    result = calls.encode(WARM_UP)
    each = calls.decode if job == "decode" else calls.encode
    if job == "batch":
        calls.batch([WARM_UP, WARM_UP])
    elif job in ("encode", "decode"):
        calls.decode(result)
    if job in ("batch", "encode", "decode"):
        memory.warm()

    passes = []
    for _ in range(2 if "twice" in options else 1):
        if job == "batch":
            del result
            start = clocks()
            result = calls.batch(inputs)
        elif job in ("encode", "decode"):
            start = clocks()
            for item in inputs:
                each(item)
        passes.append(since(start) | {"megabytes": megabytes("VmHWM") - before})
    # Only after the last pass, since checking takes memory.
    outputs = map(calls.flatten, [result]) if job == "batch" else map(each, inputs)
    checksum = checksum_of(outputs) if "check" in options else 0
    return [one | {"checksum": checksum} for one in passes]


if __name__ == "__main__":
    with open(sys.argv[5], "rb") as file:
        loaded = pickle.load(file)
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), loaded, sys.argv[6:])))
