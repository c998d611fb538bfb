"""Measures fastbpe beside its peers. Linux only. `make bench` installs them and runs this."""

from __future__ import annotations

import argparse
import json
import os
import pickle
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import report
from libraries import FILES, LIBRARIES, OPEN_MODELS, can_load
from rows import OPEN_MODEL_ROWS, Row, all_rows, figure

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import resources

TIME_LIMIT = 40
# A peer this many times slower than the fastest peer cannot be the one to beat, so it runs only once.
FAR_BEHIND = 2.5
WITH_TRANSFORMERS = [str(resources.ROOT / ".venv/bin/python"), str(Path(__file__).with_name("with_transformers.py"))]


def write_tokenizer_json(name: str) -> None:
    """The vocabulary for `tokenizers`, with the pattern as published tokenizer.json files spell it."""
    import tiktoken

    from fastbpe._formats.byte_level import BYTE_OF_CHARACTER
    from fastbpe._spec import patterns

    ranks = tiktoken.get_encoding(name)._mergeable_ranks
    shown = {byte: character for character, byte in BYTE_OF_CHARACTER.items()}
    text = {token: "".join(shown[byte] for byte in token) for token in ranks}
    splits = ((token[:at], token[at:]) for token in ranks for at in range(1, len(token)))
    merges = [[text[left], text[right]] for left, right in splits if left in ranks and right in ranks]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    pattern = patterns.O200K if name == "o200k_base" else patterns.LLAMA3
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    model = {"type": "BPE", "ignore_merges": True, "vocab": {text[t]: r for t, r in ranks.items()}, "merges": merges}
    pre_tokenizer = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": pre_tokenizer, "decoder": byte_level}
    (FILES / f"{name}.json").write_text(json.dumps(tokenizer | {"model": model}))


def prepare(name: str) -> None:
    import fastbpe

    if name in OPEN_MODELS:
        if not (FILES / f"{name}.json").exists():
            subprocess.run([*WITH_TRANSFORMERS, name, FILES / f"{name}.json"], check=True)
        fastbpe.from_file(FILES / f"{name}.json")
        return
    shutil.copy(resources.rank_file(name), FILES / f"{name}.tiktoken")
    if not (FILES / f"{name}.json").exists():
        write_tokenizer_json(name)
    fastbpe.get_encoding(name)  # warms the cache of compiled tables


def pinned(cores: int) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))]


def sample(library: str, encoding: str, row: Row, check: bool) -> dict[str, float] | str:
    """A measurement, or the reason that there is none."""
    command = [*pinned(row.cores), sys.executable, str(Path(__file__).with_name("sample.py"))]
    command += [library, encoding, row.job, str(row.cores), str(FILES / "inputs.pickle"), *["check"] * check]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return f"over {TIME_LIMIT} s"
    if done.returncode:
        print(f"{library} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return "fails"
    return json.loads(done.stdout)


def run_row(encoding: str, row: Row, libraries: list[str], rounds: int) -> report.Result:
    inputs = row.inputs(encoding)
    (FILES / "inputs.pickle").write_bytes(pickle.dumps(inputs))
    libraries = [name for name in libraries if can_load(name, encoding)]
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in libraries if row.peers or name == "fastbpe"}
    failures: dict[str, str] = {}
    expected = None
    for number in range(rounds):
        best = {name: min(one["seconds"] for one in taken) for name, taken in samples.items() if taken}
        to_beat = min((seconds for name, seconds in best.items() if name != "fastbpe"), default=float("inf"))
        for name in list(samples):
            if number and name != "fastbpe" and best[name] > FAR_BEHIND * to_beat:
                continue
            result = sample(name, encoding, row, check=number == 0)
            if not isinstance(result, str):
                expected = result["checksum"] if expected is None else expected
                if number or result["checksum"] == expected:
                    samples[name].append(result)
                    continue
            failures[name] = result if isinstance(result, str) else "wrong ids"
            del samples[name]

    def medians(field: str) -> dict[str, float]:
        return {name: statistics.median(one[field] for one in taken) for name, taken in samples.items()}

    in_unit = figure(row, inputs)
    seconds = medians("seconds")
    figures = {name: in_unit(value) for name, value in seconds.items()}
    return report.Result(encoding, row.title, row.unit, seconds, figures, medians("megabytes"), failures)


def take_turns(
    script: str,
    libraries: list[str],
    arguments: list[Path],
    rounds: int,
    before_each: Callable[[], None] = lambda: None,
) -> dict[str, dict[str, float]]:
    """Runs a script on two cores for each library, and returns the medians of what it prints. Checksums must agree."""
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in libraries}
    for name in libraries * rounds:
        before_each()
        command = [*pinned(2), sys.executable, Path(__file__).with_name(script), name, *arguments]
        samples[name].append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    if len({one["checksum"] for taken in samples.values() for one in taken if "checksum" in one}) > 1:
        sys.exit(f"The results of {' and '.join(libraries)} differ.")
    return {
        name: {field: statistics.median(one[field] for one in taken) for field in taken[0]}
        for name, taken in samples.items()
    }


def start() -> None:
    FILES.mkdir(parents=True, exist_ok=True)
    resources.use_offline_vocabularies()
    # NumPy's idle threads would spin on the cores being measured.
    os.environ.update(XDG_CACHE_HOME=str(FILES), OPENBLAS_NUM_THREADS="1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help='your own JSONL, with a "text" field on each line')
    parser.add_argument("--encodings", nargs="+", default=report.ENCODINGS, choices=report.ENCODINGS)
    parser.add_argument("--libraries", nargs="+", default=list(LIBRARIES), choices=LIBRARIES)
    parser.add_argument("--rows", nargs="+", choices=[*all_rows(None), "corpus"], help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    rows = {key: row for key, row in all_rows(arguments.corpus).items() if key in (arguments.rows or [key])}
    libraries = [name for name in LIBRARIES if name in arguments.libraries]

    start()
    results = []
    for encoding in arguments.encodings:
        prepare(encoding)
        for key, row in rows.items():
            if key in OPEN_MODEL_ROWS or encoding not in OPEN_MODELS:
                results.append(run_row(encoding, row, libraries, arguments.rounds))
                print(report.progress_line(results[-1]), file=sys.stderr)
    tables = report.tables(results, arguments.rounds)
    print(tables)
    # Only a whole run goes into the docs.
    if arguments == parser.parse_args([]):
        report.update_docs(results, tables)
    if any("fastbpe" in result.failures for result in results):
        sys.exit("fastbpe failed a row.")


if __name__ == "__main__":
    main()
