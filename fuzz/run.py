"""Runs the fuzz targets for a bounded time each, as many at once as there are cores. `make fuzz` runs this."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
import engine_targets  # noqa: E402
import file_targets  # noqa: E402
import template_targets  # noqa: E402

NAMES = [*file_targets.TARGETS, *engine_targets.TARGETS, *template_targets.TARGETS]


def fuzz(name: str, seconds: int) -> bool:
    folder = ROOT / ".data" / "fuzz" / name
    folder.mkdir(parents=True, exist_ok=True)
    preloaded = [Path(atheris.path(), "asan_with_fuzzer.so")]
    if name in (
        *file_targets.JSON_TARGETS,
        *template_targets.JSON_TARGETS,
    ):  # libFuzzer looks for a mutator only as it is loaded
        preloaded += Path(atheris.__file__).parent.glob("custom_mutator.*.so")
    variables = os.environ | {
        "LD_PRELOAD": " ".join(map(str, preloaded)),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(ROOT / "build" / "fuzz" / "site"),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    command = [
        sys.executable,
        Path(__file__).with_name("one.py"),
        name,
        folder,
        f"-max_total_time={seconds}",
        "-timeout=60",
    ]
    with (folder / "log").open("wb") as log:
        passed = not subprocess.run(command, env=variables, stdout=log, stderr=log).returncode
    progress = re.findall(r"(?m)^#(\d+)\s.* cov: (\d+)", (folder / "log").read_text(errors="replace")) or [("0", "0")]
    result = "nothing found" if passed else f"FAILED, see {folder / 'log'}"
    print(f"{name}: {int(progress[-1][0]):,} runs, {int(progress[-1][1]):,} edges, {result}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = [pool.submit(fuzz, name, max(arguments.seconds, 1)) for name in arguments.targets]
    sys.exit(not all(result.result() for result in results))


if __name__ == "__main__":
    main()
