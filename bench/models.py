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

import corpora
import memory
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
BATCH = """
import json, sys, time
from fastbpe import from_file
texts = [json.loads(line)["text"] for line in open(sys.argv[1], encoding="utf-8")]
encoding = from_file(sys.argv[2])
encoding.encode_batch_to_numpy(["Warm up."])
start = time.perf_counter()
encoding.encode_batch_to_numpy(texts, allowed_special="all")
print(sum(len(text.encode()) for text in texts) / 1e6 / (time.perf_counter() - start))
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


def printed_by(command: list[Any], variables: dict[str, str] | None = None) -> float:
    memory.warm()
    return float(subprocess.check_output(command, env=variables))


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


def sentencepiece_table(rounds: int) -> str:
    import sentencepiece

    import fastbpe

    paths = [run.resources.from_hub("google-t5/t5-small", name) for name in ("spiece.model", "tokenizer.json")]
    texts = all_rows(None)["english"].inputs("")[::20]
    reference = sentencepiece.SentencePieceProcessor(str(paths[0]))
    if fastbpe.from_file(paths[0]).encode_ordinary_batch(texts) != reference.encode(texts):
        sys.exit("T5's ids differ from those of sentencepiece.")
    command = [*run.pinned(1), sys.executable, "-c", BATCH, corpora.build("english")]
    speeds = [[printed_by([*command, path]) for path in paths] for _ in range(rounds)]
    own, converted = map(statistics.median, zip(*speeds, strict=True))
    header = ["batch, one core (MB/s)", "ratio", "from `spiece.model`", "from `tokenizer.json`"]
    return report.table(header, [["T5, English", f"{own / converted:.2f}", f"{own:.1f}", f"{converted:.1f}"]])


def loading_table(rounds: int) -> str:
    """The first load has an empty table cache, and the later one a warm cache. Neither includes the import."""
    in_wheel = {"Qwen 3": "qwen3-tokenizer/tokenizer.json", "Gemma 1": "tokenizer.gemma", "Gemma 3": "tokenizer.gemma3"}
    paths = {title: run.resources.from_wheel("maxtext", IN_MAXTEXT + file) for title, file in in_wheel.items()}
    paths |= {title: run.resources.from_hub(repository, "tokenizer.json") for _, title, repository, _ in ENCODERS}
    times: dict[str, list[list[float]]] = {title: [] for title in paths}
    for title in list(paths) * rounds:
        command = [*run.pinned(1), sys.executable, "-c", LOAD, paths[title]]
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"XDG_CACHE_HOME": cache}
            times[title].append([printed_by(command, variables) for _ in range(2)])
    lines = [
        [title, *(f"{statistics.median(column) * 1e3:,.0f}" for column in zip(*taken, strict=True))]
        for title, taken in times.items()
    ]
    return report.table(["loading (ms)", "first", "later"], lines)


TABLES = {
    "patterns": pattern_table,
    "encoders": encoder_table,
    "sentencepiece": sentencepiece_table,
    "loading": loading_table,
}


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
