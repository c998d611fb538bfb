"""Measures `wrap` against the same tokenizer unwrapped, on one core. `make bench-wrap` runs this.

It runs in the tests' environment, which has transformers. With arguments, it takes one sample: ROW call|load.
"""

from __future__ import annotations

import collections
import gc
import itertools
import json
import operator
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import encoder_models
import report
import resources
import rows
import tokenizers
import transformers

import fastbpe
from fastbpe.integrations.transformers import wrap

ROUNDS = 3


def with_added_tokens(tokenizer: Any) -> None:
    tokenizer.add_tokens([f"<unused{number}>" for number in range(6400)])


def with_another_pattern(tokenizer: Any) -> None:
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r" ?\w+| ?[^\w\s]{1,3}|\s+(?!\S)|\s"), "isolated")
    tokenizer.backend_tokenizer.pre_tokenizer[0] = split


def two_words() -> list[str]:
    words = iter(re.findall("[A-Za-z]+", "".join(rows.prompts(8192, 60))))
    return [f"{first} {second}" for first, second in zip(words, words, strict=False)]


def pairs(size: int) -> list[tuple[list[str], list[str]]]:
    halves = rows.prompts(size, 64 * 60)
    return [(halves[at : at + 32], halves[at + 32 : at + 64]) for at in range(0, len(halves), 64)]


def as_a_server(tokenizer: Any, text: str) -> Any:
    return tokenizer(text, truncation=True, max_length=32_768)["input_ids"]


def as_a_reranker(tokenizer: Any, batch: tuple[list[str], list[str]]) -> Any:
    return tokenizer(*batch, truncation=True, max_length=256, padding=True, return_tensors="np")["input_ids"]


def with_word_ids(tokenizer: Any, text: str) -> Any:
    batch = tokenizer(text, return_offsets_mapping=True, verbose=False)
    return batch["offset_mapping"], batch.word_ids()


class Row(NamedTuple):
    title: str
    model: str
    inputs: Callable[[], list[Any]] = lambda: rows.prompts(8192, 750)
    call: Callable[[Any, Any], Any] = as_a_server
    change: Callable[[Any], None] | None = None
    is_bare: bool = False
    turns: int = 3  # so that both meet the same noise; but each turn starts with the CPU's caches empty


ROWS = [
    Row("Qwen 3 with 6,400 added tokens, two words", "qwen3", two_words, change=with_added_tokens, turns=30),
    Row("Qwen 3, 64 bytes", "qwen3", lambda: rows.prompts(64, 20_000)),
    Row("Qwen 3, 8 KB", "qwen3"),
    Row("Qwen 3 with a pattern that is not built in, 8 KB", "qwen3", change=with_another_pattern),
    Row("Qwen 3 as a bare Tokenizer, 8 KB", "qwen3", call=lambda bare, text: bare.encode(text).ids, is_bare=True),
    Row("BERT, 32 pairs of 1 KB texts, to 256 tokens in NumPy", "bert", lambda: pairs(1024), as_a_reranker),
    Row("the same with 1 KB in each pair", "bert", lambda: pairs(512), as_a_reranker),
    Row("XLM-R, 8 KB with offsets and word ids", "xlmr", call=with_word_ids),
]


def load(row: Row) -> Any:
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (row.model == "bert")]
    path = str(encoder_models.path_of(row.model))
    tokenizer = transformers.TokenizersBackend(tokenizer_file=path, model_input_names=names)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    if row.change:
        row.change(tokenizer)
    return tokenizer.backend_tokenizer if row.is_bare else tokenizer


def seconds_of(function: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def sample(row: Row, kind: str) -> dict[str, float]:
    if kind == "load":
        return {"load": seconds_of(fastbpe.from_file, encoder_models.path_of(row.model))}
    both, (first, *inputs) = {"stock": load(row), "wrapped": load(row)}, row.inputs()
    found = {"wrap": seconds_of(wrap, both["wrapped"]), "stock": 0.0, "wrapped": 0.0}

    def call_on_each(tokenizer: Any, some: list[Any]) -> None:
        for one in some:
            row.call(tokenizer, one)

    for tokenizer in both.values():
        row.call(tokenizer, first)
    gc.freeze()
    for turn, (name, tokenizer) in itertools.product(range(row.turns), both.items()):
        found[name] += seconds_of(call_on_each, tokenizer, inputs[turn :: row.turns]) / len(inputs)
    if len({repr([list(map(str, row.call(one, text))) for text in inputs[::20]]) for one in both.values()}) > 1:
        sys.exit(f"The wrapped tokenizer gave other results for: {row.title}")
    return found


def measure(number: int) -> list[str]:
    row, samples = ROWS[number], collections.defaultdict(list)
    is_first = all(other.model != row.model or other.change for other in ROWS[:number]) and not row.change
    for kind in ["call", *["load"] * is_first] * ROUNDS:
        with tempfile.TemporaryDirectory() as cache:  # with no compiled tables
            command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable, __file__, str(number), kind]
            printed = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache})
        for name, seconds in json.loads(printed).items():
            samples[name].append(seconds)
    lead = statistics.median(map(operator.truediv, samples["stock"], samples["wrapped"]))
    cells = [row.title, f"{lead:.2f}x", *(f"{statistics.median(samples[n]) * 1e6:,.1f}" for n in ("wrapped", "stock"))]
    cells += [f"{statistics.median(samples[name]) * 1e3:,.0f}" if is_first else "" for name in ("wrap", "load")]
    print(*cells, file=sys.stderr)
    return cells


if __name__ == "__main__":
    resources.use_offline_vocabularies()
    os.environ.update(OPENBLAS_NUM_THREADS="1", TRANSFORMERS_NO_ADVISORY_WARNINGS="1")
    if len(sys.argv) > 1:
        print(json.dumps(sample(ROWS[int(sys.argv[1])], sys.argv[2])))
    else:
        header = ["call", "lead", "wrapped (us)", "unwrapped (us)", "first wrap (ms)", "first from_file (ms)"]
        table = report.table(header, list(map(measure, range(len(ROWS)))))
        report.publish("make bench-wrap", table, ROUNDS, ["fastbpe", "transformers", "tokenizers"], to_docs=True)
