"""Measures other split patterns, WordPiece and Unigram, and first loads. `make bench-models` runs this."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import report
import run
from libraries import FILES
from rows import all_rows

from fastbpe._spec import patterns


def _split(pattern: str) -> dict[str, Any]:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def _byte_level(use_regex: bool = False) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": use_regex}


SEED = patterns.QWEN2.replace(r"\p{N}|", r"\p{N}{1}|").replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")
FALCON = [
    {"type": "Punctuation", "behavior": "Contiguous"},
    _byte_level(use_regex=True),
    {"type": "Digits", "individual_digits": False},
    _split("[0-9][0-9][0-9]"),
]
CHAINS = {
    "GPT-2, built in": [_byte_level(use_regex=True)],
    "Seed": [_split(SEED), _byte_level()],
    "Falcon": FALCON,
    "digits in threes from the right": [_split(r"\d{1,3}(?=(?:\d{3})*\b)"), _split(patterns.O200K), _byte_level()],
    "camel case": [
        _split(r" ?\p{Lu}+(?!\p{Ll})| ?\p{Lu}?\p{Ll}+| ?\d{1,2}|(?<=\n)[ \t]+|\s+(?!\S)| ?\W|."),
        _byte_level(),
    ],
    "words and symbols": [_split(r" ?\w+| ?[^\w\s]{1,3}|\s"), _byte_level()],
    "repeated symbols, by backtracking": [_split(r"([^\w\s])\1+|" + patterns.GPT2_ORIGINAL), _byte_level()],
}
PEERS = ["tokenizers", "fastbpe", "fastokens"]
ENCODERS = [
    ("bert", "BERT", "google-bert/bert-base-uncased", "english"),
    ("t5", "T5", "google-t5/t5-small", "english"),
    ("xlmr", "XLM-R", "FacebookAI/xlm-roberta-base", "alphabets"),
]
ENCODER_PEERS = ["fastbpe", "nanotoken", "splintr", "tokie", "tokenizers"]
IN_MAXTEXT = "maxtext/assets/tokenizers/"
LOAD = """
import sys, time
from fastbpe import from_file
start = time.perf_counter()
from_file(sys.argv[1])
print(time.perf_counter() - start)
"""
COMPILE = """
import json, sys, time
from fastbpe._compile.splitting import compiler
from fastbpe._formats.tokenizer_json import normalizers, pre_tokenizers, preparation
content = json.load(open(sys.argv[1]))
chain = preparation.prepare(normalizers.read(content), pre_tokenizers.read(content)).pattern
start = time.perf_counter()
compiler.compile_plan(chain, False)
print(time.perf_counter() - start)
"""


def pattern_table(rounds: int) -> str:
    gpt2 = json.loads(run.resources.from_hub("openai-community/gpt2", "tokenizer.json").read_text())
    gpt2["model"]["type"] = "BPE"
    rows, lines, built_in = all_rows(None), [], 0.0
    for number, (title, steps) in enumerate(CHAINS.items()):
        path = FILES / f"pattern{number}.json"
        chain = {"type": "Sequence", "pretokenizers": steps} if len(steps) > 1 else steps[0]
        path.write_text(json.dumps(gpt2 | {"pre_tokenizer": chain, "post_processor": None}))
        compiling = min(float(subprocess.check_output([sys.executable, "-c", COMPILE, path])) for _ in range(3))
        beside = run.run_row(path.stem, rows["english"], PEERS, 1)
        # Fresh memory costs more after a slow peer has run, which would distort the ratio to the built-in pattern.
        one = run.run_row(path.stem, rows["english"]._replace(peers=False), PEERS, rounds)
        if "fastbpe" in beside.failures:
            sys.exit(f"fastbpe failed on the pattern {title}: {beside.failures['fastbpe']}.")
        two = run.run_row(path.stem, rows["many"]._replace(peers=False), PEERS, rounds)
        built_in = built_in or one.figures["fastbpe"]
        ours = [
            one.cell("fastbpe", one.figures),
            f"{one.figures['fastbpe'] / built_in:.2f}",
            two.cell("fastbpe", two.figures),
        ]
        peers = [beside.cell(name, beside.figures) for name in ("fastokens", "tokenizers")]
        lines.append([title, *ours, *peers, f"{compiling * 1e3:.0f}" if number else ""])
        print(*lines[-1], sep=" | ", file=sys.stderr)
    header = [
        "pattern",
        "fastbpe (MB/s)",
        "against built-in",
        "on two cores",
        "fastokens",
        "tokenizers",
        "compiling (ms)",
    ]
    return report.table(header, lines)


def encoder_table(rounds: int) -> str:
    rows, lines = all_rows(None), []
    for name, title, repository, corpus in ENCODERS:
        content = json.loads(run.resources.from_hub(repository, "tokenizer.json").read_text())
        (FILES / f"{name}.json").write_text(json.dumps(content | {"post_processor": None}))
        peers = [peer for peer in ENCODER_PEERS if name == "bert" or peer != "nanotoken"]
        result = run.run_row(name, rows[corpus], ["tokenizers", *peers[:-1]], rounds)
        cells = [result.cell(peer, result.figures) for peer in ENCODER_PEERS]
        lines.append([f"{title}, {rows[corpus].title.partition(': ')[2]}", result.lead(), *cells])
        print(*lines[-1], sep=" | ", file=sys.stderr)
    return report.table(["batch, one core (MB/s)", "lead", *ENCODER_PEERS], lines)


def loading_table(rounds: int) -> str:
    """The first load has an empty table cache, and the later one a warm cache. Neither includes the import."""
    lines = []
    for title, file in (("Gemma 1", "tokenizer.gemma"), ("Gemma 3", "tokenizer.gemma3")):
        command = [*run.pinned(1), sys.executable, "-c", LOAD, run.resources.from_wheel("maxtext", IN_MAXTEXT + file)]
        times = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                variables = os.environ | {"XDG_CACHE_HOME": cache}
                times.append([float(subprocess.check_output(command, env=variables)) for _ in range(2)])
        lines.append([title, *(f"{statistics.median(column) * 1e3:.0f}" for column in zip(*times, strict=True))])
    return report.table(["loading a SentencePiece model (ms)", "first", "later"], lines)


TABLES = {"patterns": pattern_table, "encoders": encoder_table, "loading": loading_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    run.start()
    figures = "\n\n".join(TABLES[name](arguments.rounds) for name in arguments.tables)
    report.publish(
        "make bench-models",
        figures,
        arguments.rounds,
        [*ENCODER_PEERS, "fastokens"],
        to_docs=arguments == parser.parse_args([]),
    )


if __name__ == "__main__":
    main()
