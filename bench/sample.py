"""One measurement, in a process of its own: sample.py LIBRARY ENCODING JOB CORES INPUT_FILE [check]."""

from __future__ import annotations

import gc
import json
import pickle
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from libraries import FOR_ENCODERS, LIBRARIES

WARM_UP = "Warm up."


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def measure(library: str, encoding: str, job: str, cores: int, inputs: list[Any], check: bool) -> dict[str, float]:
    gc.freeze()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    start = time.perf_counter()
    calls = (LIBRARIES | FOR_ENCODERS)[library](encoding, cores)
    result = calls.encode(WARM_UP)
    each = calls.decode if job == "decode" else calls.encode

    if job == "batch":
        calls.batch([WARM_UP, WARM_UP])
        start = time.perf_counter()
        result = calls.batch(inputs)
    elif job != "start":
        calls.decode(result)
        start = time.perf_counter()
        for item in inputs:
            each(item)
    seconds = time.perf_counter() - start
    peak = megabytes("VmHWM") - before

    checksum = 0
    outputs = map(calls.flatten, [result]) if job == "batch" else map(each, inputs)
    for output in outputs if check else ():
        checksum = zlib.crc32(output.encode() if job == "decode" else np.asarray(output, np.uint32), checksum)
    return {"seconds": seconds, "megabytes": peak, "checksum": checksum}


if __name__ == "__main__":
    with open(sys.argv[5], "rb") as file:
        loaded = pickle.load(file)
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), loaded, "check" in sys.argv[6:])))
