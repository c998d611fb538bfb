"""Measures `wrap` against the same tokenizer unwrapped, on one core. `make bench-wrap` runs this.

It runs in the tests' environment, which has transformers. With arguments, it takes one sample: ROW stock|wrapped|load.
"""

from __future__ import annotations

import gc
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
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

ROUNDS = 5


def with_added_tokens(tokenizer: Any) -> None:
    tokenizer.add_tokens([f"<unused{number}>" for number in range(6400)])


def with_another_pattern(tokenizer: Any) -> None:
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r" ?\w+| ?[^\w\s]{1,3}|\s+(?!\S)|\s"), "isolated")
    tokenizer.backend_tokenizer.pre_tokenizer[0] = split


def two_words() -> list[str]:
    words = iter(re.findall("[A-Za-z]+", "".join(rows.prompts(8192, 50))))
    return [f"{first} {second}" for first, second in zip(words, words, strict=False)]


def pairs() -> list[tuple[list[str], list[str]]]:
    halves = rows.prompts(512, 64 * 60)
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
    inputs: Callable[[], list[Any]] = lambda: rows.prompts(8192, 400)
    call: Callable[[Any, Any], Any] = as_a_server
    change: Callable[[Any], None] | None = None
    is_bare: bool = False


ROWS = [
    Row("Qwen 3 with 6,400 added tokens, two words", "qwen3", two_words, change=with_added_tokens),
    Row("Qwen 3, 64 bytes", "qwen3", lambda: rows.prompts(64, 20_000)),
    Row("Qwen 3, 8 KB", "qwen3"),
    Row("Qwen 3 with a pattern that is not built in, 8 KB", "qwen3", change=with_another_pattern),
    Row("Qwen 3 as a bare Tokenizer, 8 KB", "qwen3", call=lambda bare, text: bare.encode(text).ids, is_bare=True),
    Row("BERT, 32 pairs of 1 KB, to 256 tokens in NumPy", "bert", pairs, as_a_reranker),
    Row("XLM-R, 8 KB with offsets and word ids", "xlmr", call=with_word_ids),
]


def sample(row: Row, kind: str) -> dict[str, float]:
    path = str(encoder_models.path_of(row.model))
    if kind == "load":
        started = time.perf_counter()
        fastbpe.from_file(path)
        return {"setup": time.perf_counter() - started}
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (row.model == "bert")]
    tokenizer = transformers.TokenizersBackend(tokenizer_file=path, model_input_names=names)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    if row.change:
        row.change(tokenizer)
    tokenizer, started = tokenizer.backend_tokenizer if row.is_bare else tokenizer, time.perf_counter()
    tokenizer = wrap(tokenizer) if kind == "wrapped" else tokenizer
    setup, (first, *inputs) = time.perf_counter() - started, row.inputs()
    row.call(tokenizer, first)
    gc.freeze()
    started = time.perf_counter()
    for one in inputs:
        row.call(tokenizer, one)
    seconds = (time.perf_counter() - started) / len(inputs)
    results = [list(map(str, row.call(tokenizer, one))) for one in inputs[::20]]
    return {"seconds": seconds, "setup": setup, "checksum": zlib.crc32(repr(results).encode())}


def measure(number: int) -> list[str]:
    row, samples = ROWS[number], {}
    for kind in ["stock", "wrapped", *["load"] * (row.change is None)] * ROUNDS:
        with tempfile.TemporaryDirectory() as cache:  # with no compiled tables
            command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable, __file__, str(number), kind]
            printed = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache})
        samples.setdefault(kind, []).append(json.loads(printed))
    if len({one["checksum"] for one in samples["stock"] + samples["wrapped"]}) > 1:
        sys.exit(f"The wrapped tokenizer gave other results for: {row.title}")
    stock, wrapped = (statistics.median(one["seconds"] for one in samples[kind]) * 1e6 for kind in ("stock", "wrapped"))
    setups = [[one["setup"] * 1e3 for one in samples.get(kind, [])] for kind in ("wrapped", "load")]
    cells = [row.title, f"{stock / wrapped:.2f}x", f"{wrapped:,.1f}", f"{stock:,.1f}"]
    cells += [f"{statistics.median(times):,.0f}" if times else "" for times in setups]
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
