"""Measures fastbpe beside its peers. Linux only. `make bench` installs them and runs this."""

from __future__ import annotations

import argparse
import json
import operator
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import report
from libraries import FILES, LIBRARIES, OPEN_MODELS, can_load
from rows import Row, all_rows, figure, is_measured

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import resources

TIME_LIMIT = 40
# A peer this many times slower than the fastest peer cannot be the one to beat, so it runs only once.
FAR_BEHIND = 2.0
Samples = dict[str, list[list[dict[str, float]]]]  # by library, run and pass
WITH_TRANSFORMERS = [str(resources.ROOT / ".venv/bin/python"), str(Path(__file__).with_name("with_transformers.py"))]


def write_tokenizer_json(name: str) -> None:
    """The vocabulary for `tokenizers`, with the pattern as published tokenizer.json files spell it."""
    import tiktoken

    from fastbpe._spec import patterns
    from fastbpe._spec.byte_level import BYTE_OF_CHARACTER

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


def sample(library: str, encoding: str, row: Row, check: bool) -> list[dict[str, float]] | str:
    """A measurement of each pass, or the reason that there is none."""
    command = [*pinned(row.cores), sys.executable, str(Path(__file__).with_name("sample.py"))]
    command += [library, encoding, row.job, str(row.cores), str(FILES / "inputs.pickle")]
    command += ["check"] * check + ["twice"] * row.twice
    try:
        with tempfile.TemporaryDirectory() as empty:
            variables = os.environ | ({"XDG_CACHE_HOME": empty} if row.job == "first load" else {})
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT, env=variables)
    except subprocess.TimeoutExpired:
        return f"over {TIME_LIMIT} s"
    if done.returncode:
        print(f"{library} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return "fails"
    return json.loads(done.stdout)


def _contenders(samples: Samples) -> list[str]:
    """fastbpe, and each peer that is near the fastest peer in some pass."""
    best = {
        name: [min(one["seconds"] for one in column) for column in zip(*taken, strict=True)]
        for name, taken in samples.items()
        if name != "fastbpe"
    }
    limits = [FAR_BEHIND * min(column) for column in zip(*best.values(), strict=True)]
    return [name for name in samples if name not in best or any(map(operator.le, best[name], limits))]


def run_passes(encoding: str, row: Row, libraries: list[str], rounds: int) -> list[report.Result]:
    inputs = row.inputs(encoding)
    (FILES / "inputs.pickle").write_bytes(pickle.dumps(inputs))
    libraries = [name for name in libraries if can_load(name, encoding, row.job)]
    samples: Samples = {name: [] for name in libraries if row.peers or name == "fastbpe"}
    failures: dict[str, str] = {}
    expected = None
    for number in range(rounds):
        for name in _contenders(samples) if number else list(samples):
            result = sample(name, encoding, row, check=number == 0)
            if not isinstance(result, str):
                expected = result[0]["checksum"] if expected is None else expected
                if number or result[0]["checksum"] == expected:
                    samples[name].append(result)
                    continue
            failures[name] = result if isinstance(result, str) else "wrong ids"
            del samples[name]

    def medians(which: int, field: str) -> dict[str, float]:
        return {name: statistics.median(one[which][field] for one in taken) for name, taken in samples.items()}

    in_unit, results = figure(row, inputs), []
    for which, title in enumerate([row.title, "the same, second pass"][: 1 + row.twice]):
        seconds, user, system, megabytes = (medians(which, name) for name in ("seconds", "user", "system", "megabytes"))
        figures = {name: in_unit(value) for name, value in seconds.items()}
        results.append(report.Result(encoding, title, row.unit, seconds, user, system, figures, megabytes, failures))
    return results


def run_row(encoding: str, row: Row, libraries: list[str], rounds: int) -> report.Result:
    return run_passes(encoding, row._replace(twice=False), libraries, rounds)[0]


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
    parser.add_argument("--costs", action="store_true", help="also print user time, system time and peak memory")
    arguments = parser.parse_args()
    rows = {key: row for key, row in all_rows(arguments.corpus).items() if key in (arguments.rows or [key])}
    libraries = [name for name in LIBRARIES if name in arguments.libraries]

    start()
    results = []
    for encoding in arguments.encodings:
        prepare(encoding)
        for key, row in rows.items():
            if is_measured(key, encoding) or (arguments.rows and "load" not in row.job):
                row = row._replace(twice=row.twice and encoding == report.ENCODINGS[0])
                for result in run_passes(encoding, row, libraries, arguments.rounds):
                    results.append(result)
                    print(report.progress_line(result), file=sys.stderr)
    tables = report.tables(results, arguments.rounds, with_costs=arguments.costs)
    print(tables)
    # Only a whole run goes into the docs.
    if arguments == parser.parse_args([]):
        report.update_docs(results, tables)
    if any("fastbpe" in result.failures for result in results):
        sys.exit("fastbpe failed a row.")


if __name__ == "__main__":
    main()
