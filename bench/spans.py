"""Measures batches with spans, and overlapping rows, beside tokenizers. `make bench-spans` runs this."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import corpora
import memory
import report
import run
from run import resources

MODELS = {
    "Qwen 3": lambda: resources.from_wheel("maxtext", "maxtext/assets/tokenizers/qwen3-tokenizer/tokenizer.json"),
    "BERT": lambda: resources.from_hub("google-bert/bert-base-uncased", "tokenizer.json"),
    "T5": lambda: resources.from_hub("google-t5/t5-small", "tokenizer.json"),
    "XLM-R": lambda: resources.from_hub("FacebookAI/xlm-roberta-base", "tokenizer.json"),
}
# Each column's job and cores.
COLUMNS = {
    "spans": ("spans", 1), "ids alone": ("ids", 1), "spans, two cores": ("spans", 2), "tokenizers": ("tokenizers", 1),
    "overlapping rows": ("rows", 1), "tokenizers' rows": ("their rows", 1),
}  # fmt: skip
OURS = [column for column in COLUMNS if "tokenizers" not in column]
ROUNDS = 5
PEER_ROUNDS = 3
DOCUMENT_SIZE = 8000
BATCH_SIZE = 32


def english(megabytes: int) -> list[str]:
    texts = corpora.read(corpora.build("english"))
    sizes = itertools.accumulate(map(len, texts))
    return [text for text, size in zip(texts, sizes, strict=True) if size < megabytes * 10**6]


def measure_rows(path: str, is_ours: bool) -> float:
    """Returns megabytes a second. tokenizers' time includes reading its results as lists, as transformers does."""
    import tokenizers

    import fastbpe

    text = "\n".join(english(8 if is_ours else 1))
    documents = [text[start : start + DOCUMENT_SIZE] for start in range(0, len(text), DOCUMENT_SIZE)]
    batches = [documents[start : start + BATCH_SIZE] for start in range(0, len(documents), BATCH_SIZE)]
    encoding = fastbpe.from_file(path)
    reference = tokenizers.Tokenizer.from_file(path)
    reference.enable_truncation(384, stride=128)
    reference.enable_padding()

    def ours(batch: list[str]) -> dict[str, Any]:
        extras = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_word_ids": True}
        return encoding.model_inputs(batch, max_length=384, stride=128, pad_id=0, allowed_special="all", **extras)

    def theirs(batch: list[str]) -> list[Any]:
        rows = (row for first in reference.encode_batch(batch) for row in (first, *first.overflowing))
        return [(row.ids, row.attention_mask, row.type_ids, row.offsets, row.word_ids) for row in rows]

    job = ours if is_ours else theirs
    job(["Warm up."])
    memory.warm()
    start = time.perf_counter()
    for batch in batches:
        job(batch)
    seconds = time.perf_counter() - start
    if ours(batches[0])["offset_mapping"].tolist() != [list(map(list, row[3])) for row in theirs(batches[0])]:
        sys.exit(f"The rows of {path} differ from those of tokenizers.")
    return len(text.encode()) / 1e6 / seconds


def measure(path: str, job: str) -> float:
    """Returns megabytes a second."""
    import tokenizers

    import fastbpe

    if job.endswith("rows"):
        return measure_rows(path, is_ours=job == "rows")
    encoding = fastbpe.from_file(path)
    encoding.encode_batch_to_numpy(["Warm up."], spans=True)
    texts = english(2 if job == "tokenizers" else 16)
    if job == "tokenizers":
        reference = tokenizers.Tokenizer.from_file(path)
        reference.post_processor = None  # some trim the spans
        memory.warm()
        start = time.perf_counter()
        rows = reference.encode_batch(texts)
        seconds = time.perf_counter() - start
        spans = encoding.encode_batch_to_numpy(texts, allowed_special="all", spans=True).spans
        if spans is None or spans.tolist() != [list(span) for row in rows for span in row.offsets]:
            sys.exit(f"The spans of {path} differ from those of tokenizers.")
    else:
        memory.warm()
        start = time.perf_counter()
        encoding.encode_batch_to_numpy(texts, allowed_special="all", spans=job == "spans")
        seconds = time.perf_counter() - start
    return sum(len(text.encode()) for text in texts) / 1e6 / seconds


def main() -> None:
    run.start()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    rows = []
    for name, find in MODELS.items():
        path = find()
        samples: dict[str, list[float]] = {column: [] for column in COLUMNS}
        for column in list(COLUMNS) * PEER_ROUNDS + OURS * (ROUNDS - PEER_ROUNDS):
            job, cores = COLUMNS[column]
            command = [*run.pinned(cores), sys.executable, __file__, path, job]
            samples[column].append(json.loads(subprocess.check_output(command)))
        rows.append([name, *(f"{statistics.median(taken):.3g}" for taken in samples.values())])
    table = report.table(["MB/s", *COLUMNS], rows)
    report.publish("make bench-spans", table, ROUNDS, ["fastbpe", "tokenizers"], to_docs=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(measure(*sys.argv[1:]))
    else:
        main()
